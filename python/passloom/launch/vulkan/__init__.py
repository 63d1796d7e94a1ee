"""The target `vulkan`. The driver runs in a child process: its LLVM may clash with MLIR's.

The child imports this package too, so MLIR comes in only with `build`.
"""

from typing import TYPE_CHECKING

from passloom_plugin.core.lazy import lazy_exports

if TYPE_CHECKING:
    from passloom.launch.vulkan.building import build
else:
    __getattr__ = lazy_exports(__name__, {"passloom.launch.vulkan.building": "build"})

__all__ = ["build"]
