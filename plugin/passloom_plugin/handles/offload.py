"""Turns linalg products into calls on a sparse library."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    create,
    element_type,
    emit,
    integer,
    is_zero,
)
from passloom_plugin.core.control import for_each_element
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import tensor_view
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import AnyOp, defining_op, is_used, ops_in
from passloom_plugin.dialects.facts import parallel
from passloom_plugin.dialects.loom import check_version, stamp_version
from passloom_plugin.dialects.requests import refuse_requests
from passloom_plugin.formats.assembly import assemble, buffers_of, copy_of, level_sizes
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.handles import builders
from passloom_plugin.handles.builders import Product, Transpose
from passloom_plugin.handles.compression import csr_index_buffers, from_csr, index_buffers
from passloom_plugin.handles.device import Chain, ResidentChain
from passloom_plugin.handles.hoisting import EnclosingLoops
from passloom_plugin.handles.products import Match, ProductFactor, library_format, match
from passloom_plugin.sparse.sparsify.dense import fill_value, read_only_buffer
from passloom_plugin.sparse.sparsify.kernel import Operand


class SparseToHandles(Pass, name="loom-sparse-to-handles", anchor="builtin.module"):
    """Turn linalg SpMV, SpMM, SDDMM and SpGEMM into `loom` ops on device buffers.

    An operand that does not change in a loop is uploaded and described once, outside it. One that
    changes but keeps its shape keeps its device buffer. Any other op is left alone.
    """

    resident: bool = option(
        False, "The function's buffers will be on the device: use them in place, and copy none"
    )
    only_spgemm: bool = option(False, "Leave the products that generated kernels can compute")

    def run(self, root: ir.Operation) -> None:
        check_version(root)
        names = {op.name for op in ops_in(root) if op.name.startswith("linalg.")}
        apply_once(root, [pattern(*names)(offload_product).given(self)])
        if ops_in(root, "loom.create_env"):
            stamp_version(root)
            for blank in ops_in(root, "bufferization.alloc_tensor"):
                if not is_used(blank.result):  # No later pass takes it for dead.
                    blank.erase()


def offload_product(op: ir.OpView, options: SparseToHandles) -> Rewrite:
    found = match(op)
    if found is None or (options.only_spgemm and found.name != "spgemm"):
        return None
    refuse_requests(op, "the sparse library would run this product, and it chooses its own loops")
    offload = (_InPlace if options.resident else _Offload)(op, found)
    return {"sddmm": offload.sddmm, "spgemm": offload.spgemm}.get(found.name, offload.into_dense)()


class _Offload:
    """For a function on the CPU: operands go to the device, and the result comes back."""

    _chain = Chain

    def __init__(self, op: AnyOp, found: Match) -> None:
        self._found, self._nest = found, EnclosingLoops(op, self._chain)
        self._output = found.output.value
        self._element = element_type(self._output)
        self._described = self._nest.shared_depth
        """The depth at which all handles so far exist."""
        with self._nest.at(0) as chain:
            self._env = chain.handle(builders.create_env(after=chain.after))
        self._a, self._b = self._factor(found.a.operand), self._factor(found.b.operand)

    def into_dense(self) -> Value:
        fill = fill_value(self._output)
        adds = fill is None or not is_zero(fill)
        flips = self._found.is_transposed
        initial = read_only_buffer(self._output) if adds else None
        if flips and initial is not None:
            initial = _transposed(initial)
        host = allocate(self._shape(self._found.output)[:: -1 if flips else 1], self._element)
        self._update_dense(initial, host)
        return tensor_view(_transposed(host) if flips else host, self._output.type)

    def _update_dense(self, initial: Value | None, host: Value) -> None:
        values, c = self._reusable(self._found.output, is_transposed=self._found.is_transposed)
        self._update(c, values, initial, host)

    def sddmm(self) -> Value:
        scale = self._found.scale
        mask = scale or self._found.output
        tensor = _uncast(mask.value)
        with self._describing(max(self._nest.depth_of(tensor), self._nest.shared_depth)) as chain:
            indices = list(map(chain.upload, csr_index_buffers(tensor, _format(mask))))
            values = chain.allocate_like(_values(tensor))
            c = chain.sparse("csr", level_sizes(tensor), [*indices, values])
        result = copy_of(mask.value)
        host = _values(result)
        self._update(c, values, None if scale else host, host)
        if scale:
            _multiply(host, _values(scale.value))
        return result

    def spgemm(self) -> Value:
        found = self._found
        shape = [level_sizes(found.a.operand.value)[0], level_sizes(found.b.operand.value)[1]]
        major, minor = map(_vector_of, _index_types(found.output))
        types = [minor, _vector_of(self._element)]
        with self._nest.at(self._nest.depth) as chain:
            positions = chain.allocate([ix.value(ix.add(shape[0], 1))], major)
            empty = [chain.allocate([ix.value(0)], of) for of in types]
            c = chain.sparse("csr", shape, [positions, *empty])
            product = self._product(c, beta=0)
            chain.then(product.spgemm(after=chain.after))
            _, _, entries = chain.then(builders.spmat_size(c, after=chain.after))
            columns, values = (chain.allocate([entries], of) for of in types)
            chain.then(builders.set_csr_buffers(c, positions, columns, values, after=chain.after))
            chain.then(product.spgemm_copy(after=chain.after))
            host = list(map(chain.download, (positions, columns, values)))
        self._nest.clean_up()
        return from_csr(self._output.type, _format(found.output), shape, host)

    def _update(self, c: Value, values: Value, initial: Value | None, host: Value) -> None:
        """Puts `initial` plus the product into `host`, by way of `c` and its device `values`."""
        name = self._found.name
        with self._nest.at(self._described) as chain:
            product = self._product(c, beta=int(initial is not None))
            (size,) = chain.then(getattr(product, f"{name}_buffer_size")(after=chain.after))
            workspace = chain.allocate([size], _vector_of(integer(8)))
        with self._nest.at(self._nest.depth) as chain:
            if initial is not None and initial != values:
                chain.copy(values, initial)
            chain.then(getattr(product, name)(workspace, after=chain.after))
            if host != values:
                chain.copy(host, values)
        self._nest.clean_up()

    def _product(self, c: Value, beta: int) -> Product:
        def mode(factor: ProductFactor) -> Transpose:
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

    def _factor(self, operand: Operand) -> Value:
        tensor = _uncast(operand.value)
        depth = self._nest.depth_of(tensor)
        if operand.encoding is None and self._reusable_depth(operand) < depth:
            values, handle = self._reusable(operand)
            with self._nest.at(depth) as chain:
                chain.copy(values, read_only_buffer(tensor))
            return handle
        with self._describing(depth) as chain:
            if operand.encoding is None:
                return chain.dense(chain.upload(read_only_buffer(tensor)))
            format = _format(operand)
            if self._found.name == "spgemm":
                indices, shape = csr_index_buffers(tensor, format), level_sizes(tensor)
                format = "csr"
            else:
                indices = index_buffers(tensor, format)
                shape = [ix.size_of(tensor, at) for at in range(2)]
            return chain.sparse(format, shape, list(map(chain.upload, [*indices, _values(tensor)])))

    def _reusable(self, dense: Operand, *, is_transposed: bool = False) -> tuple[Value, Value]:
        """A device buffer and its handle, which last for as long as the operand's shape does."""
        with self._describing(self._reusable_depth(dense)) as chain:
            step = -1 if is_transposed else 1
            sizes = [size for size in self._shape(dense)[::step] if not isinstance(size, int)]
            buffer = ir.MemRefType.get(ir.ShapedType(dense.value.type).shape[::step], self._element)
            values = chain.allocate(sizes, buffer)
            return values, chain.dense(values)

    def _reusable_depth(self, dense: Operand) -> int:
        depths = (self._extent(loop)[0] for loop in dense.dimensions)
        return max(self._nest.shared_depth, *depths)

    def _shape(self, dense: Operand) -> list[Index]:
        shaped = ir.ShapedType(dense.value.type)
        return [
            self._extent(loop)[1]() if shaped.is_dynamic_dim(at) else shaped.shape[at]
            for at, loop in enumerate(dense.dimensions)
        ]

    def _extent(self, loop: int | None) -> tuple[int, Callable[[], Value]]:
        """The least depth at which some operand tells the size of a loop, and how to read it."""
        found, sources = self._found, list[tuple[int, Callable[[], Value]]]()
        for operand in filter(None, (found.output, found.a.operand, found.b.operand, found.scale)):
            if loop in operand.dimensions:
                shaped, at = ir.ShapedType(operand.value.type), operand.dimensions.index(loop)
                if not shaped.is_dynamic_dim(at):
                    return 0, partial(ix.value, shaped.shape[at])
                tensor = _uncast(operand.value)
                sources.append((self._nest.depth_of(tensor), partial(ix.size_of, tensor, at)))
        return min(sources, key=lambda source: source[0])

    def _describing(self, depth: int) -> AbstractContextManager[Chain]:
        self._described = max(self._described, depth)
        return self._nest.at(depth)


