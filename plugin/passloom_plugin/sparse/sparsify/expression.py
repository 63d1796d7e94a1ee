"""The scalar body of a linalg op as a graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.dialects import combiners
from passloom_plugin.sparse.sparsify.lattice import Present


@dataclass(frozen=True, eq=False)
class Expression:
    type: ir.Type


class Absent(Expression):
    """The zero of an entry that is not stored."""


class Accumulator(Expression):
    """The result's element so far."""


@dataclass(frozen=True, eq=False)
class Element(Expression):
    operand: int
    literal: ir.Attribute | None = None
    """Its value, if the operand is a constant."""


@dataclass(frozen=True, eq=False)
class LoopIndex(Expression):
    loop: int


@dataclass(frozen=True, eq=False)
class Invariant(Expression):
    """A value from outside the body."""

    value: Value


@dataclass(frozen=True, eq=False)
class Apply(Expression):
    name: str
    operands: tuple[Expression, ...]
    attributes: dict[str, ir.Attribute]


@dataclass(frozen=True, eq=False)
class Part(Apply):
    """One result of an op that has several."""

    types: tuple[ir.Type, ...]
    number: int


@dataclass(frozen=True, eq=False)
class Branch(Apply):
    """An `arith.select` that computes only the operand that it chooses."""

    before: tuple[Expression, ...]
    """The parts of those that are computed in any case."""


@dataclass(frozen=True, eq=False)
class Opaque(Apply):
    """One result of an op with regions, such as a loop, which is copied as it is."""

    op: ir.Operation
    """The operands stand for the values that it captures."""
    number: int


@dataclass(frozen=True, eq=False)
class KeptOrDropped(Expression):
    """The whole body, for an entry that `sparse_tensor.select` keeps and for one that it drops."""

    condition: Expression
    kept: Expression
    dropped: Expression


BodyRule = Callable[[Present], Expression]


def counting(of: ir.Type, is_counted: Callable[[Present], bool]) -> BodyRule:
    one = Apply(of, "arith.constant", (), {"value": ir.IntegerAttr.get(of, 1)})
    more = Apply(of, "arith.addi", (Accumulator(of), one), {})
    return lambda present: more if is_counted(present) else Accumulator(of)


def names_in(dialect: str, names: str) -> frozenset[str]:
    return frozenset(f"{dialect}.{name}" for name in names.split())


DIFFERENCES = {"arith.subf": "arith.addf", "arith.subi": "arith.addi", "complex.sub": "complex.add"}
"""Each with the op that sums what it subtracts."""
DIVISIONS = names_in("arith", "divsi divui remsi remui ceildivsi ceildivui floordivsi")


def nodes_of(root: Expression, in_branches: bool = True) -> Iterator[Expression]:
    """Each node once, operands before their users."""
    seen: set[Expression] = set()
    stack = [(root, False)]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            children = _children(node)
            if isinstance(node, Branch) and not in_branches:
                children = node.operands[0], *node.before
            stack += [(node, True), *((each, False) for each in reversed(children))]


def _children(node: Expression) -> tuple[Expression, ...]:
    if isinstance(node, KeptOrDropped):
        return node.condition, node.kept, node.dropped
    return node.operands if isinstance(node, Apply) else ()


def outcomes(root: Expression) -> list[Expression]:
    """What `root` may come to, whichever way its choices go."""
    return (
        outcomes(root.kept) + outcomes(root.dropped) if isinstance(root, KeptOrDropped) else [root]
    )


def reads(root: Expression, *kinds: type[Expression]) -> bool:
    return any(isinstance(node, kinds) for node in nodes_of(root))


def may_trap(root: Expression) -> bool:
    return any(
        isinstance(node, Opaque) or (isinstance(node, Apply) and node.name in DIVISIONS)
        for node in nodes_of(root)
    )


def combiner(root: Expression) -> str | None:
    """The op with which partial results combine, if `root` folds terms into the accumulator."""
    if not isinstance(root, Apply):
        return None
    using = [at for at, operand in enumerate(root.operands) if reads(operand, Accumulator)]
    name = root.name
    if name in DIFFERENCES and using == [0]:
        name = DIFFERENCES[name]
    elif name == "math.fma" and using == [2]:
        name = "arith.addf"
    if len(using) != 1 or not combiners.is_combiner(name):
        return None
    so_far = root.operands[using[0]]
    return name if isinstance(so_far, Accumulator) or combiner(so_far) == name else None
