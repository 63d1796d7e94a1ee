"""Arguments as text, for reports, for `--args`, and for the `// ARGS:` lines of a test.

    @f(3, [[1.5, 0.0], [nan, -inf]], sparse([4, 6], {(0, 1): 2, (3, 5): 0}), zeros([0, 3]))
    @g(at(2, [7]), at(0, [5, 6, 7, 8]))

The text gives shapes and numbers. Their types come from the function's signature.
"""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from passloom.check.values import Placed, SparseValue, Value
from passloom.runtime.signature import DataType, Signature
from passloom_plugin.core.errors import PassloomError

_DIRECTIVE = re.compile(r"^\s*//\s*ARGS:(.*)$")
_NAMES = {"nan": math.nan, "inf": math.inf, "true": True, "false": False}


def args_line(function: str, arguments: Iterable[Value]) -> str:
    """The comment that makes a file's check use these arguments."""
    return f"// ARGS: @{function}({', '.join(map(spell, arguments))})"


def spell(value: Value) -> str:
    if isinstance(value, SparseValue):
        pairs = zip(value.coordinates.tolist(), value.values, strict=True)
        entries = (f"{at[0] if len(at) == 1 else tuple(at)}: {spell(each)}" for at, each in pairs)
        return f"sparse({list(value.shape)}, {{{', '.join(entries)}}})"
    if isinstance(value, Placed):
        return f"at({value.start}, {spell(np.asarray(value))})"
    if value.ndim == 0:
        return _spell_number(np.asarray(value)[()])
    if value.size == 0 or (value.size > 8 and not any(value.tobytes())):
        return f"zeros({list(value.shape)})"
    return f"[{', '.join(map(spell, np.asarray(value)))}]"


def _spell_number(number: Any) -> str:
    if isinstance(number, np.complexfloating):
        return f"complex({number.real!s}, {number.imag!s})"
    return str(number).lower()


def calls_in(lines: Iterable[str]) -> list[tuple[str, list[Any]]]:
    """The calls of the `// ARGS:` lines."""
    return [read_call(match[1]) for match in map(_DIRECTIVE.match, lines) if match]


def read_call(text: str) -> tuple[str, list[Any]]:
    """The function's name, and its arguments as `as_arguments` takes them."""
    match = re.fullmatch(r"\s*@?([^\s(]+)\s*\((.*)\)\s*", text, re.DOTALL)
    try:
        if match is None:
            raise ValueError("expected a call, such as @f(1, [2.0, 3.0])")
        return match[1], list(_read(ast.parse(f"[{match[2]}]", mode="eval").body))
    except (SyntaxError, TypeError, ValueError, OverflowError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise PassloomError(f"cannot read the arguments '{text.strip():.200}': {reason}") from None


def _read(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(int() | float() | complex() as number):
            return number
        case ast.Name(name) if name in _NAMES:
            return _NAMES[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_read(operand)
        case ast.List(items) | ast.Tuple(items):
            return list(map(_read, items))
        case ast.Call(ast.Name("complex"), [real, imaginary], []):
            return complex(_read(real), _read(imaginary))
        case ast.Call(ast.Name("zeros"), [shape], []):
            return np.zeros(_read(shape), np.int8)
        case ast.Call(ast.Name("at"), [ast.Constant(int() as start), elements], []):
            return Placed(start, np.array(_read(elements), object))
        case ast.Call(ast.Name("sparse"), [shape, ast.Dict(keys, values)], []):
            sizes = tuple(_read(shape))
            at = np.array(list(map(_read, keys)), np.int64).reshape(len(keys), len(sizes))
            return SparseValue(sizes, at, np.array(list(map(_read, values)), object))
    found = "**" if node is None else ast.unparse(node)
    raise ValueError(
        f"'{found}' is no number, list, at(...), zeros([...]) or sparse([...], {{...}})"
    )


def as_arguments(given: Sequence[Any], signature: Signature) -> tuple[Value, ...]:
    """Numbers, lists, arrays, SciPy arrays or `SparseValue`s, in the types of the parameters."""
    signature.check_count(len(given))
    arguments = []
    for parameter, argument in zip(signature.parameters, given, strict=True):
        try:
            arguments.append(_as_value(argument, parameter.type))
        except (PassloomError, TypeError, ValueError, OverflowError) as error:
            raise PassloomError(f"{parameter} of @{signature.name}: {error}") from None
    return tuple(arguments)


def _as_value(given: Any, declared: DataType) -> Value:
    if isinstance(given, Placed):
        if not declared.is_buffer:
            raise PassloomError(f"only a memref can share memory, not {declared}")
        return Placed(given.start, np.asarray(_as_value(np.asarray(given), declared)))
    if hasattr(given, "tocoo"):
        entries = given.tocoo()
        given = SparseValue(given.shape, np.stack(entries.coords, 1).astype(np.int64), entries.data)
    if isinstance(given, SparseValue):
        declared.check_shape(given.shape)
        typed = SparseValue(given.shape, given.coordinates, _typed(given.values, declared))
        return typed if declared.encoding else typed.toarray()
    array = _typed(given.toarray() if hasattr(given, "toarray") else given, declared)
    declared.check_shape(array.shape)
    if declared.encoding:
        return SparseValue.from_dense(array)
    value: Value = array if declared.shape is not None else array[()]
    return value


def _typed(numbers: Any, declared: DataType) -> Any:
    """Floats round to the declared type. Anything else must fit it exactly."""
    if isinstance(numbers, np.ndarray | np.generic) and numbers.dtype == declared.dtype:
        return np.asarray(numbers)
    exact = np.array(np.asarray(numbers, object).tolist(), object)
    with np.errstate(over="ignore"):
        typed = exact.reshape(np.shape(numbers)).astype(declared.dtype)
    if declared.dtype.kind in "biu" and typed.tolist() != exact.tolist():
        raise PassloomError(f"{declared} cannot hold these numbers")
    return typed
