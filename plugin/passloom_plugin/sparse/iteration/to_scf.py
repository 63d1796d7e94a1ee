"""Lowers the sparse iteration ops to scf loops over positions, coordinates and values.

Inner ops are lowered first. Until its loop is lowered too, an iterator's cursor is read through a
placeholder cast.
"""

import functools
from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, summed
from passloom_plugin.core.casts import cast, drop_casts
from passloom_plugin.core.control import Condition, all_of, branch, for_loop, negate
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import apply_once, pattern
from passloom_plugin.core.traversal import (
    AnyOp,
    body_of,
    clone_block,
    inline_block,
    is_used,
    ops_in,
    users,
)
from passloom_plugin.dialects.facts import WALKS, Facts, facts_of
from passloom_plugin.formats.axes import axes_of, joined
from passloom_plugin.formats.stored import Cursor, Storage, StoredLevel, stored_level
from passloom_plugin.formats.types import is_sparse
from passloom_plugin.formats.views import lower_views
from passloom_plugin.sparse.iteration.collapse import erase_unused_spaces
from passloom_plugin.sparse.iteration.merge import SpaceEntry, merge
from passloom_plugin.sparse.iteration.ops import (
    COITERATE,
    EXTRACT_SPACE,
    EXTRACT_VALUE,
    FOREACH,
    ITERATE,
    POSITION,
    SLOT_COUNT,
    WINDOW,
    Case,
    Iterate,
    Space,
    cases_of,
    named_coordinates,
)
from passloom_plugin.sparse.iteration.walk import Coordinates, walk
from passloom_plugin.sparse.iteration.window import Window


class IterationToSCF(Pass, name="loom-iteration-to-scf"):
    """Lower `sparse_tensor.iterate`, `coiterate` and `foreach` to scf loops.

    A non-unique level visits each coordinate once, with its segment as the child space. Levels
    whose coordinates are not needed share one flat loop with the level below them.
    """

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root, ITERATE, COITERATE, EXTRACT_SPACE, EXTRACT_VALUE):
            _check_traceable(op)
        loops = [lower_iterate, lower_coiterate, lower_foreach]
        apply_once(root, [*loops, lower_extract_value, lower_position, lower_slot_count])
        erase_unused_spaces(root)
        lower_views(root)
        drop_casts(root)


@pattern(EXTRACT_VALUE)
def lower_extract_value(op: ir.OpView) -> Value:
    tensor, iterator = op.operands
    storage = Storage(tensor)
    batch, position, end = _cursor_of(iterator, storage, len(storage.encoding.levels) - 1)
    first = storage.value(batch, position)
    if end is None:
        return first

    # Entries with equal coordinates add up, as they do in SciPy's COO.
    def accumulate(at: Value, total: Values) -> Values:
        return [summed(total[0], storage.value(batch, at))]

    return for_loop(ix.add(position, 1), end, [first], accumulate)[0]


@pattern(POSITION)
def lower_position(op: ir.OpView) -> Value:
    """For a unique level with no batch above it, whose cursor is one number."""
    return cast([op.operands[0]], [ir.IndexType.get()])[0]


@pattern(SLOT_COUNT)
def lower_slot_count(op: ir.OpView) -> Value:
    if Space.of(op.operands[0]) is None:
        raise PassError(op, f"an iteration space must come straight from '{EXTRACT_SPACE}'")
    (level, *_), parent = _open(op.operands[0])
    ranges = (part.children(parent) for part in level.under(parent).parts)
    return ix.value(functools.reduce(ix.add, (ix.sub(stop, start) for start, stop in ranges)))


@pattern(ITERATE)
def lower_iterate(op: ir.OpView) -> Values:
    loop = Iterate(op)
    levels, parent = _open(op.operands[0])
    named = {levels[offset].number: value for offset, value in loop.coordinates.items()}
    needed = [number for number, value in named.items() if is_used(value)]

    def visit(cursor: Cursor, coordinates: Coordinates, carried: Values) -> Values:
        # An unused coordinate is not computed; its argument stands for itself.
        arguments = [coordinates.get(number, value) for number, value in named.items()]
        iterator = _iterator_at(cursor, loop.iterator.type)
        return _copier(levels)(loop.body, [*carried, *arguments, iterator])

    return walk(levels, parent, needed, loop.initial, visit, _facts(op), _window_of(op))


@pattern(FOREACH)
def lower_foreach(op: ir.OpView) -> Values:
    """Unlike `iterate`, it visits each of the entries that have equal coordinates."""
    tensor, *initial = op.operands
    if not is_sparse(tensor.type) or "order" in op.attributes:
        raise PassError(op, "run loom-sparsify first, for a dense tensor or an order")
    storage, body = Storage(tensor), body_of(op)
    axes, indices = axes_of(storage.encoding), list(body.arguments)[: -1 - len(initial)]
    needed = {n: axis for n, axis in enumerate(axes) if is_used(indices[axis.dimension])}

    def visit(cursor: Cursor, coordinates: Coordinates, carried: Values) -> Values:
        known = {axis: coordinates[n] for n, axis in needed.items()}
        at = [joined(known, n) if is_used(each) else each for n, each in enumerate(indices)]

        def run(position: Index, values: Values) -> Values:
            return _copier(levels)(body, [*at, storage.value(cursor.batch, position), *values])

        if cursor.end is None:
            return run(cursor.position, carried)
        return for_loop(cursor.position, cursor.end, carried, run)

    levels = [stored_level(storage, number) for number in range(len(axes))]
    return walk(levels, Cursor(), needed, initial, visit, _facts(op))


