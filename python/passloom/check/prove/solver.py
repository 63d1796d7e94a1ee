"""Asks Bitwuzla whether truths can hold together."""

import functools
import random
from collections.abc import Iterable, Sequence
from typing import Any

import bitwuzla
from bitwuzla import Kind, RoundingMode

from passloom.check.interpreter.scalars import FLOATS, Float
from passloom.check.prove.terms import (
    DOUBLE,
    WIDEST,
    Span,
    Term,
    equal,
    integer,
    parts_of,
    signed_width,
)

Node = Any
"""One of Bitwuzla's terms."""

# The solver has no bf16, so it holds one as the f32 whose upper half it is.
_BFLOAT, _SINGLE = FLOATS["bf16"], FLOATS["f32"]
_NATIVE = (FLOATS["f16"], _SINGLE, DOUBLE)

_COSTLY = ("mul", "div", "mod", "fmul", "fdiv", "fma", "sqrt")
_RING = {
    "add": Kind.BV_ADD,
    "sub": Kind.BV_SUB,
    "mul": Kind.BV_MUL,
    "and": Kind.BV_AND,
    "or": Kind.BV_OR,
    "xor": Kind.BV_XOR,
}
_FLOAT_TESTS = {"fless": Kind.FP_LT, "fequal": Kind.FP_EQUAL, "identical": Kind.EQUAL}
_ARITHMETIC = {
    "fadd": Kind.FP_ADD,
    "fmul": Kind.FP_MUL,
    "fdiv": Kind.FP_DIV,
    "fma": Kind.FP_FMA,
    "sqrt": Kind.FP_SQRT,
}
_TO_WHOLE = {
    "floor": RoundingMode.RTN,
    "ceil": RoundingMode.RTP,
    "trunc": RoundingMode.RTZ,
    "rint": RoundingMode.RNE,
}


def search(truths: Iterable[Term], wanted: Sequence[Term] = ()) -> list[int] | None:
    """Like `solve`. Where it would have to multiply, a few guesses often spare it the search."""
    listed = sorted(truths, key=lambda each: each.serial)
    parts = list(parts_of(listed))
    if any(each.operation in _COSTLY for each in parts):
        variables, dice = [each for each in parts if each.operation == "variable"], random.Random(0)
        for guess in (lambda *_: 1, max, dice.randint, dice.randint):
            pins = (equal(each, integer(guess(*each.room))) for each in variables)
            if (found := solve([*listed, *pins], wanted)) is not None:
                return found
    return solve(listed, wanted)


def solve(truths: Iterable[Term], wanted: Sequence[Term] = ()) -> list[int] | None:
    """The `wanted` integers in some case where all the truths hold; None if there is no case."""
    formula, options = _Formula(), bitwuzla.Options()
    options.set(bitwuzla.Option.PRODUCE_MODELS, bool(wanted))
    nodes = list(map(formula.truth, truths))
    asked = [formula.low(each, signed_width(each.room)) for each in wanted]
    solver = bitwuzla.Bitwuzla(formula.manager, options)
    solver.assert_formula(*nodes, *formula.definitions)
    if solver.check_sat() == bitwuzla.Result.UNSAT:
        return None
    digits = (solver.get_value(each).value(2) for each in asked)
    return [int(each, 2) - (int(each[0]) << len(each)) for each in digits]


def _native(*terms: Term) -> Float:
    """The narrowest of the solver's types that holds them all."""
    return next(of for of in _NATIVE if all(of in each.room for each in terms))


def _layout(*terms: Term) -> tuple[int, bool]:
    """The bits that hold them all, and whether one of those is a sign."""
    is_signed = any(each.room[0] < 0 for each in terms)
    return max(1, signed_width(*(each.room for each in terms)) - (not is_signed)), is_signed


