"""What a pass author imports. See docs/writing-a-pass.md."""

from typing import TYPE_CHECKING

from passloom_plugin.core.lazy import lazy_exports

if TYPE_CHECKING:
    from passloom_plugin.core.conversion import convert_types, inline_converted, move_converted
    from passloom_plugin.core.dataflow import solve_backward, solve_forward
    from passloom_plugin.core.diagnostics import PassError, remark
    from passloom_plugin.core.dominance import Dominance
    from passloom_plugin.core.effects import Effects, effects_of, is_pure, is_speculatable
    from passloom_plugin.core.errors import Diagnostic, PassloomError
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
    from passloom_plugin.core.traversal import (
        captured_values,
        clone,
        clone_block,
        is_defined_outside,
        ops_in,
    )
    from passloom_plugin.core.type_map import flatten
    from passloom_plugin.formats.levels import COORDINATES, POSITIONS, LevelFormat, Packed
else:
    # An exported kernel uses the storage layout where MLIR is not installed.
    __getattr__ = lazy_exports(
        __name__,
        {
            "passloom_plugin.core.conversion": "convert_types inline_converted move_converted",
            "passloom_plugin.core.type_map": "flatten",
            "passloom_plugin.core.dataflow": "solve_backward solve_forward",
            "passloom_plugin.core.diagnostics": "PassError remark",
            "passloom_plugin.core.dominance": "Dominance",
            "passloom_plugin.core.effects": "Effects effects_of is_pure is_speculatable",
            "passloom_plugin.core.errors": "Diagnostic PassloomError",
            "passloom_plugin.formats.levels": "COORDINATES POSITIONS LevelFormat Packed",
            "passloom_plugin.core.options": "option",
            "passloom_plugin.core.passes": "Pass PassGroup",
            "passloom_plugin.core.patterns": "ERASE MODIFIED Rewrite apply_greedily "
            "apply_once pattern",
            "passloom_plugin.core.traversal": "captured_values clone clone_block "
            "is_defined_outside ops_in",
        },
    )

__all__ = [
    "COORDINATES",
    "ERASE",
    "MODIFIED",
    "POSITIONS",
    "Diagnostic",
    "Dominance",
    "Effects",
    "LevelFormat",
    "Packed",
    "Pass",
    "PassError",
    "PassGroup",
    "PassloomError",
    "Rewrite",
    "apply_greedily",
    "apply_once",
    "captured_values",
    "clone",
    "clone_block",
    "convert_types",
    "effects_of",
    "flatten",
    "inline_converted",
    "is_defined_outside",
    "is_pure",
    "is_speculatable",
    "move_converted",
    "ops_in",
    "option",
    "pattern",
    "remark",
    "solve_backward",
    "solve_forward",
]
