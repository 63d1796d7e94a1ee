"""The order of sibling entries, whose coordinates are those of one group of levels."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, index_attr
from passloom_plugin.core.control import Condition, all_of, any_of, negate
from passloom_plugin.formats.encoding import Level

_ALGORITHM = "#sparse_tensor<SparseTensorSortAlgorithm hybrid_quick_sort>"


def compare(levels: Sequence[Level], before: Values, after: Values) -> tuple[Condition, Condition]:
    """Whether `after` may directly follow `before`, and whether it repeats a unique entry."""
    rules: list[Condition] = []
    is_same: Condition = True
    for number, (level, old, new) in enumerate(zip(levels, before, after, strict=True)):
        if level.ordered:
            rules.append(any_of([negate(is_same), ix.at_most(old, new)]))
        is_same = all_of([is_same, ix.equal(old, new)])
        if level.unique and number < len(levels) - 1:
            rules.append(negate(is_same))
    return all_of(rules), all_of([is_same, levels[-1].unique])


def sort(
    buffer: Value,
    count: Value,
    width: int = 1,
    along: Sequence[Value] = (),
    algorithm: ir.Attribute | None = None,
) -> None:
    """Sorts the first `count` entries of `buffer`, each of which is `width` coordinates.

    The elements of the buffers in `along` move with them.
    """
    create(
        "sparse_tensor.sort",
        [count, buffer, *along],
        perm_map=ir.AffineMapAttr.get(ir.AffineMap.get_identity(width)),
        ny=index_attr(0),
        algorithm=algorithm or ir.Attribute.parse(_ALGORITHM),
    )
