"""Tells when a reduction may jump to the last of a run of absent entries.

The steps over such a run differ only in the loop's index. If the body merely copies that into some
results, a step that leaves the others unchanged shows what all later steps will do. The body may
also compare the index, to break ties. The comparisons must then be sure to keep their outcomes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit, integer
from passloom_plugin.core.control import Condition, all_of, any_of
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.sparsify import scalar
from passloom_plugin.sparse.sparsify.expression import (
    Apply,
    Element,
    Expression,
    KeptOrDropped,
    LoopIndex,
    names_in,
    nodes_of,
    reads,
)
from passloom_plugin.sparse.sparsify.kernel import Formula

_COMPARING = names_in("arith", "cmpi minsi minui maxsi maxui")
_CASTS = names_in("arith", "index_cast index_castui") | names_in("index", "casts castu")


@dataclass(frozen=True)
class Gap:
    holds_index: list[bool]
    """For each result."""
    compares: bool
    constants: list[Expression]
    """Those that take part in the comparisons."""
    width: int
    """Of the narrowest type that the index has."""

    @staticmethod
    def of(kernel: Formula, variable: Axis, bodies: Mapping[int, Expression]) -> "Gap | None":
        """`bodies` has each result's for an absent entry, by the number of the result's operand."""
        loop = variable.dimension
        nodes = list(dict.fromkeys(node for each in bodies.values() for node in nodes_of(each)))
        read = (kernel.inputs[each.operand] for each in nodes if isinstance(each, Element))
        differs = any({loop, None} & {*each.dimensions} for each in read)
        if differs or kernel.equations or variable != Axis(loop):
            return None
        indices = _made_from_index(nodes, loop, bodies)
        holders = [n for n, body in bodies.items() if body in indices]
        users = [each for each in nodes if isinstance(each, Apply) and indices & {*each.operands}]
        compares, constants = any(each.name in _COMPARING for each in users), []

        def holders_in(root: Expression) -> set[int]:
            return {n.operand for n in nodes_of(root) if isinstance(n, Element)} & set(holders)

        for node in users:
            if node.name == "arith.select" or node.name in _COMPARING:
                if node.name == "arith.select" and node.operands[0] in indices:
                    return None
                constants += [each for each in node.operands[-2:] if each not in indices]
            elif holders_in(node) or (compares and node.name not in _CASTS):
                return None
        if compares:
            is_clear = not any(reads(each, Element, LoopIndex) for each in constants)
        else:
            is_clear = all(holders_in(bodies[n]) <= {n} for n in holders)
        if not is_clear or any(isinstance(each, KeptOrDropped) for each in nodes):
            return None
        width = min([64, *(getattr(each.type, "width", 64) for each in indices)])
        return Gap([n in holders for n in bodies], compares, constants, width)

    def is_steady(self, old: Values, new: Values, at: Value, stop: Index) -> Condition:
        """Whether the steps up to `stop` will do as the one at `at` did, from `old` to `new`."""
        changes = list(zip(self.holds_index, old, new, strict=True))
        conditions = [_are_same(*values) for holds, *values in changes if not holds]
        if not self.compares:
            return all_of(conditions)

        def is_aside(number: Value) -> Condition:
            """Outside the rest of the run, and so on one side of all its indices."""
            return any_of([ix.at_most(stop, number), ix.less(ix.add(number, 1), at)])

        for before, after in (map(_as_index, values) for holds, *values in changes if holds):
            follows = all_of([ix.equal(ix.add(before, 1), at), ix.equal(after, at)])
            stays = all_of([ix.equal(before, after), is_aside(before)])
            conditions.append(any_of([stays, all_of([follows, ix.less(before, at)])]))
        for constant in self.constants:
            conditions.append(is_aside(_as_index(scalar.build(constant, _no_leaf, False))))
        return all_of([*conditions, ix.at_most(stop, 2 ** (self.width - 1) - 1)])


def _made_from_index(
    nodes: list[Expression], loop: int, bodies: Mapping[int, Expression]
) -> set[Expression]:
    """Leaves out what is only chosen by a comparison with it."""
    found: set[Expression] = set()
    for node in nodes * (len(bodies) + 1):  # Each round can take it through one more result.
        match node:
            case LoopIndex() if node.loop == loop:
                found.add(node)
            case Element() if bodies.get(node.operand) in found:
                found.add(node)
            case Apply() if node.name != "arith.cmpi" and not found.isdisjoint(node.operands):
                found.add(node)
    return found


def _are_same(a: Value, b: Value) -> Condition:
    """Bit for bit, as NaN is not equal to itself."""
    if isinstance(a.type, ir.ComplexType):
        return all_of([_are_same(emit(n, a), emit(n, b)) for n in ("complex.re", "complex.im")])
    if isinstance(a.type, ir.FloatType):
        a, b = (emit("arith.bitcast", each, to=integer(a.type.width)) for each in (a, b))
    return ix.equal(a, b)


def _as_index(number: Value) -> Value:
    return ix.cast(number, ir.IndexType.get())


def _no_leaf(node: Expression) -> Value:
    raise AssertionError("a constant reads nothing")
