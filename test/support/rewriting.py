"""A pass that makes any mistake that a test of the checker needs."""

from mlir import ir

from passloom_plugin import Pass


class Rewrite(Pass, name="test-rewrite", anchor="builtin.module"):
    """Replace text in the printed module."""

    old: str
    new: str

    def run(self, root):
        text, body = str(root), root.regions[0].blocks[0]
        assert self.old in text, text
        changed = ir.Module.parse(text.replace(self.old, self.new))
        for op in list(body.operations):
            op.erase()
        for op in list(changed.body.operations):
            body.append(op)