class _InPlace(_Offload):
    """Only a sparse factor is described outside a loop: a dense one may move in each step."""

    _chain = ResidentChain

    def _update_dense(self, initial: Value | None, host: Value) -> None:
        if initial is not None:
            create("memref.copy", [initial, host])
        with self._describing(self._nest.depth) as chain:
            c = chain.dense(host)
        self._update(c, host, None if initial is None else host, host)

    def sddmm(self) -> Value:
        scale = self._found.scale
        mask = scale or self._found.output
        *pattern, old = buffers_of(mask.value)
        values, sizes = allocate([ix.size_of(old, 0)], self._element), level_sizes(mask.value)
        if not scale:
            create("memref.copy", [old, values])
        with self._describing(self._nest.depth) as chain:
            c = chain.sparse("csr", sizes, [*csr_index_buffers(mask.value, _format(mask)), values])
        self._update(c, values, None if scale else values, values)
        if scale:
            _multiply(values, old)
        return assemble(self._output.type, sizes, [*pattern, values])

    def _factor(self, operand: Operand) -> Value:
        if operand.encoding is not None:
            return super()._factor(operand)
        with self._describing(self._nest.depth) as chain:
            return chain.dense(read_only_buffer(operand.value))


def _uncast(tensor: Value) -> Value:
    """Canonicalization leaves casts of a loop's invariant operands inside it."""
    while cast := defining_op(tensor, "tensor.cast"):
        source = cast.operands[0]
        is_ranked = isinstance(source.type, ir.RankedTensorType)
        if not is_ranked or encoding_of(source.type) != encoding_of(tensor.type):
            break
        tensor = source
    return tensor


