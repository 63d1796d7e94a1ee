"""The lit tests that execute, interpreted: their CHECK lines say what the runner prints."""

import re
from pathlib import Path

import pytest

import passloom
from passloom.check.interpreter import interpret

LIT = Path(__file__).parents[2] / "lit"
PATTERNS = (
    "**/programs/*",
    "interpreter/*",
    "lowering/aliasing",
    "lowering/bool_buffers",
    "sparse/iteration/repeated_entries",
    "tiles/cpu/functions",
    "tiles/cpu/host",
)
PROGRAMS = [path for pattern in PATTERNS for path in sorted(LIT.glob(f"{pattern}.mlir"))]
ITERATION = "loom-sparsify,loom-space-collapse,loom-iteration-to-scf"
STAGES = {
    "source": "",
    "sparsified": "loom-sparsify",
    "collapsed": "loom-sparsify,loom-space-collapse",
    "scf": ITERATION,
    "structs": f"{ITERATION},loom-specifier-to-llvm",
}


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_prints_its_check_lines_at_every_stage(path):
    text = path.read_text()
    checks = re.findall(r"^ *// CHECK(?:-NEXT)?: +(.*)$", text, re.MULTILINE)
    expected = [" ".join(line.split()) for line in checks]
    assert expected
    for stage, passes in STAGES.items():
        printed = interpret(passloom.Pipeline(passes).run(text)).printed
        lines = [" ".join(line.split()) for line in printed.splitlines()]
        if "%check-output" not in text:
            lines = [line for line in lines if line in expected]
        assert lines == expected, stage
