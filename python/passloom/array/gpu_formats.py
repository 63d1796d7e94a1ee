"""Formats with which a GPU can give a sparse result: on an operand's pattern, or by cuSPARSE.

An operand that is declared in another format than its own is converted once, and keeps that form.
"""

from collections.abc import Sequence
from dataclasses import replace

from passloom.array.operands import OperandTraits
from passloom.array.planner.estimates import common, distinct
from passloom.array.subscripts import Equation
from passloom.storage.arrays import DType
from passloom_plugin.formats.encoding import Axis, Encoding


def first_spanning(are_sparse: Sequence[bool], equation: Equation) -> int | None:
    """A sparse operand with the labels of the result, which thus has no entry that it lacks."""
    spans = [
        is_sparse and sorted(labels) == sorted(equation.output)
        for is_sparse, labels in zip(are_sparse, equation.inputs, strict=True)
    ]
    return spans.index(True) if any(spans) else None


def declared_for(
    operands: list[OperandTraits], equation: Equation, result: Encoding, dtype: DType
) -> list[OperandTraits]:
    """The operand that gives the pattern takes the result's format.

    Without one, all do: cuSPARSE multiplies matrices of one format, dtype and index width.
    """
    order = distinct(equation.output[axis.dimension] for axis in result.axes or ())
    encodings = [each.encoding for each in operands]
    if (model := first_spanning(list(map(bool, encodings)), equation)) is not None:
        own = encodings[model]
        assert own is not None
        encoding = _stored_like(replace(own, levels=result.levels), equation.inputs[model], order)
        return [
            *operands[:model],
            replace(operands[model], encoding=encoding),
            *operands[model + 1 :],
        ]
    if not all(encodings) or {len(each) for each in (*equation.inputs, equation.output)} != {2}:
        return operands
    wide, order = widest(result, encodings), _chain(order[0], equation.inputs)
    return [
        replace(each, encoding=_stored_like(wide, labels, order), dtype=dtype)
        for each, labels in zip(operands, equation.inputs, strict=True)
    ]


def widest(result: Encoding, others: Sequence[Encoding | None]) -> Encoding:
    encodings = filter(None, (result, *others))
    width = max(max(each.position_width, each.coordinate_width) for each in encodings)
    return Encoding(result.levels, width, width)


def _chain(first: str, pairs: Sequence[str]) -> str:
    """All labels, in the order in which the pairs lead on from `first`."""
    order = first
    for _ in pairs:
        order = distinct(order + "".join(pair for pair in pairs if order[-1] in pair))
    return distinct(order + "".join(pairs))


def _stored_like(model: Encoding, labels: str, order: str) -> Encoding:
    """The levels and widths of `model`, with these labels stored in that order."""
    axes = (Axis(labels.index(label)) for label in common(order, labels))
    levels = (replace(each, axis=axis) for each, axis in zip(model.levels, axes, strict=True))
    return replace(model, levels=tuple(levels))
