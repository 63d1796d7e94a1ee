"""Sets up a lit suite of `.mlir` files."""

import os
import shlex
import sysconfig
from typing import Any

from passloom.pipeline.toolchain import PROGRAM_DIRECTORIES, runner_libraries
from passloom_plugin.loom import IRDL_FILE


def configure_lit(config: Any) -> None:
    """Call it in `lit.cfg.py`. It puts passloom's commands, MLIR's and FileCheck on the path."""
    import lit.formats

    config.name = "passloom"
    config.test_format = lit.formats.ShTest()
    config.suffixes = [".mlir"]
    config.excludes = ["Inputs", "Output"]
    programs = [sysconfig.get_path("scripts"), *map(str, PROGRAM_DIRECTORIES)]
    config.environment["PATH"] = os.pathsep.join([*programs, os.environ.get("PATH", os.defpath)])
    if "PYTHONPATH" in os.environ:  # Or a checkout would test the installed package.
        paths = os.environ["PYTHONPATH"].split(os.pathsep)
        config.environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
    libraries = shlex.quote(",".join(map(str, runner_libraries())))
    config.substitutions += [
        ("%execute", f"mlir-runner -e main --entry-point-result=void --shared-libs={libraries}"),
        # The CHECK lines must be the whole output.
        ("%check-output", "FileCheck %s --match-full-lines --implicit-check-not='{{.}}'"),
        ("%irdl", str(IRDL_FILE)),
    ]
