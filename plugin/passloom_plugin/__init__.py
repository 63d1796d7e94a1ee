"""What a pass author imports. See docs/writing-a-pass.md."""

from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import Diagnostic, PassError, PassloomError, remark
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass, PassGroup
from passloom_plugin.core.patterns import (
    ERASE,
    MODIFIED,
    Rewrite,
    apply_greedily,
    apply_once,
    pattern,
)

__all__ = [
    "ERASE",
    "MODIFIED",
    "Diagnostic",
    "Pass",
    "PassError",
    "PassGroup",
    "PassloomError",
    "Rewrite",
    "apply_greedily",
    "apply_once",
    "convert_types",
    "is_pure",
    "option",
    "pattern",
    "remark",
]