@pattern(COITERATE)
def lower_coiterate(op: ir.OpView) -> Values:
    count = len(op.operands) - len(op.results)
    operands = list(op.operands)
    opened = [_open(space) for space in operands[:count]]
    depth, cases, window = len(opened[0][0]), cases_of(op), _window_of(op)
    if not cases:
        return operands[count:]

    def merge_from(above: Values, parents: list[SpaceEntry], carried: Values) -> Values:
        if len(above) == depth:
            coordinates = [above[offset] for offset in named_coordinates(op)]
            return _dispatch(op, coordinates, parents, carried)
        return merge(
            [levels[len(above)] for levels, _ in opened],
            parents,
            cases,
            carried,
            lambda coordinate, entries, values: merge_from([*above, coordinate], entries, values),
            _facts(op),
            None if above else window,
        )

    return merge_from([], [SpaceEntry(parent) for _, parent in opened], operands[count:])


def _dispatch(op: AnyOp, coordinates: Values, entries: list[SpaceEntry], carried: Values) -> Values:
    """Runs the case that names exactly the spaces that have an entry here.

    Cases that include one for all spaces form a merge lattice. There a missing case is served by
    the largest one whose spaces are all present.
    """
    cases = dict(zip(cases_of(op), op.regions, strict=True))
    is_lattice = any(len(case) == len(entries) for case in cases)

    def holds(case: Case) -> Condition:
        absent = [] if is_lattice else [n for n in range(len(entries)) if n not in case]
        return all_of(
            [
                *(entries[n].present for n in sorted(case)),
                *(negate(entries[n].present) for n in absent),
            ]
        )

    def run(case: Case) -> Values:
        block = cases[case].blocks[0]
        parameters = list(block.arguments)[len(carried) + len(coordinates) :]
        iterators = [
            _iterator_at(entries[number].cursor, parameter.type)
            for number, parameter in zip(sorted(case), parameters, strict=True)
        ]
        return clone_block(block, [*carried, *coordinates, *iterators])

    def first_of(remaining: list[Case]) -> Callable[[], Values]:
        if not remaining:
            return (lambda: carried) if carried else list
        case, types = remaining[0], [value.type for value in carried]
        return lambda: branch(holds(case), types, lambda: run(case), first_of(remaining[1:]))

    return first_of(sorted(cases, key=len, reverse=True))()


def _copier(levels: list[StoredLevel]) -> Callable[[ir.Block, Values], Values]:
    """A level in several parts has a loop for each. Otherwise the body can be moved."""
    return clone_block if any(level.format.parts for level in levels) else inline_block


def _window_of(loop: AnyOp) -> Window | None:
    spaces = map(Space.of, list(loop.operands)[: len(loop.operands) - len(loop.results)])
    window, *others = {space.window for space in spaces if space}
    if others:
        raise PassError(loop, "the spaces of one loop must have the same window")
    return window


def _facts(op: AnyOp) -> Facts:
    return facts_of(op) | {WALKS: ir.UnitAttr.get()}


def _open(value: Value) -> tuple[list[StoredLevel], Cursor]:
    """The levels of a space, and the cursor above the first."""
    space = Space.of(value)
    assert space is not None, "checked before the rewrite"
    storage = Storage(space.tensor)
    levels = [stored_level(storage, number) for number in space.levels]
    if space.parent is None:
        return levels, Cursor()
    return levels, _cursor_of(space.parent, storage, space.levels.start - 1)


def _iterator_at(cursor: Cursor, iterator: ir.Type) -> Value:
    end = [] if cursor.end is None else [cursor.end]
    return cast(ix.values([*cursor.batch, cursor.position, *end]), [iterator])[0]


def _cursor_of(iterator: Value, storage: Storage, level: int) -> Cursor:
    batch_rank = min(level + 1, storage.encoding.batch_rank)
    count = batch_rank + (1 if storage.encoding.levels[level].unique else 2)
    parts = cast([iterator], [ir.IndexType.get()] * count)
    return Cursor(tuple(parts[:batch_rank]), *parts[batch_rank:])


def _check_traceable(op: ir.Operation) -> None:
    """Spaces and iterators have no run-time form: each use must see where its value comes from."""
    if op.name in (ITERATE, COITERATE):
        spaces = list(op.operands)[: len(op.operands) - len(op.results)]
        if any(Space.of(space) is None for space in spaces):
            raise PassError(op, f"an iteration space must come straight from '{EXTRACT_SPACE}'")
        counts = [1] if op.name == ITERATE else map(len, cases_of(op))
        for region, count in zip(op.regions, counts, strict=True):
            for iterator in list(region.blocks[0].arguments)[::-1][:count]:
                _check_users(iterator, "an iterator", EXTRACT_SPACE, EXTRACT_VALUE, POSITION)
        return
    tensor, *parent = op.operands
    if Storage(tensor).encoding.is_slice:
        raise PassError(op, "cannot iterate over a slice: convert it to a tensor of its own first")
    if parent and not _is_loop_argument(parent[0]):
        raise PassError(op, "an iterator must come straight from an enclosing loop")
    if op.name == EXTRACT_SPACE:
        _check_users(op.result, "an iteration space", ITERATE, COITERATE, WINDOW, SLOT_COUNT)


def _check_users(value: Value, what: str, *allowed: str) -> None:
    for user in users(value):
        if user.name not in allowed:
            raise PassError(user, f"cannot pass {what} to '{user.name}': inline its use")


def _is_loop_argument(value: Value) -> bool:
    owner = value.owner
    return isinstance(owner, ir.Block) and owner.owner.operation.name in (ITERATE, COITERATE)
