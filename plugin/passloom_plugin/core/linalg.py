"""Builds `linalg` ops."""

from collections.abc import Iterable, Sequence

from mlir import ir

from passloom_plugin.core.building import Values, create, element_type, segments


def indexing_map(subscripts: Iterable[object], loops: Sequence[object]) -> ir.Attribute:
    """For an operand whose subscripts are some of the `loops`."""
    results = [ir.AffineDimExpr.get(loops.index(each)) for each in subscripts]
    return ir.AffineMapAttr.get(ir.AffineMap.get(len(loops), 0, results))


def create_generic(
    operands: Values, maps: list[ir.Attribute], kinds: Iterable[str], result_count: int = 1
) -> ir.Operation:
    """On tensors, of which the last are the initial results. The caller fills in the body."""
    iterators = [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
    generic = create(
        "linalg.generic",
        operands,
        [each.type for each in operands[-result_count:]],
        regions=1,
        indexing_maps=ir.ArrayAttr.get(maps),
        iterator_types=ir.ArrayAttr.get(iterators),
        operandSegmentSizes=segments(len(operands) - result_count, result_count),
    )
    generic.regions[0].blocks.append(*map(element_type, operands))
    return generic
