"""Collects errors, so that one run reports them all."""

from passloom_plugin.core.diagnostics import PassError, position_of, report
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.core.traversal import AnyOp

Note = tuple[AnyOp | None, str]


class Findings:
    def __init__(self) -> None:
        self._errors: dict[str, PassError] = {}

    def add(self, op: AnyOp, message: str, *notes: Note) -> None:
        remarks = (Diagnostic("note", text, position_of(at.location)) for at, text in notes if at)
        error = PassError(op, message, *remarks)
        self._errors.setdefault(error.diagnostic.headline, error)

    def raise_any(self) -> None:
        if self._errors:
            *earlier, last = self._errors.values()
            for error in earlier:
                report(error.diagnostic)
            raise last
