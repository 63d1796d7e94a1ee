"""Element-wise operations: NumPy's dtypes, and which entries the result has."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from passloom.array.graph import errors
from passloom.array.graph.axes import (
    broadcast,
    common_shape,
    new_encoding,
    refill,
    reindex,
    restored,
)
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.formats import agreeing_order
from passloom.array.graph.nodes import BOOL, INDEX, Constant, Map, Node, PythonInt, Shape, Sparsity
from passloom.array.graph.numbers import checked, constant, evaluate, is_zero, known
from passloom.storage.arrays import DType

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_ON_TRUTH = {"logical_and": "multiply", "logical_or": "add", "logical_xor": "not_equal"}
_ON_BOOLS = {"bitwise_and": "multiply", "bitwise_or": "add"}
_PYTHON_TYPES = {"i": int, "u": int, "f": float, "c": complex}
_FLOAT = np.dtype(float)
# Wrapped around, these still give the right result wherever that fits.
_RING = ("add", "subtract", "multiply", "negative", "square")
_GROWING = (*_RING, "absolute", "power", "left_shift")
# For the second operand, if Python would raise an error.
_DEMANDS = {
    **dict.fromkeys(("floor_divide", "remainder"), ("not_equal", errors.ZERO_DIVISOR)),
    **dict.fromkeys(("left_shift", "right_shift"), ("greater_equal", errors.NEGATIVE_SHIFT)),
}
_LIMIT = 2.0**63 - 2.0**20
"""That of int64, less what a float may be off by."""


def apply(name: str, *operands: Node | complex, dtype: DType | None = None) -> Node:
    """NumPy's ufunc of that name, with its broadcasting and its promotion."""
    nodes = [each if isinstance(each, Node) else constant(each) for each in operands]
    if name in _ON_TRUTH or name == "logical_not":
        truths = [cast(each, BOOL) for each in nodes]
        return apply(_ON_TRUTH.get(name, "invert"), *truths)
    is_weak = all(each.is_weak for each in nodes) and dtype is None
    if name in COMPARISONS and all(each.dtype.kind in "biu" for each in nodes):
        nodes = [_as_int64(each, nodes) for each in nodes]
    *wanted, result = _loop_dtypes(name, nodes, dtype)
    if is_weak and result.kind in "iu":
        return _on_python_ints(name, nodes, result)
    if name == "power" and result.kind == "i" and nodes[1].is_weak and known(nodes[1]) is None:
        nodes[1] = checked(nodes[1], apply("greater_equal", nodes[1], 0), errors.NEGATIVE_POWER)
    nodes = list(map(cast, nodes, wanted))
    if name == "power":
        exponent = known(nodes[1]) if nodes[0].shape else None
        if exponent is not None and exponent < 0 and result.kind == "i":
            raise ShapeError(errors.NEGATIVE_POWER)
        if exponent == 2:
            name, nodes = "square", nodes[:1]
    name = _ON_BOOLS.get(name, name) if result == BOOL else name
    return mapped(name, nodes, result, is_weak=is_weak and result != BOOL)


def _on_python_ints(name: str, nodes: list[Node], dtype: DType) -> Node:
    """By Python's rules. A result that int64 lacks serves as a float, and fails as an integer."""
    if name in _DEMANDS:
        comparison, message = _DEMANDS[name]
        nodes[1] = checked(nodes[1], apply(comparison, nodes[1], 0), message)
    if name not in _GROWING:
        return mapped(name, nodes, dtype, is_weak=True)
    floats = [cast(each, _FLOAT) for each in nodes]
    if name == "left_shift":
        rough = apply("multiply", floats[0], apply("exp2", floats[1]))
    else:
        rough = apply(name, *floats)
    if name == "power" and (known(nodes[1]) or 0) < 0:
        return mapped("same", [rough], _FLOAT, is_weak=True)
    fits = apply("less", apply("absolute", rough), _LIMIT)
    if name == "power":
        fits = apply("logical_and", fits, apply("greater_equal", floats[1], 0))
    for number, node in enumerate(nodes):
        if isinstance(node, PythonInt):
            nodes[number], is_right = node.operands
            if name in _RING:
                has_wrapped = apply("greater_equal", apply("absolute", node.rough), _LIMIT)
                is_right = apply("logical_or", is_right, has_wrapped)
            fits = apply("logical_and", fits, is_right)
    return PythonInt(
        shape=(),
        dtype=dtype,
        operands=(mapped(name, nodes, dtype), fits),
        is_weak=True,
        op="checked",
        options=(errors.NO_INT64,),
        place=errors.users_line(),
        rough=rough,
    )