def _format(sparse: Operand) -> str:
    format = library_format(sparse.encoding)
    assert format is not None, "only the library's formats match"
    return format


def _index_types(sparse: Operand) -> list[ir.Type]:
    assert sparse.encoding is not None
    widths = sparse.encoding.position_width, sparse.encoding.coordinate_width
    return [ix.of_width(width) for width in widths]


def _values(sparse: Value) -> Value:
    return emit("sparse_tensor.values", sparse)


def _vector_of(element: ir.Type) -> ir.Type:
    return ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], element)


def _transposed(matrix: Value) -> Value:
    shaped = ir.ShapedType(matrix.type)
    rows, columns = (
        ix.size_of(matrix, at) if shaped.is_dynamic_dim(at) else shaped.shape[at] for at in range(2)
    )
    result = allocate([columns, rows], shaped.element_type)

    def move(at: Values) -> None:
        create("memref.store", [emit("memref.load", matrix, *at), result, *reversed(at)])

    for_each_element(matrix, move, parallel())
    return result


def _multiply(target: Value, factors: Value) -> None:
    name = "complex.mul" if isinstance(element_type(target), ir.ComplexType) else "arith.mulf"

    def scale(at: Values) -> None:
        pair = (emit("memref.load", buffer, *at) for buffer in (target, factors))
        create("memref.store", [emit(name, *pair), target, *at])

    for_each_element(target, scale, parallel())
