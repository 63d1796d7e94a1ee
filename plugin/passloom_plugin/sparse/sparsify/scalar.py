"""Builds the ops of a scalar expression."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core.building import Value, constant, create, emit
from passloom_plugin.core.control import branch
from passloom_plugin.sparse.sparsify.expression import (
    Absent,
    Apply,
    Expression,
    Invariant,
    KeptOrDropped,
    Part,
    combiner,
    nodes_of,
)

_CONTRACTIBLE = frozenset(
    ["arith.addf", "arith.subf", "arith.mulf", "complex.add", "complex.sub", "complex.mul"]
)


def build(root: Expression, leaf: Callable[[Expression], Value], reassociate: bool) -> Value:
    """`leaf` supplies the operands' elements, the loop indices and the accumulator."""
    if isinstance(root, KeptOrDropped):
        kept, dropped = root.kept, root.dropped
        return branch(
            build(root.condition, leaf, reassociate),
            [root.type],
            lambda: [build(kept, leaf, reassociate)],
            lambda: [build(dropped, leaf, reassociate)],
        )[0]
    values: dict[Expression, Value] = {}
    for node in nodes_of(root):
        if isinstance(node, Absent):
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
