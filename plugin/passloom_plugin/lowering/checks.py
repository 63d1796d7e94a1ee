"""Clear errors for what upstream's passes would abort on, or leave behind in silence."""

from mlir import ir

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import function_type, is_used, ops_in, users
from passloom_plugin.dialects.requests import refuse_requests
from passloom_plugin.formats.inversion import misinverted_axes
from passloom_plugin.formats.types import encoding_of, is_sparse

_ALLOCATING = ("sparse_tensor.convert", "sparse_tensor.new", "tensor.empty")
_DENSE_ONLY = ("cf.br", "cf.cond_br", "cf.switch", "tensor.extract")
_RESIZING = {
    "tensor.concat": "use 'sparse_tensor.concatenate'",
    "tensor.extract_slice": "give the result a slice encoding",
    "tensor.insert_slice": "convert it to a dense one",
    "tensor.pad": "concatenate it with an empty one",
}


class CheckCodegen(Pass, name="loom-check-codegen"):
    """Fail on the uses of sparse tensors that upstream's sparse codegen cannot lower."""

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root, "func.func"):
            if op != root and op.parent != root and _passes_tensors(op):
                raise PassError(op, "a function on tensors cannot be in a nested module")
        for op in ops_in(root, *_ALLOCATING):
            encoding = encoding_of(op.result.type)
            if encoding and encoding.batch_rank and is_used(op.result):
                raise PassError(
                    op, "cannot build a tensor with a batch level: use 'sparse_tensor.assemble'"
                )
            is_structured = encoding and any(level.stored_per_block for level in encoding.levels)
            if is_structured and any(
                is_sparse(each.type) and each.type != op.result.type for each in op.operands
            ):
                raise PassError(op, "cannot build an n:m level from a sparse tensor")
        for op in ops_in(root, *_DENSE_ONLY):
            if any(is_sparse(operand.type) for operand in op.operands):
                instead = "convert it to a dense one" if op.name == "tensor.extract" else "use scf"
                raise PassError(op, f"'{op.name}' cannot take a sparse tensor: {instead}")
        for op in ops_in(root, *_RESIZING):
            result = encoding_of(op.result.type)
            # Upstream makes a view of a slice, and its sparsifier reads through a padding.
            is_lowered = (result and result.is_slice) or (
                op.name == "tensor.pad"
                and all(each.name.startswith("linalg.") for each in users(op.result))
            )
            if any(is_sparse(operand.type) for operand in op.operands) and not is_lowered:
                raise PassError(
                    op, f"'{op.name}' cannot take a sparse tensor: {_RESIZING[op.name]}"
                )
        for op in ops_in(root):
            refuse_requests(op, "it comes too late, as loom-sparsify has already run")
            if any(misinverted_axes(encoding_of(of)) for of in _inverted_too_early(op)):
                raise PassError(
                    op,
                    f"'{op.name}' cannot use a format in which only some dimensions are split "
                    "into blocks: go through another format with 'sparse_tensor.convert'",
                )


def _passes_tensors(function: ir.Operation) -> bool:
    of = function_type(function)
    return any(isinstance(each, ir.RankedTensorType) for each in (*of.inputs, *of.results))


def _inverted_too_early(op: ir.Operation) -> list[ir.Type]:
    """The types whose level map upstream inverts where `loom-invert-blocks` cannot step in."""
    if op.name in ("sparse_tensor.out", "sparse_tensor.print"):
        tensor = ir.ShapedType(op.operands[0].type)
        return [] if tensor.has_static_shape else [tensor]
    if op.name in ("sparse_tensor.concatenate", "tensor.insert"):
        return [op.result.type]
    return [operand.type for operand in op.operands] if op.name.startswith("linalg.") else []


class CheckNoHandles(Pass, name="loom-check-no-handles"):
    """Fail on ops that only a sparse library can run."""

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root):
            if op.name.startswith(("loom.", "gpu.")) and op.name != "gpu.yield":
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
