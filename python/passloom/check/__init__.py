"""Tells whether passes change what a program means. See docs/checker.md."""

from typing import TYPE_CHECKING

from passloom_plugin.core.lazy import lazy_exports

if TYPE_CHECKING:
    from passloom.check.checker import Checker
    from passloom.check.defaults import Bounds
    from passloom.check.values import SparseValue
    from passloom.check.verdict import Kind, Verdict
else:
    # So the interpreter can be imported without the passes.
    __getattr__ = lazy_exports(
        __name__,
        {
            "passloom.check.checker": "Checker",
            "passloom.check.defaults": "Bounds",
            "passloom.check.values": "SparseValue",
            "passloom.check.verdict": "Kind Verdict",
        },
    )

__all__ = ["Bounds", "Checker", "Kind", "SparseValue", "Verdict"]
