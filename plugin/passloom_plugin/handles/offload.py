"""Turns linalg products into calls on a sparse library."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    create,
    emit,
    integer,
    is_zero,
)
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import AnyOp, ancestors, is_defined_in, ops_in
from passloom_plugin.handles import builders
from passloom_plugin.handles.builders import Product, Transpose
from passloom_plugin.handles.device import Chain, index_buffers
from passloom_plugin.handles.dialect import check_version, stamp_version
from passloom_plugin.handles.products import Factor, Match, library_format, match
from passloom_plugin.sparse.assembly import assemble, copy_of, level_sizes
from passloom_plugin.sparse.sparsify.dense import fill_value, read_only_buffer, tensor_view
from passloom_plugin.sparse.sparsify.kernel import Operand

_LOOPS = ("scf.for", "scf.while", "affine.for")


class SparseToHandles(Pass, name="loom-sparse-to-handles", anchor="builtin.module"):
    """Turn linalg SpMV, SpMM, SDDMM and SpGEMM into `loom` ops on device buffers.

    An operand that does not change in a loop is uploaded and described once, outside it. Any other
    op is left alone.
    """

    def run(self, root: ir.Operation) -> None:
        check_version(root)
        names = {op.name for op in ops_in(root) if op.name.startswith("linalg.")}
        apply_once(root, [pattern(*names)(offload_product)])
        if ops_in(root, "loom.create_env"):
            stamp_version(root)


def offload_product(op: ir.OpView) -> Rewrite:
    found = match(op)
    if found is None:
        return None
    offload = _Offload(op, found)
    return offload.spgemm() if found.name == "spgemm" else offload.update()


class _Offload:
    def __init__(self, op: AnyOp, found: Match) -> None:
        self._op, self._found = op, found
        self._output = found.output.value
        self._element = ir.ShapedType(self._output.type).element_type
        self._chain = Chain()
        self._env = self._hoisted(None)
        self._a, self._b = self._hoisted(found.a.operand), self._hoisted(found.b.operand)

    def update(self) -> Value:
        """An SpMV, SpMM or SDDMM: the result's pattern is known, and its values are computed."""
        found, chain = self._found, self._chain
        if found.name == "sddmm":
            pattern = found.scale or found.output
            result = copy_of(pattern.value)
            host = source = emit("sparse_tensor.values", result)
            adds = found.scale is None
        else:
            fill = fill_value(self._output)
            adds = fill is None or not is_zero(fill)
            shaped = ir.ShapedType(self._output.type)
            shape = [
                ix.size_of(self._output, n) if shaped.is_dynamic_dim(n) else size
                for n, size in enumerate(shaped.shape)
            ]
            host = allocate(shape, self._element)
            source = read_only_buffer(self._output) if adds else host
        values = chain.upload(source, read_only=False) if adds else chain.allocate_like(host)
        if found.name == "sddmm":
            indices = [
                chain.upload(each, read_only=True) for each in index_buffers(pattern.value, "csr")
            ]
            c = chain.sparse("csr", level_sizes(pattern.value), [*indices, values])
        else:
            c = chain.dense(values)

        product = self._product(c, beta=int(adds))
        (size,) = chain.then(getattr(product, f"{found.name}_buffer_size")(after=chain.after))
        workspace = chain.allocate([size], _vector_of(integer(8)))
        chain.then(getattr(product, found.name)(workspace, after=chain.after))
        chain.copy(host, values)
        chain.clean_up()
        if found.scale is not None:
            _multiply(host, emit("sparse_tensor.values", found.scale.value))
        return result if found.name == "sddmm" else tensor_view(host, self._output.type)

    def spgemm(self) -> Value:
        chain, found = self._chain, self._found
        shape = [level_sizes(found.a.operand.value)[0], level_sizes(found.b.operand.value)[1]]
        major, minor = (each.type for each in index_buffers(found.a.operand.value, "csr"))
        types = [minor, _vector_of(self._element)]
        positions = chain.allocate([ix.value(ix.add(shape[0], 1))], major)
        c = chain.sparse(
            "csr", shape, [positions, *(chain.allocate([ix.value(0)], of) for of in types)]
        )
        product = self._product(c, beta=0)
        chain.then(product.spgemm(after=chain.after))
        _, _, entries = chain.then(builders.spmat_size(c, after=chain.after))
        coordinates, values = (chain.allocate([entries], of) for of in types)
        chain.then(builders.set_csr_buffers(c, positions, coordinates, values, after=chain.after))
        chain.then(product.spgemm_copy(after=chain.after))
        host = []
        for device in (positions, coordinates, values):
            host.append(allocate([ix.size_of(device, 0)], ir.ShapedType(device.type).element_type))
            chain.copy(host[-1], device)
        chain.clean_up()
        return assemble(self._output.type, shape, host)

    def _product(self, c: Value, beta: int) -> Product:
        def mode(factor: Factor) -> Transpose:
            return "transpose" if factor.is_transposed else "none"

        return Product(
            self._env,
            constant(self._element, 1),
            self._a,
            self._b,
            constant(self._element, beta),
            c,
            transpose_a=mode(self._found.a),
            transpose_b=mode(self._found.b),
        )

    def _hoisted(self, operand: Operand | None) -> Value:
        """The operand's handle (for None, the environment), made outside every loop it can be."""
        loops = [each for each in ancestors(self._op) if each.name in _LOOPS]
        free = [each for each in loops if operand is None or not is_defined_in(operand.value, each)]
        if not free:
            return self._describe(operand, self._chain)
        chain = Chain()
        with ir.InsertionPoint(free[-1]):
            handle = self._describe(operand, chain)
            chain.wait()
        with ir.InsertionPoint.after(free[-1]):
            chain.clean_up()
        return handle

    def _describe(self, operand: Operand | None, chain: Chain) -> Value:
        if operand is None:
            return chain.handle(builders.create_env(after=chain.after))
        tensor, format = operand.value, library_format(operand.encoding)
        if format is None:
            return chain.dense(chain.upload(read_only_buffer(tensor), read_only=True))
        buffers = [*index_buffers(tensor, format), emit("sparse_tensor.values", tensor)]
        device = [chain.upload(each, read_only=True) for each in buffers]
        if self._found.name == "spgemm":
            return chain.sparse("csr", level_sizes(tensor), device)
        return chain.sparse(format, [ix.size_of(tensor, 0), ix.size_of(tensor, 1)], device)


def _vector_of(element: ir.Type) -> ir.Type:
    return ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], element)


def _multiply(target: Value, factors: Value) -> None:
    is_complex = isinstance(ir.ShapedType(target.type).element_type, ir.ComplexType)

    def scale(at: Value, _: Values) -> Values:
        pair = (emit("memref.load", buffer, at) for buffer in (target, factors))
        create(
            "memref.store", [emit("complex.mul" if is_complex else "arith.mulf", *pair), target, at]
        )
        return []

    for_loop(0, ix.size_of(target, 0), [], scale)
