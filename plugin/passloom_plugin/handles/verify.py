"""The pass that checks every use of a `loom` handle."""

from mlir import ir

from passloom_plugin.core.findings import Findings
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import has_body, ops_in, symbol_name
from passloom_plugin.dialects.loom import check_version, is_on_handles
from passloom_plugin.handles.inference import is_untyped
from passloom_plugin.handles.lifetimes import Lifetimes
from passloom_plugin.handles.operands import check_buffers
from passloom_plugin.handles.paths import Paths


class VerifyHandles(Pass, name="loom-verify-handles", anchor="builtin.module"):
    """Check the lifetimes, buffers and shapes of `loom` handles on every path.

    It finds use after destroy, double destroy, leaks, and a destroy or a release that no token
    orders after the last use. Arguments are borrowed, and a returned handle is the caller's.
    """

    def run(self, root: ir.Operation) -> None:
        check_version(root)
        findings, ops = Findings(), ops_in(root)
        for op in ops:
            if any(is_untyped(value.type) for value in (*op.operands, *op.results)):
                findings.add(op, "cannot check upstream's handles: run --loom-refine-handles first")
                findings.raise_any()
            if is_on_handles(op):
                check_buffers(op, findings)
        functions = {symbol_name(op): op for op in ops_in(root, "func.func") if has_body(op)}
        called = {symbol_name(call, "callee") for call in ops_in(root, "func.call")}
        paths = Paths(functions, Lifetimes(findings))
        # A callee is checked with what its callers give it, so they go first.
        for name in sorted(functions, key=lambda name: name in called):
            if name not in paths.visited:
                paths.check(name)
        findings.raise_any()
