"""Loops over the levels of sparse tensors: `iterate` and `coiterate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from passloom.check.interpreter.arrays import Point
from passloom.check.interpreter.code import Op, Region
from passloom.check.interpreter.errors import FalseFactError, UndefinedBehaviourError
from passloom.check.interpreter.facts import held_to
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.poison import defined, read_by
from passloom.check.interpreter.scalars import INDEX
from passloom.check.interpreter.storage import ROOT, Node, StoredTensor
from passloom.check.interpreter.types import Opaque


class LevelRange(NamedTuple):
    """Some consecutive levels, under one node of the level above them. An iterator is a node."""

    tensor: StoredTensor
    levels: range
    parent: Node
    facts: Mapping[str, Any]
    """They hold for every loop over it."""
    window: range = range(2**64)
    """The coordinates of the first level that count."""


@rule("sparse_tensor.extract_iteration_space")
def extract_iteration_space(
    frame: Frame, op: Op, tensor: StoredTensor, parent: Node = ROOT
) -> LevelRange:
    levels = range(op.attributes["loLvl"], op.attributes["hiLvl"])
    return LevelRange(tensor, levels, parent, op.attributes)


@rule("loom.window")
def window(frame: Frame, op: Op, space: LevelRange, start: int, stop: int) -> LevelRange:
    start, stop = INDEX.to_bits(start), INDEX.to_bits(stop)
    return space._replace(
        window=range(max(start, space.window.start), min(stop, space.window.stop))
    )


@rule("loom.view")
def view(frame: Frame, op: Op, tensor: StoredTensor) -> StoredTensor:
    """Here every format is stored as its plain one."""
    return replace(tensor, packed=None)


@rule("loom.slot_count")
def slot_count(frame: Frame, op: Op, space: LevelRange) -> int:
    """The least of the bounds that it may give."""
    return sum(1 for _ in space.tensor.children(space.levels[0], space.parent))


@rule("loom.position")
def position(frame: Frame, op: Op, node: Node) -> int:
    return node.positions[0]


@rule("sparse_tensor.extract_value")
def extract_value(frame: Frame, op: Op, tensor: StoredTensor, leaf: Node) -> Any:
    return read_by(op, tensor.value_at(leaf))


@rule("sparse_tensor.iterate", takes_poison=True)
def iterate(frame: Frame, op: Op, space: LevelRange, *carried: Any) -> list[Any]:
    (tensor, levels, parent, facts, window), state = defined(space), list(carried)
    _check_arguments(op, op.regions[0], iterator_count=1)
    with held_to(facts, frame, op, tensor.descendants(levels, parent)) as children:
        for coordinates, node in children:
            if coordinates[0] in window:
                state = frame.run(op.regions[0], *state, *_named(op, coordinates), node)
    return state


@rule("sparse_tensor.coiterate", takes_poison=True)
def coiterate(frame: Frame, op: Op, *operands: Any) -> list[Any]:
    """At each coordinate, the case runs that names exactly the spaces which have an entry there.

    With a case for all spaces, the cases are a merge lattice: failing an exact one, the largest
    runs whose spaces all have an entry.
    """
    spaces, state = op.segments(operands)
    masks = zip(op.attributes["cases"], op.regions, strict=True)
    cases: dict[frozenset[int], Region] = {_members(mask): region for mask, region in masks}
    for case, region in cases.items():
        _check_arguments(op, region, len(case))
    is_lattice = any(len(case) == len(spaces) for case in cases)
    parents = {number: defined(space).parent for number, space in enumerate(spaces)}
    facts, sizes = spaces[0].facts, {each.tensor.sizes[each.levels[0]] for each in spaces}
    if "loom.same_size" in facts and len(sizes) > 1:
        raise FalseFactError(f"it states that its spaces have one size, not {sorted(sizes)}")
    with held_to(facts, frame, op, _merged(frame, spaces, parents, frozenset() in cases)) as merged:
        for coordinates, nodes in merged:
            present = nodes.keys()
            fitting = [c for c in cases if c == present or (is_lattice and c <= present)]
            if fitting and coordinates[0] in spaces[0].window:
                case = max(fitting, key=len)
                iterators = [nodes[number] for number in sorted(case)]
                state = frame.run(cases[case], *state, *_named(op, coordinates), *iterators)
    return state


def _merged(
    frame: Frame,
    spaces: Sequence[LevelRange],
    parents: dict[int, Node],
    visits_all: bool,
    at: Point = (),
) -> Iterator[tuple[Point, dict[int, Node]]]:
    """Coordinates in order, each with the nodes of those spaces that have it."""
    depth = len(at)
    if depth == len(spaces[0].levels):
        yield at, parents
        return
    children = {number: _children(spaces[number], depth, node) for number, node in parents.items()}
    size = max(space.tensor.sizes[space.levels[depth]] for space in spaces)
    for coordinate in range(size) if visits_all else _union(spaces, depth, children):
        frame.machine.spend(1)
        nodes = {n: each[coordinate] for n, each in children.items() if coordinate in each}
        yield from _merged(frame, spaces, nodes, visits_all, (*at, coordinate))


def _union(
    spaces: Sequence[LevelRange], depth: int, children: dict[int, dict[int, Node]]
) -> list[int]:
    """A `nonordered` level has nothing to be merged with, and leads in its own order."""
    for number, own in children.items():
        tensor, levels, *_ = spaces[number]
        if not tensor.encoding.levels[levels[depth]].ordered:
            return list(dict.fromkeys([*own, *sorted(set().union(*children.values()))]))
    return sorted(set().union(*children.values()))


def _children(space: LevelRange, depth: int, parent: Node) -> dict[int, Node]:
    children = list(space.tensor.children(space.levels[depth], parent))
    if len(by_coordinate := dict(children)) < len(children):
        raise UndefinedBehaviourError("a space that it merges has a coordinate in several places")
    return by_coordinate


def _check_arguments(op: Op, region: Region, iterator_count: int) -> None:
    """MLIR's verifier does not, so a pass can leave a body that fits no loop."""
    types = [name.type for name in region[0].arguments]
    leading = [name.type for name in op.results] + [INDEX] * op.attributes[
        "crdUsedLvls"
    ].bit_count()
    iterators = [
        each for each in types if isinstance(each, Opaque) and ".iterator<" in each.spelling
    ]
    if types != leading + iterators or len(iterators) != iterator_count:
        raise UndefinedBehaviourError(
            "its body does not take the carried values, the named coordinates and the iterators"
        )


def _named(op: Op, coordinates: Point) -> list[int]:
    """Those that the loop's `at` clause gives a name."""
    mask = op.attributes["crdUsedLvls"]
    return [each for level, each in enumerate(coordinates) if mask >> level & 1]


def _members(mask: int) -> frozenset[int]:
    return frozenset(bit for bit in range(mask.bit_length()) if mask >> bit & 1)
