"""Builds a chain of asynchronous ops that puts tensors on the device and takes them off again."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, segments
from passloom_plugin.dialects.handle_types import token_type
from passloom_plugin.dialects.loom import MIRROR
from passloom_plugin.handles import builders


class Chain:
    """Each op waits for the one before it. The chain remembers what it has to clean up."""

    def __init__(self) -> None:
        self._token: Value | None = None
        self._handles: Values = []
        self._buffers: Values = []

    @property
    def after(self) -> Values:
        return [] if self._token is None else [self._token]

    def then(self, op: ir.Operation) -> Values:
        """Appends an op that was built with `after`, and returns its other results."""
        *results, self._token = op.results
        return list(results)

    def handle(self, op: ir.Operation) -> Value:
        self._handles += self.then(op)
        return self._handles[-1]

    def allocate(self, sizes: Values, buffer: ir.Type) -> Value:
        counts = segments(len(self.after), len(sizes), 0)
        operands, types = [*self.after, *sizes], [buffer, token_type()]
        self._buffers += self.then(create("gpu.alloc", operands, types, operandSegmentSizes=counts))
        return self._buffers[-1]

    def allocate_like(self, host: Value) -> Value:
        buffer = ir.MemRefType(host.type)
        dynamic = filter(buffer.is_dynamic_dim, range(buffer.rank))
        return self.allocate([ix.size_of(host, at) for at in dynamic], buffer)

    def copy(self, target: Value, source: Value) -> ir.Operation:
        op = create("gpu.memcpy", [*self.after, target, source], [token_type()])
        self.then(op)
        return op

    def upload(self, host: Value) -> Value:
        """A copy that nothing may write to."""
        device = self.allocate_like(host)
        self.copy(device, host).attributes[MIRROR] = ir.UnitAttr.get()
        return device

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
        create("gpu.wait", self.after)
        self._token = None

    def clean_up(self) -> None:
        for handle in reversed(self._handles):
            self.then(builders.destroy(handle, after=self.after))
        for buffer in reversed(self._buffers):
            self.then(create("gpu.dealloc", [*self.after, buffer], [token_type()]))
        self.wait()
