"""Notes that lead from an exception to the lines that a user has written."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from passloom_plugin.core.errors import Diagnostic, Position

_OURS = ("passloom", "passloom_plugin")
_MOST_FRAMES = 20


class _Frame(NamedTuple):
    package: str
    function: str
    position: Position


def users_frames(error: BaseException) -> list[Diagnostic]:
    """A note for each, innermost first."""
    frames = [frame for frame in _frames(error) if _is_users(frame.package)]
    # The outermost is the pass or the rule. Any other installed package is a library that it calls.
    return _notes(
        [each for each in frames if each.package == frames[-1].package or not _is_installed(each)]
    )


def our_frames(error: BaseException) -> list[Diagnostic]:
    """For a bug in passloom itself."""
    return _notes([frame for frame in _frames(error) if frame.package in _OURS])


def users_definition(function: Callable[..., Any] | None) -> list[Diagnostic]:
    """A note at the first line of `function`, if it is a user's."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return []
    if not _is_users(str(function.__module__).partition(".")[0]):
        return []
    code = function.__code__
    position = Position(code.co_filename, code.co_firstlineno, 1)
    return [Diagnostic("note", f"{code.co_name} is defined here", position)]


def _frames(error: BaseException) -> list[_Frame]:
    """Innermost first. A line that recurs comes once."""
    found = []
    running = traceback.walk_tb(error.__traceback__)
    for (frame, _), summary in zip(running, _summaries(error), strict=True):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        position = Position(summary.filename, summary.lineno or 0, (summary.colno or 0) + 1)
        found.append(_Frame(package, summary.name, position))
    return list(dict.fromkeys(reversed(found)))


def _summaries(error: BaseException) -> traceback.StackSummary:
    return traceback.extract_tb(error.__traceback__, limit=sys.maxsize)  # Not sys.tracebacklimit.


def _notes(frames: list[_Frame]) -> list[Diagnostic]:
    notes = []
    for _, function, position in frames[:_MOST_FRAMES]:
        code = linecache.getline(position.file, position.line).strip()
        notes.append(Diagnostic("note", f"in {function}: {code}".removesuffix(": "), position))
    return notes


def _is_users(package: str) -> bool:
    return package not in (*_OURS, "mlir") and package not in sys.stdlib_module_names


def _is_installed(frame: _Frame) -> bool:
    return any(folder in frame.position.file for folder in ("/site-packages/", "/dist-packages/"))
