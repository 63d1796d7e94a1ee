"""Output, in the text that `mlir-runner` and its libraries write.

Two things differ, as no program decides them: a NaN has no sign, and a buffer's address is 0x0.
"""

import re
from collections.abc import Sequence
from typing import Any

from passloom.check.interpreter.arrays import Array
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.tensor import dense
from passloom.check.interpreter.errors import NotCoveredError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import defined
from passloom.check.interpreter.scalars import INDEX, Complex, Float, Integer
from passloom.check.interpreter.storage import VALUES, StoredTensor, index_type
from passloom.check.interpreter.types import Type, Vector

_PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


def spelled(of: Type, value: Any) -> str:
    defined(value)
    match of:
        case Integer() if of.width <= 64:
            return str(of.to_bits(value) if of.is_index else of.natural(value))
        case Float():
            return f"{value:g}"
        case Complex():
            return _listed(of.part, [value.real, value.imag])
        case Vector():
            return _listed(of.element, value.reshape(value.shape or [1]))
    raise NotCoveredError("the runner cannot print this type")


def _listed(element: Type, items: Sequence[Any] | Array) -> str:
    is_nested = getattr(items, "ndim", 1) > 1
    return f"( {', '.join((_listed if is_nested else spelled)(element, each) for each in items)} )"


@rule("vector.print")
def vector_print(frame: Frame, op: Op, *values: Any) -> None:
    if "stringLiteral" in op.attributes:
        text = op.attributes["stringLiteral"]
    else:
        text = spelled(op.operands[0].type, values[0]) if values else ""
        text += _PUNCTUATION[op.keyword("punctuation") or "newline"]
    frame.machine.printed.append(text)


@rule("sparse_tensor.print")
def sparse_tensor_print(frame: Frame, op: Op, tensor: StoredTensor) -> None:
    lines = [
        "---- Sparse Tensor ----",
        f"nse = {tensor.buffers[VALUES].shape[-1]}",
        f"dim = {_listed(INDEX, tensor.shape)}",
        f"lvl = {_listed(INDEX, tensor.sizes)}",
    ]
    for (kind, level), view in tensor.buffers.items():
        name = {"positions": f"pos[{level}]", "coordinates": f"crd[{level}]"}.get(kind, kind)
        element = tensor.element if kind == "values" else index_type(tensor.encoding, kind)
        frame.machine.spend_on(view.shape)
        lines.append(f"{name} : {_listed(element, view.read())}")
    frame.machine.printed.append("\n".join([*lines, "----\n"]))


_NUMBER_PRINTERS = {"printI64": Integer(64), "printU64": INDEX}
_MEMREF_PRINTER = re.compile(r"printMemref(F32|F64|I32|I64|Ind|C32|C64|I16|F16|BF16)")


def call_runner_function(frame: Frame, function: Op, arguments: Sequence[Any]) -> None:
    """The functions that a module may declare, and leave to the runner's libraries."""
    name, types = function.attributes["sym_name"], function.attributes["function_type"].inputs
    punctuation = name.removeprefix("print").lower()
    if name.startswith("print") and punctuation in _PUNCTUATION:
        text = _PUNCTUATION[punctuation]
    elif name in ("printI64", "printU64", "printF16", "printBF16", "printF32", "printF64"):
        text = spelled(_NUMBER_PRINTERS.get(name, types[0]), arguments[0])
    elif _MEMREF_PRINTER.fullmatch(name):
        shaped = defined(arguments[0])
        view = shaped if isinstance(shaped, View) else View.holding(dense(frame, shaped), "tensor")
        frame.machine.spend_on(view.shape)
        text = _memref_text(types[0].element, view)
    else:
        raise NotCoveredError(f"@{name} is defined outside the module")
    frame.machine.printed.append(text)


def _memref_text(element: Type, view: View) -> str:
    rank = len(view.shape)
    if 0 in view.shape:
        raise NotCoveredError("the runner reads past the end of an empty memref")

    def data(*point: int) -> str:
        depth = len(point)
        if depth == rank and isinstance(element, Complex):
            value = defined(view[point])
            return f"({value.real:g},{value.imag:g})"
        if depth == rank:
            return spelled(element, view[point])
        separator = ", " + "\n" * (depth + 1 < rank) + " " * (depth + 1)
        return f"[{separator.join(data(*point, index) for index in range(view.shape[depth]))}]"

    return (
        f"Unranked Memref base@ = 0x0 rank = {rank} offset = {view.offset} "
        f"sizes = {list(view.shape)} strides = {list(view.strides)} data = \n"
        f"{data() if rank else f'[{data()}]'}\n"
    )
