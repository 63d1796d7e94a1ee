"""Builds the ops of a scalar expression."""

from collections.abc import Callable, Mapping

from mlir import ir

from passloom_plugin.core.building import Value, constant, create, emit
from passloom_plugin.core.control import branch
from passloom_plugin.core.traversal import captured_values, clone
from passloom_plugin.sparse.sparsify.expression import (
    Absent,
    Apply,
    Branch,
    Expression,
    Invariant,
    KeptOrDropped,
    Opaque,
    Part,
    combiner,
    nodes_of,
)

_CONTRACTIBLE = frozenset(
    ["arith.addf", "arith.subf", "arith.mulf", "complex.add", "complex.sub", "complex.mul"]
)


def build(
    root: Expression,
    leaf: Callable[[Expression], Value],
    reassociate: bool,
    built: Mapping[Expression, Value] | None = None,
) -> Value:
    """`leaf` supplies the operands' elements, the loop indices and the accumulator."""
    values = dict(built or {})

    def choose(condition: Value, then: Expression, otherwise: Expression) -> Value:
        return branch(
            condition,
            [then.type],
            lambda: [build(then, leaf, reassociate, values)],
            lambda: [build(otherwise, leaf, reassociate, values)],
        )[0]

    if isinstance(root, KeptOrDropped):
        return choose(build(root.condition, leaf, reassociate), root.kept, root.dropped)
    for node in nodes_of(root, in_branches=False):
        if node in values:
            continue
        if isinstance(node, Branch):
            values[node] = choose(values[node.operands[0]], *node.operands[1:])
        elif isinstance(node, Opaque):
            given = zip(
                captured_values(node.op), map(values.__getitem__, node.operands), strict=True
            )
            values[node] = clone(node.op, dict(given)).results[node.number]
        elif isinstance(node, Absent):
            values[node] = constant(node.type, 0)
        elif isinstance(node, Invariant):
            values[node] = node.value
        elif isinstance(node, Part):
            op = create(
                node.name,
                [values[each] for each in node.operands],
                node.types,
                regions=0,
                **node.attributes,
            )
            values[node] = op.results[node.number]
        elif isinstance(node, Apply):
            attributes = _relaxed(node, node is root) if reassociate else node.attributes
            operands = (values[operand] for operand in node.operands)
            values[node] = emit(node.name, *operands, to=node.type, **attributes)
        else:
            values[node] = leaf(node)
    return values[root]


def _relaxed(node: Apply, is_root: bool) -> dict[str, ir.Attribute]:
    """Lets LLVM fuse multiplies into adds, and regroup the reduction itself."""
    strict = ir.Attribute.parse("#arith.fastmath<none>")
    if node.name not in _CONTRACTIBLE or node.attributes.get("fastmath", strict) != strict:
        return node.attributes
    flags = "reassoc,contract" if is_root and combiner(node) else "contract"
    return node.attributes | {"fastmath": ir.Attribute.parse(f"#arith.fastmath<{flags}>")}