def _as_int64(node: Node, beside: Sequence[Node]) -> Node:
    """NumPy compares an array with a Python int that does not fit its dtype, too."""
    if not node.is_weak or all(each.is_weak or each.dtype == INDEX for each in beside):
        return node
    return mapped("same", [node], node.dtype)


def promoted(*nodes: Node) -> DType:
    like = (_PYTHON_TYPES[each.dtype.kind](0) if each.is_weak else each.dtype for each in nodes)
    return np.result_type(*like)


def cast(node: Node, dtype: DType) -> Node:
    if node.dtype == dtype:
        return node
    if isinstance(node, PythonInt) and dtype.kind in "fc":
        exact, fits = node.operands
        return cast(where(fits, cast(exact, _FLOAT), node.rough), dtype)
    if node.is_weak and node.dtype.kind in "iu" and dtype.kind in "iu":
        value, limits = known(node), np.iinfo(dtype)
        if value is not None and not limits.min <= int(value) <= limits.max:
            raise OverflowError(f"Python integer {value} out of bounds for {dtype}")
        if value is None and node.dtype == INDEX:
            inside = apply(
                "minimum", apply("maximum", node, limits.min), min(limits.max, 2**63 - 1)
            )
            message = errors.OUT_OF_BOUNDS + dtype.name
            node = checked(node, apply("equal", node, inside), message, node, node)
    return mapped("cast", [node], dtype)


def where(condition: Node, chosen: Node | complex, other: Node | complex) -> Node:
    choices = [each if isinstance(each, Node) else constant(each) for each in (chosen, other)]
    dtype = promoted(*choices)
    return mapped("where", [cast(condition, BOOL), *(cast(each, dtype) for each in choices)], dtype)


def masked(model: Node, node: Node) -> Node:
    """`node` at exactly the stored positions of `model`, and zero elsewhere."""
    assert model.sparsity is not None
    shape, zero = common_shape([model, node]), constant(0, node.dtype)
    model = broadcast(model, shape)
    assert model.sparsity is not None
    source, axes = model.pattern
    node = broadcast(node, shape) if node.shape else node
    if node.sparsity and not is_zero(node.fill):
        node = refill(node, zero) if node.pattern == model.pattern else restored(node, None)
    return Map(
        shape=shape,
        dtype=node.dtype,
        operands=(reindex(source, axes, shape), node),
        op="mask",
        gates=(0,),
        sparsity=replace(_with_pattern_of(model, zero), encoding=model.sparsity.encoding.plain),
    )


def mapped(op: str, operands: Sequence[Node], dtype: DType, *, is_weak: bool = False) -> Node:
    """For operands that have the dtypes which `op` takes."""
    shape = common_shape(operands)
    constants = [each for each in operands if isinstance(each, Constant) and not each.shape]
    if len(constants) == len(operands) and all(known(each) is not None for each in constants):
        value = evaluate(op, [each.value for each in constants], dtype)
        varies = any(each.varies for each in constants)
        return replace(constant(value, dtype, varies=varies), is_weak=is_weak)
    operands = tuple(broadcast(each, shape) if each.shape else each for each in operands)
    dense = Map(shape=shape, dtype=dtype, operands=operands, op=op, is_weak=is_weak)
    if not any(each.sparsity for each in operands):
        return dense
    gates, needs_all, fill = _presence(dense)
    if fill is None:
        return dense
    sparsity = _sparsity(shape, [operands[each] for each in gates], needs_all, fill)
    return replace(dense, gates=gates, needs_all=needs_all or len(gates) == 1, sparsity=sparsity)


