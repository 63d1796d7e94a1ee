# ruff: noqa: F821 (lit defines `config`)
import os
import runpy
import sys
from pathlib import Path

from passloom.testing import configure_lit

configure_lit(config)

here = Path(__file__).parent
vulkan = runpy.run_path(str(here.parent / "support" / "vulkan.py"))

config.test_source_root = str(here)
config.test_exec_root = lit_config.params.get("scratch", str(here.parent.parent / "build" / "lit"))

if vulkan["why_unavailable"]() is None:
    config.available_features.add("vulkan")
    config.environment.update(vulkan["ENVIRONMENT"])
    config.environment["PATH"] += os.pathsep + str(vulkan["PROGRAMS"])

config.substitutions += [
    ("%validate-spirv", f"'{sys.executable}' '{here.parent / 'support' / 'spirv.py'}'"),
    ("%examples", str(here.parent.parent / "examples")),
]
