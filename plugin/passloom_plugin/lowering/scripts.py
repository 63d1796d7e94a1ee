"""Drops the scripts of the transform dialect, once a user's pass has had the chance to run them."""

from mlir import ir

from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import body_of, ops_of


class DropScripts(Pass, name="loom-drop-scripts", anchor="builtin.module"):
    """Erase the scripts that `transform-interpreter` runs, which have no lowering."""

    def run(self, root: ir.Operation) -> None:
        for op in filter(is_script, ops_of(body_of(root))):
            op.erase()


def is_script(op: ir.Operation) -> bool:
    return op.name.startswith("transform.") or "transform.with_named_sequence" in op.attributes