def _loop_dtypes(name: str, nodes: Sequence[Node], dtype: DType | None) -> tuple[DType, ...]:
    if name in ("real", "imag"):
        return nodes[0].dtype, np.empty(0, nodes[0].dtype).real.dtype
    is_weak = not all(each.is_weak for each in nodes)
    given = [_PYTHON_TYPES[n.dtype.kind] if n.is_weak and is_weak else n.dtype for n in nodes]
    options = {} if dtype is None else {"signature": (*[None] * len(nodes), dtype)}
    try:
        found: tuple[DType, ...] = getattr(np, name).resolve_dtypes((*given, None), **options)
    except TypeError as error:
        listed = ", ".join(str(each.dtype) for each in nodes)
        raise UnsupportedError(f"{name} does not take ({listed}): {error}") from None
    return found


def _presence(node: Map) -> tuple[tuple[int, ...], bool, Node | None]:
    """The gates, whether all are needed, and the fill. No fill means that the result is dense."""
    operands = node.operands
    fills = {n: each.fill for n, each in enumerate(operands) if each.sparsity}
    absorbed = {n: _absorbed(node, n) for n in fills}
    gates = tuple(n for n, value in absorbed.items() if value is not None)
    if len(values := {absorbed[n] for n in gates}) == 1:
        return gates, True, constant(values.pop(), node.dtype)
    if node.op == "where" and 0 in fills and (holds := known(fills[0])) is not None:
        chosen = 1 if holds else 2
        if chosen in fills:
            return (0, chosen), False, fills[chosen]
        return (0,), True, None if operands[chosen].shape else operands[chosen]
    if any(each.shape and not each.sparsity for each in operands):
        return (), True, None
    at_absence = [fills.get(n, each) for n, each in enumerate(operands)]
    return tuple(fills), False, mapped(node.op, at_absence, node.dtype)


def _absorbed(node: Map, number: int) -> Any:
    """What the result is where this operand is absent, if the others then do not matter."""
    fill = node.operands[number].fill
    is_quotient = node.op == "divide" and number == 0 and not node.operands[1].sparsity
    if node.op in ("multiply", "bitwise_and") or is_quotient:
        return 0 if is_zero(fill) else None
    if node.op in ("add", "subtract") and node.dtype.kind == "f":
        value = known(fill)
        if value is not None and math.isinf(value):
            return -value if node.op == "subtract" and number else value
    return None


def _sparsity(shape: Shape, gates: Sequence[Node], needs_all: bool, fill: Node) -> Sparsity:
    if len({each.pattern for each in gates}) == 1:
        return _with_pattern_of(gates[0], fill)
    each = [gate.sparsity for gate in gates if gate.sparsity]
    densities = [sparsity.density for sparsity in each]
    if not needs_all:
        density = min(sum(densities), 1)
    elif len({frozenset(sparsity.axes) for sparsity in each}) == 1:
        density = min(densities)
    else:
        density = math.prod(densities)
    order = agreeing_order([sparsity.axes for sparsity in each])
    return Sparsity(new_encoding(shape, order, gates), fill, density)


def _with_pattern_of(model: Node, fill: Node) -> Sparsity:
    assert model.sparsity is not None
    encoding = model.sparsity.encoding.plain
    if encoding.batch_rank or not encoding.levels[-1].unique or not encoding.is_packed:
        encoding = new_encoding(model.shape, model.sparsity.axes, [model])
    return Sparsity(encoding, fill, model.sparsity.density, model.pattern)
