"""`gpu.printf`, as a call to the C library's."""

import re

from mlir import ir

from passloom_plugin.core import llvm
from passloom_plugin.core.building import Value, emit, integer
from passloom_plugin.core.casts import cast
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.patterns import ERASE, Rewrite, pattern
from passloom_plugin.core.traversal import ancestors, body_of, fresh_symbol

_PRINTF = "printf"
_SIGNATURE = "!llvm.func<i32 (ptr, ...)>"
_CONVERSION = re.compile(r"%[-+ #0-9.hlz]*(.?)")


@pattern("gpu.printf")
def call_printf(op: ir.OpView) -> Rewrite:
    text = ir.StringAttr(op.attributes["format"]).value
    letters = [letter for letter in _CONVERSION.findall(text) if letter != "%"]
    if len(letters) != len(op.operands) or not all(map(_prints, letters, op.operands)):
        raise PassError(op, "the format of 'gpu.printf' must match its integers and floats")
    module = next(each for each in ancestors(op) if each.name == "builtin.module")
    signature = ir.TypeAttr.get(ir.Type.parse(_SIGNATURE))
    with ir.InsertionPoint.at_block_begin(body_of(module)):
        if _PRINTF not in ir.SymbolTable(module):
            llvm.declare(_PRINTF, []).attributes["function_type"] = signature
        name, string = fresh_symbol(module, "loom_format"), text.encode() + b"\0"
        characters = llvm.array_type(len(string), integer(8))
        llvm.define_constant(name, characters, ir.StringAttr.get(string))
    arguments = [llvm.address_of(name), *map(_promoted, op.operands)]
    (count,) = llvm.call(_PRINTF, arguments, [integer(32)])
    count.owner.attributes["var_callee_type"] = signature
    return ERASE


def _prints(letter: str, value: Value) -> bool:
    if isinstance(value.type, ir.FloatType):
        return letter in tuple("aAeEfFgG")
    return letter in tuple("cdiouxX") and isinstance(value.type, ir.IntegerType | ir.IndexType)


def _promoted(value: Value) -> Value:
    """As C passes a variadic argument."""
    of = value.type
    if isinstance(of, ir.FloatType):
        return value if of.width >= 64 else emit("arith.extf", value, to=ir.F64Type.get())
    if not isinstance(of, ir.IntegerType):
        return emit("arith.index_cast", value, to=integer(64))
    (bits,) = cast([value], [integer(of.width)])
    extension = "arith.extui" if of.is_unsigned or of.width == 1 else "arith.extsi"
    return bits if of.width >= 32 else emit(extension, bits, to=integer(32))
