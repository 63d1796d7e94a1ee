"""The dense tensors of a kernel: loop sizes, elements of inputs, and the result's buffer."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    CONSTANTS,
    Value,
    Values,
    allocate,
    constant,
    create,
    element_type,
    emit,
    is_zero,
    literal_of,
)
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import buffer_for, tensor_view
from passloom_plugin.core.traversal import clone, defining_op, is_defined_outside, users
from passloom_plugin.formats.assembly import dimension_of
from passloom_plugin.formats.axes import Coordinates, joined
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand


def loop_sizes(kernel: Formula) -> dict[int, Index]:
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
    known = {**kernel.sizes, **{n: static[n] for n in kernel.loops if n in static}}
    return known | {
        n: dimension_of(*dynamic[n]) for n in kernel.loops if n in dynamic.keys() - known
    }


class DenseInput:
    def __init__(self, operand: Operand) -> None:
        self._operand = operand
        is_tensor = isinstance(operand.value.type, ir.RankedTensorType)
        self._source = read_only_buffer(operand.value) if is_tensor else operand.value

    def load(self, coordinates: Coordinates) -> Value:
        if not isinstance(self._source.type, ir.MemRefType):
            return self._source
        return emit("memref.load", self._source, *_subscripts(self._operand, coordinates))


@dataclass(frozen=True)
class DenseOutput:
    _operand: Operand
    _buffer: Value
    _initial: DenseInput | Value

    @staticmethod
    def fresh(
        kernel: Formula, sizes: Mapping[int, Index], starts_as_zero: bool, is_final: bool
    ) -> "DenseOutput":
        """The result gets a buffer of its own, so no other tensor can see it change.

        The initial value is not copied first: the loops read it as they write each element.
        """
        operand = kernel.output
        tensor = ir.RankedTensorType(operand.value.type)
        if starts_as_zero or defining_op(operand.value, "tensor.empty"):
            fill: Value | None = blank_element(kernel)
        else:
            fill = fill_value(operand.value)
        # This comes before reading the initial value gives it another use.
        destination = _destination(kernel) if is_final else None
        initial = DenseInput(operand) if fill is None else fill
        shape = [
            ix.value(sizes[loop]) if tensor.is_dynamic_dim(at) else tensor.shape[at]
            for at, loop in enumerate(operand.dimensions)
            if loop is not None
        ]
        return DenseOutput(operand, destination or allocate(shape, tensor.element_type), initial)

    @staticmethod
    def in_place(buffer: Operand) -> "DenseOutput":
        return DenseOutput(buffer, buffer.value, DenseInput(buffer))

    def initial(self, coordinates: Coordinates) -> Value:
        initial = self._initial
        return initial.load(coordinates) if isinstance(initial, DenseInput) else initial

    def load(self, coordinates: Coordinates) -> Value:
        return emit("memref.load", self._buffer, *_subscripts(self._operand, coordinates))

    def store(self, value: Value, coordinates: Coordinates) -> None:
        create("memref.store", [value, self._buffer, *_subscripts(self._operand, coordinates)])

    def as_tensor(self) -> Value:
        return tensor_view(self._buffer, self._operand.value.type)


def keep_readable(tensor: Value) -> None:
    """Folding `to_buffer` of `to_tensor` hides the read, so others may not write there in place."""
    view = defining_op(tensor, "bufferization.to_tensor")
    if view is not None and "writable" in view.attributes and len(users(tensor)) > 1:
        del view.attributes["writable"]


def read_only_buffer(tensor: Value) -> Value:
    keep_readable(tensor)
    return buffer_for(tensor, read_only=ir.UnitAttr.get())


def _subscripts(operand: Operand, coordinates: Coordinates) -> Values:
    def evaluate(at: int) -> Value:
        loops = range(operand.subscripts.n_dims)
        expression = ir.AffineMapAttr.get(operand.subscripts.get_submap([at]))
        return emit("affine.apply", *(joined(coordinates, n) for n in loops), map=expression)

    return [
        evaluate(at) if loop is None else joined(coordinates, loop)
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
    elements = literal_of(op) if op.name == "arith.constant" else None
    if isinstance(elements, ir.DenseElementsAttr) and elements.is_splat:
        return emit("arith.constant", to=element, value=elements.get_splat_value())
    return None


def is_blank(tensor: Value) -> bool:
    """Whether a sparse tensor is known to have no entries."""
    op = defining_op(tensor, "tensor.empty", "bufferization.alloc_tensor", "linalg.fill")
    if op is None or op.name == "linalg.fill":
        return op is not None and is_zero(op.operands[0])
    return not any(isinstance(each.type, ir.RankedTensorType) for each in op.operands)


def blank_element(kernel: Formula) -> Value:
    """What an element with no initial value starts from: a `reduce`'s identity, or else zero."""
    element = kernel.output.element
    for op in users(element) if element is not None else ():
        if op.name == "sparse_tensor.reduce":
            identity: Value = op.operands[2]
            if is_defined_outside(identity, kernel.op):
                return identity
            if literal := defining_op(identity, "arith.constant", "complex.constant"):
                return clone(literal, {}).result
    return constant(kernel.output.element_type, 0)


def starts_beside_identity(kernel: Formula) -> bool:
    """Whether `outs` is a constant, and another than the identity of the `reduce` that reads it."""
    element, outs = kernel.output.element, kernel.output.value
    readers = users(element) if element is not None and kernel.has_reductions else []
    reductions = [op for op in readers if op.name == "sparse_tensor.reduce"]
    start = constant_in(outs) if reductions else None
    identities = (constant_in(op.operands[2]) for op in reductions)
    return start is not None and any(each is not None and each != start for each in identities)


def constant_in(value: Value) -> ir.Attribute | None:
    """That of a scalar, or of a tensor: one element if all are equal."""
    op = defining_op(value)
    if op is None:
        return None
    if op.name in CONSTANTS:
        literal = literal_of(op)
        if isinstance(literal, ir.DenseElementsAttr) and literal.is_splat:
            return literal.get_splat_value()
        return literal
    is_filled = op.name in ("linalg.fill", "tensor.splat") or (
        op.name in ("tensor.from_elements", "tensor.insert") and ir.ShapedType(value.type).rank == 0
    )
    is_uncast = is_filled and op.operands[0].type == element_type(value)
    return constant_in(op.operands[0]) if is_uncast else None


def _destination(kernel: Formula) -> Value | None:
    """The memref into which the very next op copies the result, if the loops may write to it."""
    copies = users(kernel.op.results[0]) if len(kernel.op.results) == 1 else []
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
