"""The dense tensors of a kernel: loop sizes, elements of inputs, and the result's buffer."""

import functools
from collections.abc import Mapping

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, constant, create, emit
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import body_of, clone, defining_op, is_defined_in, users
from passloom_plugin.sparse.encoding import Axis
from passloom_plugin.sparse.sparsify.kernel import Kernel, Operand

Coordinates = Mapping[Axis, Value]


def loop_sizes(kernel: Kernel) -> list[Index]:
    """Each loop's trip count, as a constant if any operand's type gives it."""
    static: dict[int | None, int] = {}
    dynamic: dict[int | None, tuple[Value, int]] = {}
    for operand in (*kernel.inputs, kernel.output):
        for dimension, loop in enumerate(operand.dimensions):
            shaped = ir.ShapedType(operand.value.type)
            if shaped.is_dynamic_dim(dimension):
                dynamic.setdefault(loop, (operand.value, dimension))
            else:
                static[loop] = shaped.shape[dimension]
    return [
        static[loop] if loop in static else emit("tensor.dim", *ix.values(dynamic[loop]))
        for loop in range(kernel.loop_count)
    ]


def loop_index(coordinates: Coordinates, loop: int) -> Value:
    """A loop's index, from its block and its place in the block where a format splits it."""
    parts = (
        ix.mul(value, 1 if axis.within_block else axis.block)
        for axis, value in coordinates.items()
        if axis.dimension == loop
    )
    return ix.value(functools.reduce(ix.add, parts))


class DenseInput:
    def __init__(self, operand: Operand) -> None:
        self._operand = operand
        is_tensor = isinstance(operand.value.type, ir.RankedTensorType)
        self._buffer = read_only_buffer(operand.value) if is_tensor else None

    def load(self, coordinates: Coordinates) -> Value:
        if self._buffer is None:
            return self._operand.value
        return emit("memref.load", self._buffer, *_subscripts(self._operand, coordinates))


class DenseOutput:
    """The result gets a buffer of its own, so no other tensor can see it change.

    The initial value is not copied first: the loops read it as they write each element.
    """

    def __init__(self, kernel: Kernel, sizes: list[Index], starts_as_zero: bool) -> None:
        self._operand = operand = kernel.output
        self._tensor = tensor = ir.RankedTensorType(operand.value.type)
        fill = constant(tensor.element_type, 0) if starts_as_zero else fill_value(operand.value)
        if not starts_as_zero and defining_op(operand.value, "tensor.empty"):
            fill = _identity(kernel) or fill
        destination = _destination(kernel)  # Before reading the initial value gives it another use.
        self._initial = DenseInput(operand) if fill is None else fill
        shape = [
            ix.value(sizes[loop]) if tensor.is_dynamic_dim(at) else tensor.shape[at]
            for at, loop in enumerate(operand.dimensions)
            if loop is not None
        ]
        self._buffer = destination or allocate(shape, tensor.element_type)

    def initial(self, coordinates: Coordinates) -> Value:
        initial = self._initial
        return initial.load(coordinates) if isinstance(initial, DenseInput) else initial

    def load(self, coordinates: Coordinates) -> Value:
        return emit("memref.load", self._buffer, *_subscripts(self._operand, coordinates))

    def store(self, value: Value, coordinates: Coordinates) -> None:
        create("memref.store", [value, self._buffer, *_subscripts(self._operand, coordinates)])

    def as_tensor(self) -> Value:
        return tensor_view(self._buffer, self._tensor)


def keep_readable(tensor: Value) -> None:
    """Folding `to_buffer` of `to_tensor` hides the read, so others may not write there in place."""
    view = defining_op(tensor, "bufferization.to_tensor")
    if view is not None and "writable" in view.attributes and len(users(tensor)) > 1:
        del view.attributes["writable"]


def read_only_buffer(tensor: Value) -> Value:
    keep_readable(tensor)
    shaped = ir.ShapedType(tensor.type)
    buffer = ir.MemRefType.get(shaped.shape, shaped.element_type)
    return emit("bufferization.to_buffer", tensor, to=buffer, read_only=ir.UnitAttr.get())


def tensor_view(buffer: Value, tensor: ir.Type) -> Value:
    # Not `writable`: folding can hide a later read of the buffer from the bufferizer.
    return emit("bufferization.to_tensor", buffer, to=tensor, restrict=ir.UnitAttr.get())


def _subscripts(operand: Operand, coordinates: Coordinates) -> Values:
    def evaluate(at: int) -> Value:
        loops = range(operand.subscripts.n_dims)
        expression = ir.AffineMapAttr.get(operand.subscripts.get_submap([at]))
        return emit("affine.apply", *(loop_index(coordinates, n) for n in loops), map=expression)

    return [
        evaluate(at) if loop is None else loop_index(coordinates, loop)
        for at, loop in enumerate(operand.dimensions)
    ]


def fill_value(tensor: Value) -> Value | None:
    """The value of every element of `tensor`, if they are known to be equal."""
    op, element = defining_op(tensor), ir.ShapedType(tensor.type).element_type
    if op is None:
        return None
    if op.name in ("linalg.fill", "tensor.splat") and op.operands[0].type == element:
        return op.operands[0]
    if op.name == "tensor.empty":
        return constant(element, 0)
    if op.name == "arith.constant" and not isinstance(element, ir.ComplexType):
        elements = op.attributes["value"]
        if isinstance(elements, ir.DenseElementsAttr) and elements.is_splat:
            return emit("arith.constant", to=element, value=elements.get_splat_value())
    return None


def _identity(kernel: Kernel) -> Value | None:
    """The starting value that a `sparse_tensor.reduce` into the result names."""
    result = list(body_of(kernel.op).arguments)[-1]
    for op in users(result):
        if op.name == "sparse_tensor.reduce":
            identity: Value = op.operands[2]
            if not is_defined_in(identity, kernel.op):
                return identity
            literal = defining_op(identity, "arith.constant", "complex.constant")
            return None if literal is None else clone(literal, {}).result
    return None


def _destination(kernel: Kernel) -> Value | None:
    """The memref into which the very next op copies the result, if the loops may write to it."""
    copies = users(kernel.op.results[0])
    if [copy.name for copy in copies] != ["bufferization.materialize_in_destination"]:
        return None
    (copy,), tensor = copies, ir.ShapedType(kernel.output.value.type)
    buffer = copy.operands[1]
    is_next = ir.InsertionPoint.after(kernel.op).ref_operation == copy
    if not is_next or buffer.type != ir.MemRefType.get(tensor.shape, tensor.element_type):
        return None
    # `restrict` promises that no other tensor is a view of the buffer.
    view = defining_op(kernel.output.value, "bufferization.to_tensor")
    updates_in_place = (
        view is not None
        and view.operands[0] == buffer
        and "restrict" in view.attributes
        and len(users(view.result)) == 1
    )
    return buffer if updates_in_place or "restrict" in copy.attributes else None
