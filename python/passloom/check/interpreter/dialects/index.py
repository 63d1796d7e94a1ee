"""The index dialect, whose ops are those of arith on 64 bits."""

from typing import Any

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.arith import apply, cmpi, extui
from passloom.check.interpreter.elementwise import elementwise
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.scalars import INDEX

_TWINS = {
    f"index.{name}": f"arith.{name}i"
    for name in (
        *("add", "sub", "mul", "divs", "divu", "ceildivs", "ceildivu", "floordivs", "rems"),
        *("remu", "maxs", "maxu", "mins", "minu", "shl", "shrs", "shru", "and", "or", "xor"),
    )
}
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


@rule("index.constant", "index.bool.constant")
def constant(frame: Frame, op: Op) -> Any:
    return op.type.fit(op.attributes["value"])


@elementwise(*_TWINS)
def arithmetic(op: Op, left: int, right: int) -> Any:
    return apply(_TWINS[op.name], op, INDEX, left, right)


@elementwise("index.cmp")
def cmp(op: Op, left: int, right: int) -> int:
    predicate = _PREDICATES.index(op.keyword("pred"))
    return cmpi(op.as_scalar("arith.cmpi", INDEX, predicate=predicate), left, right)


elementwise("index.casts")(lambda op, value: op.type.fit(value))
elementwise("index.castu")(extui)
rule("index.sizeof")(lambda frame, op: INDEX.width)
