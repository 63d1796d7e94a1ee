"""Write, run and check MLIR passes in Python, and compile sparse kernels with them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from passloom.pipeline.pipeline import Pipeline
    from passloom.pipeline.source import CompileError
    from passloom.runtime.compiler import compile
    from passloom.runtime.files import load
    from passloom.runtime.kernel import Kernel
    from passloom.runtime.snapshot import tensor
    from passloom.runtime.tensors import Tensor
    from passloom_plugin.core.diagnostics import PassloomError
    from passloom_plugin.core.registry import load_plugin

__all__ = [
    "CompileError",
    "Kernel",
    "PassloomError",
    "Pipeline",
    "Tensor",
    "compile",
    "load",
    "load_plugin",
    "tensor",
]

# Imported on first use, so that passloom-opt starts without SciPy.
_HOMES = {
    "CompileError": "passloom.pipeline.source",
    "Kernel": "passloom.runtime.kernel",
    "PassloomError": "passloom_plugin.core.diagnostics",
    "Pipeline": "passloom.pipeline.pipeline",
    "Tensor": "passloom.runtime.tensors",
    "compile": "passloom.runtime.compiler",
    "load": "passloom.runtime.files",
    "load_plugin": "passloom_plugin.core.registry",
    "tensor": "passloom.runtime.snapshot",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'passloom' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
