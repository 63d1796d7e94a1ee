"""Write, run and check MLIR passes in Python, and compile sparse kernels with them."""

from typing import TYPE_CHECKING

# `runtime` registers the pool with threadpoolctl, as a limit may precede the first kernel.
from passloom import runtime  # noqa: F401
from passloom.interrupts import holding_interrupts
from passloom_plugin.core.lazy import lazy_exports

if TYPE_CHECKING:
    from passloom.array.einsum import einsum
    from passloom.compiler.compiler import compile
    from passloom.files import load
    from passloom.pipeline.pipeline import Pipeline
    from passloom.pipeline.source import CompileError
    from passloom.runtime.bundle import load_kernel
    from passloom.runtime.kernel import Kernel
    from passloom.storage.residence import tensor
    from passloom.storage.tensors import Tensor
    from passloom_plugin.core.errors import PassloomError
    from passloom_plugin.core.registry import load_plugin
else:
    # So passloom-opt starts without SciPy, and an exported kernel loads without MLIR.
    _import_name = lazy_exports(
        __name__,
        {
            "passloom.array.einsum": "einsum",
            "passloom.pipeline.pipeline": "Pipeline",
            "passloom.pipeline.source": "CompileError",
            "passloom.runtime.bundle": "load_kernel",
            "passloom.compiler.compiler": "compile",
            "passloom.files": "load",
            "passloom.runtime.kernel": "Kernel",
            "passloom.storage.residence": "tensor",
            "passloom.storage.tensors": "Tensor",
            "passloom_plugin.core.errors": "PassloomError",
            "passloom_plugin.core.registry": "load_plugin",
        },
    )
    __getattr__ = holding_interrupts()(_import_name)

__all__ = [
    "CompileError",
    "Kernel",
    "PassloomError",
    "Pipeline",
    "Tensor",
    "compile",
    "einsum",
    "load",
    "load_kernel",
    "load_plugin",
    "tensor",
]
