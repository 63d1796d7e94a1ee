"""Limits on any IR that passloom reads. MLIR recurses on nesting, and would overflow its stack."""

import itertools
import re

from mlir import ir

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import blocks_of, ops_of

MOST_NESTING = 512

_TOO_DEEP = f"the nesting is deeper than the limit of {MOST_NESTING} levels"
# What comes before the brackets is there to be skipped: strings, comments, arrows, comparisons.
_TOKEN = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|//[^\n]*|->|<=|[][(){}<>]')
_CHANGE = {bytes([each]): 1 for each in b"([{<"} | {bytes([each]): -1 for each in b")]}>"}


def check_text(content: bytes, name: str, context: ir.Context) -> None:
    """Too deep a nesting is a PassError at the first bracket past the limit."""
    depth = 0
    for token in _TOKEN.finditer(content):
        depth = max(depth + _CHANGE.get(token[0], 0), 0)
        if depth > MOST_NESTING:
            at = token.start()
            line, column = content.count(b"\n", 0, at) + 1, at - content.rfind(b"\n", 0, at)
            raise PassError(ir.Location.file(name, line, column, context=context), _TOO_DEEP)


def check_nesting(root: ir.Operation) -> None:
    """For IR that never was text. Raises PassError."""
    level = [root]
    for depth in itertools.count():
        if not level:
            return
        if depth > MOST_NESTING:
            raise PassError(level[0], _TOO_DEEP)
        level = [op for parent in level for block in blocks_of(parent) for op in ops_of(block)]
