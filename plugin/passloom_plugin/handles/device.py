"""Builds a chain of asynchronous ops that puts tensors on the device and takes them off again."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    create,
    element_type,
    emit,
    segments,
)
from passloom_plugin.dialects.handle_types import token_type
from passloom_plugin.dialects.loom import MIRROR
from passloom_plugin.handles import builders


class Chain:
    """Each op waits for the one before it. The chain remembers what it has to clean up."""

    def __init__(self) -> None:
        self._tokens: Values = []
        self._handles: Values = []
        self._buffers: Values = []

    @property
    def after(self) -> Values | None:
        return self._tokens

    def then(self, op: ir.Operation) -> Values:
        """Appends an op that was built with `after`, and returns its other results."""
        *results, token = op.results
        self._tokens = [token]
        return list(results)

    def handle(self, op: ir.Operation) -> Value:
        self._handles += self.then(op)
        return self._handles[-1]

    def allocate(self, sizes: Values, buffer: ir.Type) -> Value:
        counts = segments(len(self._tokens), len(sizes), 0)
        operands, types = [*self._tokens, *sizes], [buffer, token_type()]
        self._buffers += self.then(create("gpu.alloc", operands, types, operandSegmentSizes=counts))
        return self._buffers[-1]

    def allocate_like(self, host: Value) -> Value:
        buffer = ir.MemRefType(host.type)
        dynamic = filter(buffer.is_dynamic_dim, range(buffer.rank))
        return self.allocate([ix.size_of(host, at) for at in dynamic], buffer)

    def copy(self, target: Value, source: Value) -> ir.Operation:
        op = create("gpu.memcpy", [*self._tokens, target, source], [token_type()])
        self.then(op)
        return op

    def upload(self, host: Value) -> Value:
        """A copy that nothing may write to."""
        device = self.allocate_like(host)
        self.copy(device, host).attributes[MIRROR] = ir.UnitAttr.get()
        return device

    def download(self, device: Value) -> Value:
        """Of a vector."""
        host = allocate([ix.size_of(device, 0)], element_type(device))
        self.copy(host, device)
        return host

    def dense(self, device: Value) -> Value:
        sizes = [ix.size_of(device, at) for at in range(ir.ShapedType(device.type).rank)]
        if len(sizes) == 1:
            return self.handle(builders.create_dnvec(device, sizes[0], after=self.after))
        return self.handle(builders.create_dnmat(device, sizes[0], sizes[1], after=self.after))

    def sparse(self, format: str, shape: Values, buffers: Values) -> Value:
        major, minor, values = buffers
        sizes = (shape[0], shape[1], ix.size_of(values, 0))
        op = builders.create_spmat(format, sizes, (major, minor), values, after=self.after)  # type: ignore[arg-type]
        return self.handle(op)

    def wait(self) -> None:
        create("gpu.wait", self._tokens)
        self._tokens = []

    def clean_up(self) -> None:
        for handle in reversed(self._handles):
            self.then(builders.destroy(handle, after=self.after))
        for buffer in reversed(self._buffers):
            self.then(create("gpu.dealloc", [*self._tokens, buffer], [token_type()]))
        self.wait()


class ResidentChain(Chain):
    """For a function whose own buffers are on the device. It needs no copies, and never waits."""

    @property
    def after(self) -> None:
        return None

    def then(self, op: ir.Operation) -> Values:
        return list(op.results)

    def allocate(self, sizes: Values, buffer: ir.Type) -> Value:
        return emit("memref.alloc", *sizes, to=buffer, operandSegmentSizes=segments(len(sizes), 0))

    def upload(self, host: Value) -> Value:
        return host

    def download(self, device: Value) -> Value:
        return device

    def wait(self) -> None:
        """The device runs everything in order."""
