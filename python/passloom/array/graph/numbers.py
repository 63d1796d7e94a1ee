"""Nodes of one number, and what is known of them before the kernel runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.array.graph.errors import users_line
from passloom.array.graph.nodes import (
    INDEX,
    Constant,
    Input,
    Map,
    Node,
    Size,
    SizeOf,
    Variable,
    Whole,
)
from passloom.storage.arrays import DType, numeric_array

FLAT = ("detach", "sign", "floor", "ceil", "trunc", "rint", "floor_divide", "imag", "heaviside")
"""The ops whose derivative is zero."""


def constant(number: Any, dtype: DType | None = None, *, varies: bool = False) -> Constant:
    """Without a `dtype`, a Python number is weak."""
    value = (numeric_array(number) if dtype is None else np.asarray(number, dtype))[()]
    is_weak = dtype is None and type(number) in (int, float, complex)
    return Constant(shape=(), dtype=value.dtype, is_weak=is_weak, value=value, varies=varies)


def size_as_number(size: int) -> Node:
    if isinstance(size, Size):
        return SizeOf(shape=(), dtype=INDEX, size=size)
    return constant(size, INDEX, varies=True)


def checked(number: Node, holds: Node, message: str, *shown: Node) -> Node:
    """The same number, but the kernel fails unless `holds`. The message shows none or two."""
    if isinstance(holds, Constant) and holds.value:
        return number
    return Whole(
        shape=(),
        dtype=number.dtype,
        operands=(number, holds, *shown),
        is_weak=number.is_weak,
        op="checked",
        options=(message,),
        place=users_line(),
    )


def known(node: Node) -> Any:
    """Its value, or None if only the kernel can tell.

    Also None if it has a derivative, as a rewrite that relied on its value would lose that.
    """
    value = _value(node)
    return None if value is None or _moves(node) else value


def _moves(node: Node) -> bool:
    """Whether a small change of some variable may change it."""
    if isinstance(node, Variable):
        return True
    if not isinstance(node, Map) or node.dtype.kind not in "fc" or node.op in FLAT:
        return False
    moving = [each for each in node.operands if _moves(each)]
    if not moving or not np.isfinite(value := _value(node)):
        return False
    if node.op in ("maximum", "minimum", "fmax", "fmin", "where"):
        return any(_value(each) == value for each in moving)
    return node.op != "power" or value != 0 or node.operands[0] in moving


def _value(node: Node) -> Any:
    match node:
        case Node(shape=[_, *_]):
            return None
        case Constant(value=np.generic() as value):
            return value
        case SizeOf(size=size):
            return np.int64(size)
        case Input(peek=peek) if peek is not None:
            return numeric_array(peek())[()]
        case Whole(op="checked", operands=[number, holds, *_]):
            return _value(number) if _value(holds) else None
        case Map(op=op, operands=operands):
            values = []
            for operand in operands:
                if (value := _value(operand)) is None:
                    return None
                values.append(value)
            return evaluate(op, values, node.dtype)
    return None


def is_special(number: Any) -> bool:
    """Whether a compiler can do more with it than with any number."""
    return number in (0, 1) or not np.isfinite(number)


def is_zero(node: Node) -> bool:
    return bool(known(node) == 0)


def evaluate(op: str, values: Sequence[Any], dtype: DType) -> Any:
    with np.errstate(all="ignore"):
        if op in ("cast", "same", "detach"):
            result = values[0].real if dtype.kind in "iuf" else values[0]
        elif op == "multiply":
            result = np.prod(values, dtype=dtype)
        else:
            result = getattr(np, op)(*values)
        return np.asarray(result).astype(dtype)[()]
