"""Errors that are also of the class that NumPy raises, as other libraries catch those."""

import re
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from passloom_plugin.core.errors import PassloomError, Position


class ShapeError(PassloomError, ValueError):
    pass


class UnsupportedError(PassloomError, TypeError):
    pass


class OutOfRangeError(PassloomError, IndexError):
    pass


class TooLargeError(PassloomError, OverflowError):
    pass


class ZeroDivisorError(PassloomError, ZeroDivisionError):
    pass


# What a kernel's guards say. A guard carries only a message, so its class is listed here.
OUT_OF_RANGE = "index {} is out of range for a size of {}"
SINGULAR = "the matrix is singular: the pivot in row {} is zero"
NEGATIVE_COUNT = "top_k needs a count of 0 or more, not {}"
NEGATIVE_POWER = "integers cannot be raised to negative powers"
NEGATIVE_SHIFT = "negative shift count"
ZERO_DIVISOR = "integer division or modulo by zero"
NO_INT64 = "this result of Python integers is a fraction or needs over 64 bits: use a float"
OUT_OF_BOUNDS = "Python integer {} out of bounds for "
_CLASSES: dict[str, type[PassloomError]] = {
    OUT_OF_RANGE: OutOfRangeError,
    ZERO_DIVISOR: ZeroDivisorError,
    **dict.fromkeys((SINGULAR, NEGATIVE_COUNT, NEGATIVE_POWER, NEGATIVE_SHIFT), ShapeError),
    **dict.fromkeys((NO_INT64, OUT_OF_BOUNDS), TooLargeError),
}


def as_numpy_would(error: Exception) -> Exception:
    """A guard's failure in its class, and without a place in a source that nobody wrote."""
    for template, kind in _CLASSES.items():
        if re.search(template.replace("{}", r"-?\d+"), str(error)):
            return kind(re.sub(r"^<\S*>:1:1: ", "", str(error)))
    return error


def users_line(frames: Iterable[tuple[FrameType, int]] | None = None) -> Position | None:
    """The innermost in the function that is being traced. An operator's kernel serves all lines."""
    for frame, line in traceback.walk_stack(sys._getframe()) if frames is None else frames:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("passloom", "numpy"):
            return Position(frame.f_code.co_filename, line, 1)
        if frame.f_code.co_qualname == "Staged._trace":
            break
    return None
