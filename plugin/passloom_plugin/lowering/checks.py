"""Clear errors for what upstream's passes would leave behind in silence."""

from mlir import ir

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects.loom import is_on_handles


def needs_library(op: ir.Operation) -> bool:
    return is_on_handles(op) or (op.name.startswith("gpu.") and op.name != "gpu.yield")


class CheckNoHandles(Pass, name="loom-check-no-handles"):
    """Fail on ops that only a sparse library can run."""

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root):
            if needs_library(op):
                message = "the module uses the gpu or loom dialect: name a library to run it"
                raise PassError(op, f"'{op.name}' has no lowering to LLVM; {message}")


class CheckLowered(Pass, name="loom-check-lowered"):
    """Fail if any op is not in the LLVM dialect, but for GPU kernels and their launches."""

    def run(self, root: ir.Operation) -> None:
        require_lowered(root, "to LLVM", "builtin.module", "gpu.module", "gpu.launch_func", "nvvm.")


def require_lowered(root: ir.Operation, where: str, *allowed: str) -> None:
    """Fails at an op that is not LLVM's, and whose name begins with none of `allowed`."""
    if left := [op for op in ops_in(root) if not op.name.startswith(("llvm.", *allowed))]:
        # A cast is a symptom; the op that it feeds is the cause.
        culprit = min(left, key=lambda op: op.name.startswith(("builtin.", "ub.")))
        raise PassError(culprit, f"'{culprit.name}' has no lowering {where}")
