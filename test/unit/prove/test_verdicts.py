"""What a proof says, through `Checker`, the pytest helpers and the command."""

import subprocess
import sys
from pathlib import Path

import pytest

from passloom import PassloomError
from passloom.check import Bounds, Checker, Kind
from passloom.testing import assert_preserves
from support.rewrites import Become, Rewrite

ROOT = Path(__file__).parents[3]
TIMES = "\N{MULTIPLICATION SIGN}"
SHIFT = Rewrite("i32", "r = muli x, 8", "r = shli x, 3")
HASH = Rewrite("i32", "a = muli x, 40503; c = cmpi eq, a, 777; r = select c, y, z", "z")


def details(verdict):
    assert verdict.kind is Kind.PROVED and verdict and verdict.kind.exit_code == 0, str(verdict)
    return [each.strip() for each in str(verdict).splitlines()[1:]]


def test_a_peephole_is_proved_for_all_inputs(checker):
    assert details(SHIFT.check(checker)) == ["@f: all inputs"]


def test_tests_miss_what_the_solver_finds(checker):
    assert HASH.check(checker, prove=False).kind is Kind.SAME
    verdict = HASH.check(checker)
    assert (verdict.kind, verdict.guilty_pass) == (Kind.DIFFERENT, "become")
    assert int(verdict.arguments[0]) * 40503 % 2**32 == 777
    assert "// ARGS: @f(" in str(verdict)


def test_the_sizes_and_patterns_are_named(checker):
    verdict = checker.check(
        ROOT / "examples/add.mlir", "loom-sparsify", prove=Bounds(2, 100), quick=True
    )
    assert details(verdict)[:3] == [
        f"@add: patterns up to 2{TIMES}2, with all values (73 cases)",
        f"the shape is m{TIMES}n for %A and m{TIMES}n for %B, with m and n from 1 to 2",
        "every pattern where the arguments have room for up to 4 entries; else those with up to 2",
    ]


def test_a_regrouped_sum_is_proved_only_over_the_reals(checker):
    sums = (
        f"a = addf {a} fastmath<reassoc>; r = addf a, {b} fastmath<reassoc>"
        for a, b in [("x, y", "z"), ("z, y", "x")]
    )
    assert "as real numbers" in details(Rewrite("f32", *sums).check(checker))[1]


def test_the_overlaps_are_named(checker):
    copy = "%r = memref.load %m[%c1] : memref<2xT>; memref.store %r, %n[%c0] : memref<3xT>"
    rewrite = Rewrite("i8", f"a = addi 1, 1; {copy}", copy, "%m: memref<2xT>, %n: memref<3xT>")
    assert details(rewrite.check(checker))[:2] == [
        "@f: all inputs within these limits (5 cases)",
        "%m and %n may overlap",
    ]
    apart = rewrite._replace(parameters=rewrite.parameters + " {llvm.noalias}")
    assert details(apart.check(checker))[1] == "its memrefs do not overlap"


