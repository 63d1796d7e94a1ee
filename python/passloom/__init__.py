"""Write, run and check MLIR passes in Python, and compile sparse kernels with them."""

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
