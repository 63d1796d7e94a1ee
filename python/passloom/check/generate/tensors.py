"""The tensors of one program: their types, and the parameters and blanks that have them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import linalg

from passloom.check.generate.dice import Dice
from passloom.check.generate.formats import Freedom, has_long_side, random_encoding
from passloom.check.generate.function import FunctionBuilder
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, create, emit, integer, segments
from passloom_plugin.formats.assembly import empty
from passloom_plugin.formats.encoding import NARROW_TYPES, Encoding
from passloom_plugin.formats.narrow import can_widen
from passloom_plugin.formats.types import encoding_of, is_sparse, sparse_type


@dataclass(frozen=True)
class Tensors:
    dice: Dice
    function: FunctionBuilder
    element: ir.Type
    own_formats: bool
    """Whether a format may be a `#loom.format`."""
    sparse_results: bool

    @classmethod
    def random(
        cls, dice: Dice, function: FunctionBuilder, *, own_formats: bool, sparse_results: bool
    ) -> "Tensors":
        real = {integer(64): 4, integer(32): 4, ir.F64Type.get(): 5, ir.F32Type.get(): 2}
        rare = dict.fromkeys([integer(1), integer(8), ir.ComplexType.get(ir.F64Type.get())], 1)
        return cls(dice, function, dice.weighted({**real, **rare}), own_formats, sparse_results)

    def type(
        self, sizes: Sequence[int], dynamic: Collection[int], encoding: Encoding | None
    ) -> ir.Type:
        """`dynamic` has the dimensions whose sizes it does not state."""
        unknown = ir.ShapedType.get_dynamic_size()
        shape = [unknown if at in dynamic else size for at, size in enumerate(sizes)]
        if encoding is None:
            return ir.RankedTensorType.get(shape, self.element)
        return sparse_type(shape, self.element, encoding)

    def encoding(
        self, sizes: Sequence[int], sparse: float, *, blocks: bool = True, is_result: bool = False
    ) -> Encoding | None:
        """`sparse` is the chance that there is one."""
        if is_result and not self.sparse_results:
            return None
        if not has_long_side(sizes) and not (sizes and self.dice.chance(sparse)):
            return None
        narrow = [each for each in NARROW_TYPES if not is_result and can_widen(each, self.element)]
        freedom = Freedom(blocks, structured=not is_result, own=self.own_formats, narrow=narrow)
        return random_encoding(self.dice, sizes, freedom)

    def parameter(self, sizes: Sequence[int], encoding: Encoding | None, *, hides: bool) -> Value:
        """Its sizes are static, so the checker cannot choose others. If it `hides`, a cast does."""
        value = self.function.parameter(self.type(sizes, (), encoding))
        if not (hides and sizes):
            return value
        return emit("tensor.cast", value, to=self.type(sizes, range(len(sizes)), encoding))

    def initial(self, of: ir.Type, sizes: Sequence[ix.Index], *, is_read: bool) -> Value:
        """A new tensor for `outs`."""
        blank = empty(of, sizes)
        if is_sparse(of) or not is_read:
            return blank
        start = constant(self.element, self.dice.pick(0, 0, 1))
        filled: Value = linalg.fill(start, outs=[blank])  # type: ignore[call-arg]
        return filled


def is_structured(tensor: Value) -> bool:
    """Whether it has an n:m level, which few tensors fit."""
    encoding = encoding_of(tensor.type)
    return encoding is not None and encoding.levels[-1].stored_per_block > 0


def named_op(name: str, operands: Sequence[Value], **attributes: ir.Attribute) -> Value:
    """A linalg op with two inputs."""
    counts = segments(2, 1)
    types = [operands[-1].type]
    op = create(
        f"linalg.{name}", operands, types, regions=1, operandSegmentSizes=counts, **attributes
    )
    linalg.fill_builtin_region(op)  # type: ignore[attr-defined]
    return op.result
