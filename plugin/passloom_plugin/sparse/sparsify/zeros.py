"""How absent entries simplify an expression.

One convention departs from dense arithmetic: an absent entry annihilates a product, even against
inf or NaN.
"""

import math
import operator

from mlir import ir

from passloom_plugin.core.building import COMPARISONS, CONSTANTS
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.dialects import combiners
from passloom_plugin.sparse.sparsify.dense import constant_in
from passloom_plugin.sparse.sparsify.expression import (
    DIFFERENCES,
    DIVISIONS,
    Absent,
    Apply,
    Element,
    Expression,
    Invariant,
    names_in,
)

_PRODUCTS = combiners.PRODUCTS | names_in("arith", "mulsi_extended mului_extended")
_SUMS = combiners.SUMS | names_in("arith", "xori maxui")
_MINIMA = names_in("arith", "minimumf minnumf minsi")
_MAXIMA = names_in("arith", "maximumf maxnumf maxsi")
_ZERO_IF_FIRST_IS = DIVISIONS | names_in("arith", "shli shrsi shrui")
_ZERO_IF_ALL_ARE = (
    _SUMS.union(DIFFERENCES)
    | names_in("arith", "negf extf truncf extsi extui trunci sitofp uitofp fptosi fptoui bitcast")
    | names_in("arith", "index_cast index_castui")
    | names_in("math", "absf absi ceil floor round roundeven trunc sqrt cbrt expm1 log1p erf ctpop")
    | names_in("math", "sin tan sinh tanh asin atan asinh atanh")
    | names_in("complex", "abs angle conj create neg neq re im sqrt expm1 log1p sin tan tanh sign")
)

# By predicate. Those of cmpf come twice, ordered and unordered; the last four of cmpi are unsigned.
_FLOAT_TESTS = (operator.eq, operator.gt, operator.ge, operator.lt, operator.le, operator.ne)
_TESTS = {
    "arith.cmpf": dict(enumerate(_FLOAT_TESTS, 1)) | dict(enumerate(_FLOAT_TESTS, 8)),
    "arith.cmpi": dict(enumerate(COMPARISONS)),
}
_FIRST_UNSIGNED, _IS_UNORDERED = 6, 14


def simplify(node: Apply) -> Expression:
    """`node`, or what it comes to given that some of its operands are absent."""
    name, operands = node.name, node.operands
    absent = [isinstance(operand, Absent) for operand in operands]
    if not any(absent):
        return node
    if name == "math.fma" and any(absent[:2]):
        return operands[2]
    if _is_zero(node, absent):
        return Absent(node.type)
    if (name in _SUMS or name in DIFFERENCES) and absent[1]:
        return operands[0]
    return operands[1] if name in _SUMS else node


def _is_zero(node: Apply, absent: list[bool]) -> bool:
    name, numbers = node.name, list(map(_number, node.operands))
    if name in _TESTS:
        return not any(map(math.isnan, numbers)) and _is_false(node, *numbers)
    if name in _MINIMA:
        return all(number >= 0 for number in numbers)
    if name in _MAXIMA:
        return all(number <= 0 for number in numbers)
    if name == "arith.select":
        return numbers[2] == 0 and (absent[0] or numbers[1] == 0)
    if name == "arith.divf":
        return absent[0] and abs(numbers[1]) > 0
    if name == "complex.div":
        return absent[0] and _is_nonzero_complex(node.operands[1])
    if name in ("math.powf", "math.fpowi", "math.ipowi"):
        return absent[0] and numbers[1] > 0
    return (
        name in _PRODUCTS
        or (name in _ZERO_IF_FIRST_IS and absent[0])
        or (name in _ZERO_IF_ALL_ARE and not any(numbers))
    )


def _is_false(comparison: Apply, left: float, right: float) -> bool:
    predicate = ir.IntegerAttr(comparison.attributes["predicate"]).value
    if comparison.name == "arith.cmpi" and predicate >= _FIRST_UNSIGNED:
        left, right = abs(left), abs(right)  # One is zero, so only whether the other is matters.
    test = _TESTS[comparison.name].get(predicate)
    return predicate in (0, _IS_UNORDERED) if test is None else not test(left, right)


def _is_nonzero_complex(node: Expression) -> bool:
    """Whether it is a finite constant other than zero."""
    if isinstance(node, Invariant) and (op := defining_op(node.value, "complex.create")):
        node = Apply(node.type, op.name, tuple(Invariant(v.type, v) for v in op.operands), {})
    if isinstance(node, Apply) and node.name == "complex.create":
        parts = list(map(_number, node.operands))
    else:
        literal = _literal(node)
        listed = list(literal) if isinstance(literal, ir.ArrayAttr) else []
        parts = [ir.FloatAttr(each).value for each in listed]
    return any(parts) and all(map(math.isfinite, parts))


def _number(node: Expression) -> float:
    """The value of a constant or an absent entry; NaN if it is not known."""
    if isinstance(node, Absent):
        return 0
    literal = _literal(node)
    return literal.value if isinstance(literal, ir.FloatAttr | ir.IntegerAttr) else math.nan


def _literal(node: Expression) -> ir.Attribute | None:
    if isinstance(node, Apply) and node.name in CONSTANTS:
        return node.attributes["value"]
    if isinstance(node, Element):
        return node.literal
    return constant_in(node.value) if isinstance(node, Invariant) else None
