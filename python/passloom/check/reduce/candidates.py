"""Applies the moves to an example. This runs in a worker, as MLIR may abort on a bad edit."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from mlir import ir

from passloom.check.module_text import text_of
from passloom.check.programs import CONTEXT
from passloom.check.reduce import branches, functions, loops, ops, types
from passloom.check.reduce.draft import Draft, Edit, InapplicableError, Move
from passloom.check.values import Value
from passloom.pipeline.parsing import MLIRError, parse, raising
from passloom.pipeline.source import Source
from passloom.workers import note
from passloom_plugin.core.building import CONSTANTS
from passloom_plugin.core.building import Value as SSAValue
from passloom_plugin.core.diagnostics import PassError, collect_diagnostics
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import defining_op, is_used, values_defined_by
from passloom_plugin.dialects.verifying import verify
from passloom_plugin.formats.types import encoding_of

MOVES: tuple[Move, ...] = (
    functions.check_callees,
    functions.return_early,
    ops.erase_runs,
    ops.unwrap_regions,
    ops.lift_bodies,
    functions.drop_results,
    loops.drop_cases,
    loops.drop_carried_values,
    branches.decide_branches,
    branches.join_blocks,
    functions.inline_calls,
    functions.start_late,
    ops.bypass_ops,
    loops.drop_linalg_inputs,
    loops.drop_coordinates,
    functions.drop_parameters,
    ops.drop_attributes,
    types.simplify_formats,
    types.shrink_shapes,
    ops.redirect_uses,
)


@dataclass(frozen=True)
class Example:
    text: str
    entry: str | None = None
    arguments: tuple[Value, ...] | None = None


def normalized(source: Source) -> str:
    """The program as it prints, with no comments."""
    with raising(source, CONTEXT):
        return text_of(parse(source, CONTEXT))


def next_candidate(example: Example, move: Move, start: int) -> tuple[int, Example] | None:
    """The first valid, smaller example from attempt number `start` on, with its number.

    Each edit makes two attempts: with the ops that it leaves unused erased, and with them kept.
    """
    with CONTEXT, ir.Location.unknown(), collect_diagnostics(CONTEXT, lambda _: None):
        limit = _size(_draft(example))
        for attempt in itertools.count(start):
            note(attempt)
            draft = _draft(example)
            edit = next(itertools.islice(move(draft), attempt // 2, None), None)
            if edit is None:
                break
            if _applies(edit, draft, sweeps=attempt % 2 == 0) and _size(draft) < limit:
                arguments = None if draft.arguments is None else tuple(draft.arguments)
                return attempt, Example(text_of(draft.module), draft.entry, arguments)
    return None


def _draft(example: Example) -> Draft:
    module = parse(Source(example.text.encode()), CONTEXT)
    arguments = None if example.arguments is None else list(example.arguments)
    return Draft(module, example.entry, arguments)


def _applies(edit: Edit, draft: Draft, *, sweeps: bool) -> bool:
    """Whether the edit could be made, and left valid IR."""
    unused = set(_unused_results(draft)) if sweeps else set()
    try:
        edit()
        draft.module.operation.verify()
        verify(draft.module.operation)
    except (InapplicableError, MLIRError, PassError, ValueError):
        return False
    if sweeps:
        _sweep(draft, unused)
    return True


def _unused_results(draft: Draft) -> Iterator[SSAValue]:
    return (result for op in draft.ops() for result in op.results if not is_used(result))


def _sweep(draft: Draft, spared: set[SSAValue]) -> None:
    """Erases pure ops that have lost their last use. Older dead code may be what fails."""
    for op in reversed(draft.ops()):
        results = list(op.results)
        if not spared.issuperset(results) and not any(map(is_used, results)) and is_pure(op):
            op.erase()


def _size(draft: Draft) -> tuple[int, ...]:
    """Every accepted edit lowers this, so a reduction ends."""
    everything, shaped = draft.ops(), types.shaped_types(draft)
    working = [op for op in everything if op.name not in CONSTANTS]
    uses = sum(not defining_op(each, *CONSTANTS) for op in working for each in op.operands)
    encodings = set(filter(None, map(encoding_of, shaped)))
    shapes = [of.shape for of in shaped] + [each.shape for each in draft.arguments or ()]
    return (
        len(working),
        sum(len(values_defined_by(op)) + len(op.regions) for op in working),
        len(everything),
        uses,
        sum(len(op.attributes) for op in [draft.module.operation, *working]),
        sum(1 + types.oddities(encoding) for encoding in encodings),
        sum(math.prod(max(size, 1) for size in shape) for shape in shapes),
        sum(not _is_zero_or_one(op.attributes["value"]) for op in draft.ops(*CONSTANTS)),
    )


def _is_zero_or_one(literal: ir.Attribute) -> bool:
    if isinstance(literal, ir.DenseElementsAttr) and literal.is_splat:
        literal = literal.get_splat_value()
    return isinstance(literal, ir.IntegerAttr | ir.FloatAttr) and literal.value in (0, 1)