def test_an_absent_entry_has_no_sign(checker):
    source = """!V = tensor<?xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>
    func.func @f(%v: !V, %out: tensor<?xf32>) -> tensor<?xf32> {
      %r = linalg.negf ins(%v : !V) outs(%out : tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    assert "every pattern up to 3" in details(checker.check(source, "loom-sparsify", prove=True))[0]


LOOP = """%r = scf.for %i = %c0 to %x step %c1 iter_args(%s = %y) -> T {
    w = addi s, y; scf.yield %w : T }"""


def test_a_count_is_bounded_and_tests_go_beyond(checker):
    right = Rewrite("index", LOOP, "k = maxsi x, 0; a = muli k, y; r = addi y, a")
    assert "%x" in (line := details(right.check(checker))[1]) and "from -1 to 3" in line
    wrong = right._replace(after="j = maxsi x, 0; k = minsi j, 3; a = muli k, y; r = addi y, a")
    assert wrong.check(checker).kind is Kind.DIFFERENT


@pytest.mark.parametrize(
    ("rewrite", "reason"),
    [
        (Rewrite("i32", "r = divui x, 0", "x"), "the original finishes on none"),
        (
            Rewrite("i32", "%r = llvm.add %x, %y : T", "r = addi x, y"),
            "'llvm.add': there is no rule",
        ),
        (Rewrite("f32", "r = math.powf x, 1.0", "x"), "shows no difference when it is run"),
        (Rewrite("f32", "r = addf x, y", "r = addf x, y fastmath<afn>"), "functions (afn)"),
    ],
)
def test_cannot_tell_gives_the_reason(checker, rewrite, reason):
    verdict = rewrite.check(checker)
    assert verdict.kind is Kind.UNKNOWN and reason in str(verdict), str(verdict)


def test_a_time_out_cannot_tell():
    prime = 2**62 - 57  # No luck can find its factors.
    factors = f"""a = shrui x, 32; b = shrui y, 32; p = muli a, b
        c = cmpi eq, p, {prime}; r = select c, x, 0"""
    with Checker(timeout=1) as checker:
        verdict = Rewrite("i64", factors, "0").check(checker, quick=True)
    assert verdict.kind is Kind.UNKNOWN and "did not finish in 1 s" in str(verdict), str(verdict)


def test_the_assertion_needs_a_proof():
    source = SHIFT.function(SHIFT.before)
    proved = assert_preserves(source, Become(text=SHIFT.function(SHIFT.after)), prove=True)
    assert proved.kind is Kind.PROVED
    with pytest.raises(AssertionError, match="cannot tell: @f: the passes lower its signature"):
        assert_preserves(source, "convert-to-llvm", prove=True)


def test_wrong_bounds_and_a_missing_solver(checker, monkeypatch):
    with pytest.raises(PassloomError, match="at least 1"):
        SHIFT.check(checker, prove=Bounds(size=0))
    monkeypatch.setitem(sys.modules, "bitwuzla", None)
    with pytest.raises(PassloomError, match=r"pip install 'passloom\[prove\]'"):
        SHIFT.check(checker)


DIALECT = """
from typing import TypeVar
import numpy as np
from mlir import ir
from mlir.dialects import arith
from passloom.check.interpreter import UndefinedBehaviourError
from passloom_plugin import Pass, apply_once, pattern
from passloom_plugin.ext import Dialect, Operand, Result

T = TypeVar("T")

class Mine(Dialect, name="mine"):
    pass

class Mean(Mine.Operation, name="mean"):
    a: Operand[T]
    b: Operand[T]
    result: Result[T]

    def interpret(self, a, b):
        if not isinstance(a, np.integer):
            return (a + b) * 0.5
        if a < 0 or b < 0:
            raise UndefinedBehaviourError(f"{a} or {b} is negative")
        return (int(a) + int(b)) // 2

class Clip(Mine.Operation, name="clip"):
    buffer: Operand[ir.MemRefType]

    def interpret(self, buffer):
        buffer[1:] = np.maximum(buffer[1:], buffer[0])

class Lower(Pass, name="lower"):
    def run(self, root):
        apply_once(root, [lower])

@pattern(Mean)
def lower(op):
    if isinstance(op.a.type, ir.FloatType):
        return arith.divf(arith.addf(op.a, op.b), arith.constant(op.a.type, 2.0))
    shift = arith.shrsi if "wrong" in op.attributes else arith.shrui
    return shift(arith.addi(op.a, op.b), arith.constant(op.a.type, 1))
"""


def test_a_users_dialect_through_the_command(tmp_path):
    mean = """func.func @{0}(%a: {1}, %b: {1}) -> {1} {{
        %r = "mine.mean"(%a, %b) {2} : ({1}, {1}) -> {1}
        return %r : {1} }}"""
    clip = """func.func @clip(%m: memref<?xf32>) {
        "mine.clip"(%m) : (memref<?xf32>) -> () \n return }"""
    right = "\n".join([mean.format("whole", "i32", ""), mean.format("real", "f32", ""), clip])
    (plugin := tmp_path / "mine.py").write_text(DIALECT)
    command = [Path(sys.executable).with_name("passloom-check"), "--prove", "--split-input-file"]
    done = subprocess.run(
        [*command, f"--load-pass-plugin={plugin}", "--lower"],
        input=f"{right}\n// -----\n{mean.format('wrong', 'i32', '{wrong}')}",
        capture_output=True,
        text=True,
    )
    proved, _, different = done.stdout.partition("different: ")
    assert proved.startswith("proved: "), done.stdout + done.stderr
    assert "@whole: all inputs\n" in proved and "@real: all inputs\n" in proved
    assert "found by the solver" in different and done.returncode == 1
