"""Sets up a lit suite of `.mlir` files."""

import os
import platform
import shlex
import sys
import sysconfig
from pathlib import Path
from typing import Any

from passloom.pipeline.toolchain import PROGRAM_DIRECTORIES, runner_libraries
from passloom_plugin.loom import IRDL_FILE

# In the place of a pipeline that only a build of MLIR with its test passes has.
_TO_LLVM = (
    *("convert-vector-to-scf", "convert-linalg-to-loops", "lower-affine", "convert-scf-to-cf"),
    *("canonicalize", "cse", "convert-vector-to-llvm", "convert-math-to-llvm"),
    *("expand-strided-metadata", "lower-affine", "finalize-memref-to-llvm", "convert-func-to-llvm"),
    *("convert-arith-to-llvm", "convert-cf-to-llvm", "convert-index-to-llvm", "convert-ub-to-llvm"),
    "reconcile-unrealized-casts",
)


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
    _imitate_upstream(config)


def _imitate_upstream(config: Any) -> None:
    """What the tests in MLIR's own tree expect of their configuration."""
    directory = runner_libraries()[0].parent
    paths = {path.stem.removeprefix("lib"): path for path in directory.glob("libmlir_*.so")}
    paths |= {f"native_{name}": path for name, path in paths.items()}
    paths |= dict.fromkeys(["mlir_lib_dir", "mlir_runner_utils_dir"], directory)
    paths["PYTHON"] = Path(sys.executable)
    config.substitutions += [
        *((rf"%{name}\b", shlex.quote(str(path))) for name, path in paths.items()),
        (r"%shlibext\b", ".so"),
        (r"(?<![\w/%-])mlir-cpu-runner\b", "mlir-runner"),
        (r"(?<!\S)--?test-lower-to-llvm(?![\w=-])", " ".join(f"--{each}" for each in _TO_LLVM)),
    ]
    features = ["asserts", "default_triple", "host-supports-jit", "native", "shell", "system-linux"]
    config.available_features.update([*features, f"target={platform.machine()}-unknown-linux-gnu"])
