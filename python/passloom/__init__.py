"""Write, run and check MLIR passes in Python, and compile sparse kernels with them."""

from importlib import import_module
from typing import TYPE_CHECKING

# `runtime` registers the pool with threadpoolctl, as a limit may precede the first kernel.
from passloom import runtime  # noqa: F401
from passloom.interrupts import holding_interrupts
from passloom.operations import operations
from passloom_plugin.core.lazy import lazy_exports

if TYPE_CHECKING:
    from passloom.array.creation import tensor
    from passloom.array.einsum import einsum
    from passloom.array.jit import grad, jit, value_and_grad
    from passloom.array.loops import fori_loop, while_loop
    from passloom.array.routines import softmax, solve_triangular, top_k
    from passloom.compiler.compiler import compile
    from passloom.files import load
    from passloom.pipeline.pipeline import Pipeline
    from passloom.pipeline.source import CompileError
    from passloom.runtime.bundle import load_kernel
    from passloom.runtime.kernel import Kernel
    from passloom.storage.tensors import Tensor
    from passloom_plugin.core.errors import PassloomError
    from passloom_plugin.core.registry import load_plugin
else:
    # So passloom-opt starts without SciPy, and an exported kernel loads without MLIR.
    _import_name = lazy_exports(
        __name__,
        {
            "passloom.array.creation": "tensor",
            "passloom.array.einsum": "einsum",
            "passloom.array.jit": "grad jit value_and_grad",
            "passloom.array.loops": "fori_loop while_loop",
            "passloom.array.routines": "softmax solve_triangular top_k",
            "passloom.pipeline.pipeline": "Pipeline",
            "passloom.pipeline.source": "CompileError",
            "passloom.runtime.bundle": "load_kernel",
            "passloom.compiler.compiler": "compile",
            "passloom.files": "load",
            "passloom.runtime.kernel": "Kernel",
            "passloom.storage.tensors": "Tensor",
            "passloom_plugin.core.errors": "PassloomError",
            "passloom_plugin.core.registry": "load_plugin",
        },
    )
    __getattr__ = holding_interrupts()(_import_name)

operations.load = holding_interrupts()(
    lambda name: getattr(import_module("passloom.array.protocols"), name)
)

__all__ = [
    "CompileError",
    "Kernel",
    "PassloomError",
    "Pipeline",
    "Tensor",
    "compile",
    "einsum",
    "fori_loop",
    "grad",
    "jit",
    "load",
    "load_kernel",
    "load_plugin",
    "softmax",
    "solve_triangular",
    "tensor",
    "top_k",
    "value_and_grad",
    "while_loop",
]
