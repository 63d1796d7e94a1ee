"""Our own sparse passes are proved for every level format, and their bugs are refuted."""

import re
from pathlib import Path

import numpy as np
import pytest

import passloom
from passloom.check import Bounds, Kind, SparseValue
from passloom_plugin.core import registry
from passloom_plugin.formats.named import level_format_spelled
from support.formats import MATRICES, UNORDERED
from support.rewrites import Become

EXAMPLES = Path(__file__).parents[3] / "examples"
TO_LOOPS = "loom-sparsify,loom-space-collapse,loom-iteration-to-scf"
ENCODING = re.compile(r"#sparse_tensor.encoding<\{.*?\}>", re.DOTALL)

UPSTREAMS = {
    name: f"#sparse_tensor.encoding<{{map = {levels}}}>"
    for name, levels in (
        MATRICES
        | UNORDERED
        | {"repeats": "(i, j) -> (i : compressed(nonunique), j : singleton(nonunique))"}
    ).items()
}


def own_format(name):
    levels = (name, "compressed") if level_format_spelled(name).is_full else ("dense", name)
    return '#loom.format<{{map = "(i, j) -> (i : {}, j : {})"}}>'.format(*levels)


OURS = {name: cls for name, cls in registry.formats().items() if registry.is_ours(cls)}
FORMATS = UPSTREAMS | {name: own_format(name) for name, cls in OURS.items() if not cls.bits}
FORMATS |= {
    name: f'#loom.format<{{map = "(i, j) -> (i : {rows}, j : {columns})", values = {values}}}>'
    for name, rows, columns, values in [
        ("bytes", "dense", "compressed", "i8"),
        ("narrow runs", "sorted(2)", "runs(8)", "f32"),
    ]
}


def kernel(name, encoding):
    return ENCODING.sub(encoding, (EXAMPLES / f"{name}.mlir").read_text())


def test_no_level_format_is_left_out():
    assert [name for name in OURS if not re.search(rf": {name}\b", str(FORMATS))] == []


@pytest.mark.parametrize("name", FORMATS)
def test_spmv_on_the_small_patterns(checker, name):
    cases = 520 if name in (*UNORDERED, "repeats") else 260  # Those come in two arrangements.
    verdict = checker.check(
        kernel("spmv", FORMATS[name]), TO_LOOPS, prove=Bounds(3, cases), quick=True
    )
    assert verdict.kind is Kind.PROVED and verdict.changed, str(verdict)


@pytest.mark.parametrize("name", [each for each in FORMATS if each not in UPSTREAMS])
def test_spmv_on_patterns_taller_than_a_slice(checker, name):
    noise = np.random.default_rng(0).random((2, 19, 17)) < 0.2
    inputs = [[SparseValue.from_dense(each + np.eye(19, 17, 1)), np.ones(17)] for each in noise]
    verdict = checker.check(kernel("spmv", FORMATS[name]), TO_LOOPS, prove=True, arguments=inputs)
    assert "@spmv: the shapes and patterns of the 2 given inputs, with all values" in str(verdict)
    assert verdict.kind is Kind.PROVED


@pytest.mark.parametrize("name", ["add", "spgemm"])
def test_sparse_results(checker, name):
    verdict = checker.check(EXAMPLES / f"{name}.mlir", TO_LOOPS, prove=Bounds(2), quick=True)
    assert verdict.kind is Kind.PROVED, str(verdict)
    assert f"@{name}: every pattern up to 2\N{MULTIPLICATION SIGN}2, with all values" in str(
        verdict
    )


BUGS = {
    "adds": ("spmv", "compressed", "arith.mulf", "arith.addf"),
    "starts at one": ("spmv", "compressed", "constant 0.000000e+00", "constant 1.0"),
    "reads the padding": ("spmv", "dia", "arith.cmpi ne", "arith.cmpi uge"),
    "merges wrongly": ("add", "compressed", "arith.cmpi eq", "arith.cmpi ule"),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_refuted(checker, name):
    example, level, right, wrong = BUGS[name]
    source = kernel(example, FORMATS.get(level, FORMATS["csr"]))
    lowered = str(passloom.Pipeline(TO_LOOPS).run(source))
    assert right in lowered
    verdict = checker.check(source, Become(text=lowered.replace(right, wrong)), prove=Bounds(2))
    assert verdict.kind is Kind.DIFFERENT and "found by the solver" in str(verdict), str(verdict)
