"""Passes that do whatever a test needs."""

from mlir import ir

from passloom_plugin import Pass


class Rewrite(Pass, name="test-rewrite", anchor="builtin.module"):
    """Replace text in the printed module. With no `old`, `new` is all of it."""

    old: str
    new: str

    def run(self, root):
        text, body = str(root), root.regions[0].blocks[0]
        assert self.old in text, text
        changed = ir.Module.parse(text.replace(self.old, self.new) if self.old else self.new)
        for op in list(body.operations):
            op.erase()
        for op in list(changed.body.operations):
            body.append(op)


def python_pass(action):
    class Probe(Pass):
        name = "probe"

        def run(self, root):
            action(root)

    return Probe()