class _Formula:
    def __init__(self) -> None:
        self.manager = bitwuzla.TermManager()
        self.definitions: list[Node] = []
        """What holds of the unknowns, whatever is asked."""
        self.truth, self.low = functools.cache(self._truth), functools.cache(self._low)
        self.real, self.bits = functools.cache(self._real), functools.cache(self._bits)
        self._function = functools.cache(self._new_function)

    def _op(self, kind: Any, *operands: Node, indices: Sequence[int] = ()) -> Node:
        return self.manager.mk_term(kind, list(operands), list(indices))

    def _truth(self, term: Term) -> Node:
        operation, operands = term.operation, term.operands
        if operation == "truth":
            return self.manager.mk_true() if term.constant else self.manager.mk_false()
        if operation in ("not", "all"):
            return self._op(
                Kind.NOT if operation == "not" else Kind.AND, *map(self.truth, operands)
            )
        if operation in _FLOAT_TESTS:
            of = _native(*operands)
            return self._op(_FLOAT_TESTS[operation], *(self.real(each, of) for each in operands))
        width, is_signed = _layout(*operands)
        kind = Kind.EQUAL if operation == "equal" else Kind.BV_SLT if is_signed else Kind.BV_ULT
        return self._op(kind, *(self.low(each, width) for each in operands))

    # Integers

    def _number(self, value: int, width: int) -> Node:
        sort = self.manager.mk_bv_sort(width)
        return self.manager.mk_bv_value(sort, f"{value % (1 << width):x}", 16)

    def _resized(self, node: Node, width: int, is_signed: bool = False) -> Node:
        if (missing := width - node.sort().bv_size()) <= 0:
            return self._op(Kind.BV_EXTRACT, node, indices=[width - 1, 0])
        kind = Kind.BV_SIGN_EXTEND if is_signed else Kind.BV_ZERO_EXTEND
        return self._op(kind, node, indices=[missing])

    def _low(self, term: Term, width: int) -> Node:
        """An integer's low bits. A sum that wraps at 32 bits is thus never computed at 33."""
        operation, operands = term.operation, term.operands
        needed, is_signed = _layout(term)
        if operation == "integer":
            return self._number(term.constant, width)
        if width <= needed and operation in _RING:
            return self._op(_RING[operation], *(self.low(each, width) for each in operands))
        if width <= needed and operation == "wrap":
            return self.low(operands[1], width)
        if width <= needed and operation == "choice":
            arms = (self.low(each, width) for each in operands[1:])
            return self._op(Kind.ITE, self.truth(operands[0]), *arms)
        if width <= needed and operation == "shl":
            enough = max(width, _layout(operands[1])[0])
            shifted = self._op(Kind.BV_SHL, *(self.low(each, enough) for each in operands))
            return self._resized(shifted, width)
        if operation == "div" and is_signed and width <= (enough := _layout(*operands)[0]) < needed:
            # Only the quotient of the lowest number and -1 needs one more bit.
            divided = self._op(Kind.BV_SDIV, *(self.low(each, enough) for each in operands))
            return self._resized(divided, width)
        whole = self._whole(term, needed) if width == needed else self.low(term, needed)
        return self._resized(whole, width, is_signed)

    def _whole(self, term: Term, width: int) -> Node:
        """For the operations whose low bits depend on the operands' high ones."""
        operation, operands = term.operation, term.operands
        if operation == "variable":
            return self._variable(term.room, width)
        if operation == "bits":
            return self.bits(operands[1], operands[0])
        if operation == "truncated":
            value, mode = self.real(operands[0], _native(*operands)), self._mode(RoundingMode.RTZ)
            return self._op(Kind.FP_TO_SBV, mode, value, indices=[WIDEST + 1])
        enough, is_signed = _layout(term, *operands)
        nodes = [self.low(each, enough) for each in operands]
        if operation == "abs":
            is_negative = self._op(Kind.BV_SLT, *nodes, self._number(0, enough))
            node = self._op(Kind.ITE, is_negative, self._op(Kind.BV_NEG, *nodes), *nodes)
        elif operation == "shr":
            node = self._op(Kind.BV_ASHR if is_signed else Kind.BV_SHR, *nodes)
        else:
            unsigned = {"div": Kind.BV_UDIV, "mod": Kind.BV_UREM}[operation]
            node = self._op(Kind.BV_SDIV if is_signed else unsigned, *nodes)
        return self._resized(node, width)

    def _variable(self, span: Span, width: int) -> Node:
        low, high = span
        node = self.manager.mk_const(self.manager.mk_bv_sort(width))
        above_low = self._op(Kind.BV_SUB, node, self._number(low, width))
        self.definitions.append(self._op(Kind.BV_ULE, above_low, self._number(high - low, width)))
        return node

    # Floats

    def _mode(self, mode: Any) -> Node:
        return self.manager.mk_rm_value(mode)

    def _sort(self, of: Float) -> Any:
        return self.manager.mk_fp_sort(of.width - of.precision, of.precision)

    def _from_bits(self, bits: Node, of: Float) -> Node:
        if of == _BFLOAT:
            bits, of = self._op(Kind.BV_CONCAT, bits, self._number(0, 16)), _SINGLE
        indices = [of.width - of.precision, of.precision]
        return self._op(Kind.FP_TO_FP_FROM_BV, bits, indices=indices)

    def _some_bits(self, value: Node, of: Float) -> Node:
        """A NaN may have any sign and payload."""
        bits = self.manager.mk_const(self.manager.mk_bv_sort(of.width))
        self.definitions.append(self._op(Kind.EQUAL, self._from_bits(bits, of), value))
        return bits

    def _bits(self, term: Term, of: Float) -> Node:
        """Only arithmetic makes a new NaN. The other operations keep its payload."""
        operation, operands, sign = term.operation, term.operands, 1 << of.width - 1
        if operation == "float":
            return self._number(of.to_bits(term.constant), of.width)
        if operation == "from bits" and operands[0] == of:
            return self.low(operands[1], of.width)
        if operation in ("fneg", "fabs"):
            kind, mask = (Kind.BV_XOR, sign) if operation == "fneg" else (Kind.BV_AND, ~sign)
            return self._op(kind, self.bits(operands[0], of), self._number(mask, of.width))
        if operation == "choice":
            arms = (self.bits(each, of) for each in operands[1:])
            return self._op(Kind.ITE, self.truth(operands[0]), *arms)
        return self._some_bits(self.real(term, _SINGLE if of == _BFLOAT else of), of)

    def _real(self, term: Term, of: Float) -> Node:
        """A float, in a type that holds it."""
        operation, operands = term.operation, term.operands
        if operation == "float":
            return self._from_bits(self.bits(term, of), of)
        if operation == "choice":
            arms = (self.real(each, of) for each in operands[1:])
            return self._op(Kind.ITE, self.truth(operands[0]), *arms)
        if operation in ("fneg", "fabs"):
            kind = Kind.FP_NEG if operation == "fneg" else Kind.FP_ABS
            return self._op(kind, self.real(operands[0], of))
        if operation in _TO_WHOLE:
            mode = self._mode(_TO_WHOLE[operation])
            return self._op(Kind.FP_RTI, mode, self.real(operands[0], of))
        own, operands = operands[0], operands[1:]
        if of != (native := _SINGLE if own == _BFLOAT else own):
            return self._rounded("round", of, RoundingMode.RNE, [term])
        if operation == "from bits":
            return self._from_bits(self.low(operands[0], own.width), own)
        if operation == "unknown":
            name, *arguments = operands
            function = self._function(name, native, len(arguments))
            return self._op(Kind.APPLY, function, *(self.real(each, of) for each in arguments))
        if own == _BFLOAT:
            return self._to_bfloat(operation, operands)
        return self._rounded(operation, of, RoundingMode.RNE, operands)

    def _rounded(self, operation: str, of: Float, mode: Any, operands: Sequence[Term]) -> Node:
        if operation in _ARITHMETIC:
            first, *rest = (self.real(each, of) for each in operands)
            in_order = [*rest, first] if operation == "fma" else [first, *rest]
            return self._op(_ARITHMETIC[operation], self._mode(mode), *in_order)
        (value,), indices = operands, [of.width - of.precision, of.precision]
        if value.is_float:
            kind, node = Kind.FP_TO_FP_FROM_FP, self.real(value, _native(value))
        else:
            kind, node = Kind.FP_TO_FP_FROM_SBV, self.low(value, 1 + signed_width(value.room))
        return self._op(kind, self._mode(mode), node, indices=indices)

    def _to_bfloat(self, operation: str, operands: Sequence[Term]) -> Node:
        """Of the two nearest f32 the odd one is no tie, so it rounds as the exact result does."""
        modes = RoundingMode.RTN, RoundingMode.RTP
        down, up = (self._rounded(operation, _SINGLE, each, operands) for each in modes)
        below, above = self._some_bits(down, _SINGLE), self._some_bits(up, _SINGLE)
        is_odd = self._op(Kind.EQUAL, self._resized(below, 1), self._number(1, 1))
        bits = self._op(Kind.ITE, is_odd, below, above)
        last_kept = self._resized(self._op(Kind.BV_EXTRACT, bits, indices=[16, 16]), 32)
        nearest = self._op(Kind.BV_ADD, bits, last_kept, self._number(0x7FFF, 32))
        upper = self._from_bits(self._op(Kind.BV_EXTRACT, nearest, indices=[31, 16]), _BFLOAT)
        return self._op(Kind.ITE, self._op(Kind.FP_IS_NAN, up), up, upper)

    def _new_function(self, name: object, of: Float, count: int) -> Node:
        """All that is known of it is that equal arguments give equal results."""
        sort = self._sort(of)
        return self.manager.mk_const(
            self.manager.mk_fun_sort([sort] * count, sort) if count else sort
        )
