"""`passloom-check --reduce`, on programs that no generator made."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from passloom.check import SparseValue
from passloom.check.generate import generate
from passloom.check.reduce.candidates import MOVES, Example, next_candidate, normalized
from passloom.check.reduce.data import cropped
from passloom.check.reduce.search import shrink
from passloom.cli.check import main
from passloom.pipeline.source import Source
from passloom.workers import Worker

PLUGIN = '''
import os
import time

from mlir.dialects import arith

from passloom_plugin import Pass, apply_once, option, pattern


class Subtract(Pass, name="test-subtract"):
    """Rebuild each subtraction."""

    fault: str = option("swap", "What to do wrong")

    def run(self, root):
        apply_once(root, [rebuild.given(self.fault)])
        if self.fault == "abort" and "arith.divui" in str(root):
            os.abort()


@pattern(arith.SubIOp)
def rebuild(op, fault):
    if fault == "hang":
        time.sleep(1000)
    return arith.subi(op.rhs, op.lhs) if fault == "swap" else None
'''

PROGRAM = """
func.func private @distance(%a: i64, %b: i64) -> i64 {
  %less = arith.cmpi slt, %a, %b : i64
  cf.cond_br %less, ^up, ^done(%a : i64)
^up:
  %gap = arith.subi %b, %a : i64
  cf.br ^done(%gap : i64)
^done(%result: i64):
  return %result : i64
}

