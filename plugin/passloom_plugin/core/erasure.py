"""Makes `op.erase()` raise, inside our passes, where MLIR would abort the process."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mlir import ir

from passloom_plugin.core.diagnostics import PassBugError, position_of
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.core.traversal import AnyOp, contains, ops_in, users, values_defined_by

_checking = ContextVar("passloom_checking_erasure", default=False)
running_pattern: ContextVar[str | None] = ContextVar("passloom_running_pattern", default=None)

erase_unchecked = ir.Operation.erase
"""The bindings' own method, for a driver that knows the op to be unused."""


def check_unused(op: AnyOp, culprit: str, *, results_replaced: bool = False) -> None:
    """Raises if an op outside `op` uses a value that erasing `op` would destroy."""
    doomed = [value for nested in ops_in(op) for value in values_defined_by(nested)]
    for value in doomed[len(op.results) if results_replaced else 0 :]:
        for user in users(value):
            if not contains(op, user):
                note = Diagnostic("note", f"used by '{user.name}'", position_of(user.location))
                message = f"{culprit} erases '{op.operation.name}', which still has uses"
                raise PassBugError(op, message, note)


@contextmanager
def checked_erasure() -> Iterator[None]:
    _wrap_erase()
    token = _checking.set(True)
    try:
        yield
    finally:
        _checking.reset(token)


@functools.cache
def _wrap_erase() -> None:
    """Wraps the bindings' methods. Outside `checked_erasure` they behave as before."""
    base: Any = ir.Operation.__base__
    native_detach = base.detach_from_parent

    def erase(op: AnyOp) -> None:
        if name := running_pattern.get():
            # The driver would not hear of it, and would visit the freed op.
            raise PassBugError(op, f"pattern '{name}' calls erase(): return ERASE instead")
        if _checking.get():
            check_unused(op, "the pass")
        erase_unchecked(op)

    def detach_from_parent(op: AnyOp) -> Any:
        if name := running_pattern.get():
            raise PassBugError(op, f"pattern '{name}' detaches an op: use move_before or ERASE")
        return native_detach(op)

    base.erase, base.detach_from_parent = erase, detach_from_parent
