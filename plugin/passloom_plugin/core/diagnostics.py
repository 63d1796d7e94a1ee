"""Errors and remarks, from Python passes and native ones, in one form.

The bindings can emit errors only, without notes, so Python passes report through this module and
`collect_diagnostics` merges their stream with MLIR's own.
"""

import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from mlir import ir

from passloom_plugin.core.errors import Diagnostic, Fault, PassloomError, Position
from passloom_plugin.core.tracebacks import users_definition, users_frames

INTERNAL = "an intermediate"
"""A front end's name for a value of its own, about whose format the user can do nothing."""


class PassError(PassloomError):
    """Raised in a pass or a pattern, it fails the pass with an error at an op or a location.

    With `at=None` the error is at the current location: in a pattern, that of the matched op.
    """

    _fault: Fault | None = None

    def __init__(
        self, at: ir.Operation | ir.OpView | ir.Location | None, message: str, *notes: Diagnostic
    ) -> None:
        location = at.location if isinstance(at, ir.Operation | ir.OpView) else at
        location = location or ir.Location.current
        position = None if location is None else position_of(location)
        self.diagnostic = Diagnostic("error", message, position, notes, self._fault)
        self.lines: list[Diagnostic] = []
        """Those of the notes that are in Python code."""
        super().__init__(str(self.diagnostic))

    def lead_to(self, lines: list[Diagnostic]) -> None:
        """Adds those that it lacks, as it leaves one call of a user's code after another."""
        new = [line for line in lines if line not in self.lines]
        self.lines += new
        self.diagnostic = replace(self.diagnostic, notes=(*self.diagnostic.notes, *new))
        self.args = (str(self.diagnostic),)


class PassBugError(PassError):
    """The pass's own code is at fault, not its input."""

    _fault = "bug"


class PassMemoryError(PassError):
    _fault = "memory"


def position_of(location: ir.Location) -> Position | None:
    """The first file position that `location` mentions."""
    if location.is_a_file():
        return Position(location.filename, location.start_line, location.start_col)
    if location.is_a_name():
        return position_of(location.child_loc)
    if location.is_a_callsite():
        return position_of(location.callee)
    if location.is_a_fused():
        return next(filter(None, map(position_of, location.locations)), None)
    return None


def name_in(location: ir.Location) -> str | None:
    """What the user calls the op or value at `location`, if a front end has said."""
    return location.name_str if location.is_a_name() else None


def blame(
    location: ir.Location | None,
    culprit: str,
    error: Exception,
    function: Callable[..., Any] | None = None,
) -> PassError:
    """An exception from the code of `culprit`, such as "pattern 'fold'", as a located error.

    Its notes are at the user's lines, or else at the definition of the `function` that was called.
    A `PassError` stays itself, and gets notes only if it reports a bug.
    """
    if isinstance(error, PassError):
        if error.diagnostic.fault:
            error.lead_to(users_frames(error))
            error.lead_to(error.lines or users_definition(function))
        return error
    kind = PassMemoryError if isinstance(error, MemoryError) else PassBugError
    failure = kind(location, f"{culprit} raised {type(error).__name__}: {error}".removesuffix(": "))
    failure.lead_to(users_frames(error) or users_definition(function))
    failure.__cause__ = error
    return failure


@contextmanager
def blaming(
    location: ir.Location | None, culprit: str, function: Callable[..., Any] | None = None
) -> Iterator[None]:
    """Raises what `blame` makes of an exception in the block."""
    try:
        yield
    except Exception as error:
        failure = blame(location, culprit, error, function)
        raise failure from failure.__cause__


def describe(thing: object) -> str:
    """What a user's code has returned, for a message. The text of an op could be a whole file."""
    if isinstance(thing, ir.Value):
        return f"<a value of type {thing.type}>"
    if isinstance(thing, ir.Operation | ir.OpView):
        return f"<'{thing.operation.name}' with {len(thing.results)} result(s)>"
    if isinstance(thing, ir.Type | ir.Attribute):
        return f"<the {'type' if isinstance(thing, ir.Type) else 'attribute'} {thing}>"
    if isinstance(thing, list | tuple | ir.OpResultList | ir.OpOperandList | ir.BlockArgumentList):
        return f"[{', '.join(map(describe, thing))}]"
    return textwrap.shorten(repr(thing), 100)


Handler = Callable[[Diagnostic], None]
_handler: ContextVar[Handler | None] = ContextVar("passloom_diagnostic_handler", default=None)


def remark(at: ir.Operation | ir.OpView, message: str) -> None:
    """Tells the user something about an op without failing the pass."""
    report(Diagnostic("remark", message, position_of(at.location)))


def report(diagnostic: Diagnostic) -> None:
    if handler := _handler.get():
        handler(diagnostic)
    elif diagnostic.severity == "error":
        # Under a plain PassManager, errors become the MLIRError that `run` raises.
        position = diagnostic.position
        location = ir.Location.file(*position) if position else ir.Location.unknown()
        location.emit_error("\n".join([diagnostic.message, *map(str, diagnostic.notes)]))
    else:
        print(diagnostic, file=sys.stderr)


@contextmanager
def collect_diagnostics(context: ir.Context, handler: Handler) -> Iterator[None]:
    """Sends every diagnostic of `context` and of Python passes to `handler`."""

    def forward(native: ir.Diagnostic) -> bool:
        handler(_from_native(native))
        return True

    # Without this flag the bindings swallow errors into the exception that they raise.
    previous, context.emit_error_diagnostics = context.emit_error_diagnostics, True
    token = _handler.set(handler)
    attached: Any = context.attach_diagnostic_handler(forward)
    try:
        yield
    finally:
        attached.detach()
        _handler.reset(token)
        context.emit_error_diagnostics = previous


def _from_native(native: ir.Diagnostic) -> Diagnostic:
    notes = tuple(_from_native(note) for note in native.notes)
    severity = native.severity.name.lower()
    return Diagnostic(severity, native.message, position_of(native.location), notes)