func.func @total(%values: memref<12xi64>, %limit: i64, %scale: f32) -> (f32, i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c12 = arith.constant 12 : index
  %three = arith.constant 3 : i64
  %r:2 = scf.for %i = %c0 to %c12 step %c1 iter_args(%f = %scale, %sum = %limit) -> (f32, i64) {
    %x = memref.load %values[%i] : memref<12xi64>
    %d = func.call @distance(%x, %limit) : (i64, i64) -> i64
    %third = arith.divui %d, %three : i64
    %next = arith.addi %sum, %third : i64
    %g = arith.addf %f, %scale : f32
    scf.yield %g, %next : f32, i64
  }
  return %r#0, %r#1 : f32, i64
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reduce")
    (folder / "subtract.py").write_text(PLUGIN)
    (folder / "program.mlir").write_text(PROGRAM)
    return folder


@pytest.fixture(scope="module")
def worker():
    with Worker([next_candidate.__module__]) as worker:
        yield worker


def reduce(capsys, folder, *flags, file="program.mlir"):
    plugin = f"--load-pass-plugin={folder / 'subtract.py'}"
    return main([str(folder / file), plugin, "--reduce", *map(str, flags)]), *capsys.readouterr()


def ops_of(test):
    return [line.split()[2] for line in test.splitlines() if line.lstrip().startswith("%")]


def test_the_test_fails_until_the_pass_is_mended(capsys, folder, tmp_path):
    suite = tmp_path / "suite"
    suite.mkdir()
    code, report, _ = reduce(capsys, folder, "--cse", "--test-subtract", "-o", suite / "swap.mlir")
    assert code == 1 and report.startswith("different: 'test-subtract'")
    test = (suite / "swap.mlir").read_text()
    assert "--cse" not in test and "--load-pass-plugin=%S/../" in test
    assert set(ops_of(test)) <= {"arith.subi", "arith.constant"} and len(ops_of(test)) <= 2

    (suite / "lit.cfg.py").write_text(
        "from passloom.testing import configure_lit\nconfigure_lit(config)"
    )
    lit = [Path(sys.executable).with_name("lit"), "-v", suite]
    assert "different: " in subprocess.run(lit, capture_output=True, text=True).stdout
    try:
        (folder / "subtract.py").write_text(PLUGIN.replace("op.rhs, op.lhs", "op.lhs, op.rhs"))
        assert subprocess.run(lit, capture_output=True).returncode == 0
    finally:
        (folder / "subtract.py").write_text(PLUGIN)


def test_a_crash_is_reduced_to_a_program_that_still_has_a_meaning(capsys, folder):
    code, test, errors = reduce(capsys, folder, "--test-subtract=fault=abort")
    assert code == 1 and errors.startswith("crashed: ")
    assert test.startswith("// RUN: passloom-check %s") and "--test-subtract=fault=abort" in test
    assert set(ops_of(test)) <= {"arith.divui", "arith.constant"}
    (folder / "crash.mlir").write_text(test)
    assert reduce(capsys, folder, "--test-subtract=fault=abort", file="crash.mlir")[0] == 1
    assert reduce(capsys, folder, "--test-subtract=fault=none", file="crash.mlir")[0] == 0


def test_a_crash_on_a_program_that_cannot_run_is_tested_by_running_the_pass(capsys, folder):
    (folder / "undefined.mlir").write_text("""
        func.func @f(%x: i32) -> i32 {
          %zero = arith.constant 0 : i32
          %y = arith.divui %x, %zero : i32
          return %y : i32
        }""")
    _, test, _ = reduce(capsys, folder, "--test-subtract=fault=abort", file="undefined.mlir")
    assert test.startswith("// RUN: passloom-opt %s")


def test_the_smallest_so_far_is_written_when_time_is_up(capsys, folder):
    flags = ["--test-subtract=fault=hang", "--timeout=0.5", "--reduce-time=0.1"]
    code, test, errors = reduce(capsys, folder, *flags)
    assert code == 1 and "--reduce-time is up" in errors
    assert "--timeout=0.5" in test and "arith.subi" in test


def test_nothing_is_written_for_a_pass_that_is_right(capsys, folder):
    code, report, _ = reduce(capsys, folder, "--cse", "-o", folder / "none.mlir")
    assert code == 0 and report.startswith("same: ")
    assert not (folder / "none.mlir").exists()


def test_an_output_that_cannot_be_written_is_refused_first(capsys, folder):
    code, report, errors = reduce(capsys, folder, "--test-subtract", "-o", folder / "no" / "x.mlir")
    assert (code, report) == (2, "")
    assert "there is no directory" in errors


CALLEE = "func.func private @g() { return }"
SAMPLES = [
    Example(normalized(Source.of(PROGRAM)), "total"),
    Example("func.func @f() attributes {loom.mark} { call @g() : () -> () return }" + CALLEE, "f"),
    *(Example(generate(seed).text, "kernel") for seed in range(12)),
    *(Example(generate(seed, ["iterate"]).text, "kernel") for seed in range(12)),
]


@pytest.mark.parametrize("move", MOVES, ids=lambda move: move.__name__)
def test_each_move_makes_a_valid_smaller_program(move, worker):
    def first(example):
        return worker.call(next_candidate, example, move, 0).value

    # Joining needs a block with one predecessor, which another move leaves.
    decide = next(each for each in MOVES if each.__name__ == "decide_branches")
    _, decided = worker.call(next_candidate, SAMPLES[0], decide, 0).value
    before, (_, after) = next((e, c) for e in [*SAMPLES, decided] if (c := first(e)))
    assert after.text != before.text
    assert normalized(Source.of(after.text)) == after.text


def test_data_formats_and_shapes_shrink(worker):
    text = """
    #E = #sparse_tensor.encoding<{
      map = (i, j) -> (j : compressed, i : loose_compressed(nonordered)), crdWidth = 16}>
    func.func @f(%A: tensor<?x9xf32, #E>, %x: i32) -> (tensor<?x9xf32, #E>, i32, tensor<9xi8>) {
      %table = arith.constant dense<[1, 2, 3, 4, 5, 6, 77, 8, 9]> : tensor<9xi8>
      return %A, %x, %table : tensor<?x9xf32, #E>, i32, tensor<9xi8>
    }"""
    matrix = np.arange(45, dtype=np.float32).reshape(5, 9)

    def test(example):
        arguments = example.arguments or ()
        if len(arguments) < 2 or not isinstance(arguments[0], SparseValue):
            return None
        fails = 24 in arguments[0].values and arguments[1] >= 40 and "77" in example.text
        return example if fails else None

    start = Example(text, "f", (SparseValue.from_dense(matrix), np.int32(1000)))
    *_, smallest = shrink(start, test, worker)
    assert smallest.arguments[0].toarray().tolist() == [[24]] and smallest.arguments[1] == 40
    assert "map = (d0, d1) -> (d0 : dense, d1 : compressed) }" in smallest.text
    assert "dense<77> : tensor<1xi8>" in smallest.text


def test_cropping_a_sparse_value_is_cropping_its_array():
    array = np.random.default_rng(0).integers(0, 3, (6, 7))
    kept = [range(2), range(4, 6)]
    expected = array[[0, 1, 4, 5]][:, [0, 1, 4, 5]]
    assert (cropped(SparseValue.from_dense(array), [0, 1], kept).toarray() == expected).all()
    assert (cropped(array, [0, 1], kept) == expected).all()
