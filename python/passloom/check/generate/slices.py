"""Random windows of a tensor, and the ops that take or replace them."""

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from passloom.check.generate.dice import Dice
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit, segments


class Shaped(NamedTuple):
    value: Value
    shape: list[int]
    """Whether or not its type states it."""


class Window(NamedTuple):
    offsets: list[int]
    sizes: list[int]
    strides: list[int]


def random_window(dice: Dice, shape: list[int], *, rises: bool = False) -> Window:
    sides = []
    for extent in shape:
        stride = dice.pick(1, 1, 1, 2, 3, 1 if rises else -1)
        taken = range(extent)[dice.randrange(extent) if dice.chance(0.6) else 0 :: stride]
        size = dice.randint(1, len(taken)) if dice.chance(0.5) else len(taken)
        sides.append((taken.start, size, stride))
    return Window(*map(list, zip(*sides, strict=True)))


def reduced(dice: Dice, sizes: list[int], *, hides: bool) -> list[int]:
    """The shape of a slice, which may leave out static sizes of 1."""
    drops = not hides and dice.chance(0.5)
    return [size for size in sizes if size > 1 or not drops] or [1]


def partly_dynamic(dice: Dice, numbers: Sequence[int], share: float) -> tuple[ir.Attribute, Values]:
    """A list of which some are operands. A sum hides that those are constants."""
    static, operands = list(numbers), []
    for at in dice.subset(range(len(numbers)), share):
        static[at] = ir.ShapedType.get_dynamic_size()
        operands.append(emit("arith.addi", *ix.values([numbers[at] - 1, 1])))
    return ir.DenseI64ArrayAttr.get(static), operands


def slicing(dice: Dice, tensors: Values, window: Window, of: ir.Type, *, hides: bool) -> Value:
    """The window of one tensor, or the second of two with the first in its window."""
    dynamic = dice.pick(0, 0, 0.5, 1)
    shares = zip(window, (dynamic, hides, dynamic), strict=True)
    lists = [partly_dynamic(dice, numbers, share) for numbers, share in shares]
    named = zip(Window._fields, lists, strict=True)
    return emit(
        "tensor.extract_slice" if len(tensors) == 1 else "tensor.insert_slice",
        *tensors,
        *(each for _, operands in lists for each in operands),
        to=of,
        operandSegmentSizes=segments(*[1] * len(tensors), *(len(each) for _, each in lists)),
        **{f"static_{name}": static for name, (static, _) in named},
    )
