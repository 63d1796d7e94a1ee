"""What the checker concludes, and how it says so."""

import ctypes
import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from mlir import ir
from mlir.dialects import arith

import passloom
from passloom import PassloomError
from passloom.check import Checker, Kind
from passloom_plugin import Pass, PassError, apply_once, pattern
from support.rewriting import Rewrite

ADD = """
func.func @add(%x: i32, %y: i32) -> i32 {
  %sum = arith.addi %x, %y : i32
  return %sum : i32
}"""
SCALE = """
func.func @scale(%x: f64) -> f64 {
  %c = arith.constant 3.0 : f64
  %y = arith.mulf %x, %c : f64
  return %y : f64
}"""
FILL = """
func.func @fill(%out: memref<?xi32>, %value: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %out, %c0 : memref<?xi32>
  scf.for %i = %c0 to %n step %c1 {
    memref.store %value, %out[%i] : memref<?xi32>
  }
  return
}"""
DIVIDE = ADD.replace("addi", "divsi")
SUBTRACT = Rewrite(old="arith.addi", new="arith.subi")


class Misbehave(Pass, name="test-misbehave"):
    how: str

    def run(self, root):
        function = root.regions[0].blocks[0].operations[0]
        first, last = function.regions[0].blocks[0].operations
        match self.how:
            case "segfault":
                ctypes.string_at(0)
            case "exit":
                os._exit(0)
            case "sys.exit":
                sys.exit(0)
            case "hang":
                time.sleep(600)
            case "hog":
                bytes(1 << 30)
            case "raise":
                raise KeyError("oops")
            case "refuse":
                raise PassError(first, "too hard")
            case "misplace":
                first.move_after(last)
            case "mistype":
                apply_once(
                    root, [pattern(arith.AddIOp)(lambda op: arith.constant(ir.F32Type.get(), 0.0))]
                )
            case "erase":
                first.erase()


def test_the_report_names_the_pass_the_input_and_the_difference(checker):
    verdict = checker.check(ADD, ["cse", SUBTRACT, "canonicalize"], arguments=[(1, 0), (5, 3)])
    assert str(verdict).splitlines() == [
        "different: 'test-rewrite' (pass 2 of 3) changes the result of @add",
        "  input (given):",
        "    %x = 5",
        "    %y = 3",
        "  the result was 8, and is now 2",
    ]
    assert (verdict.guilty_pass, verdict.entry, verdict.arguments) == (
        "test-rewrite",
        "add",
        (5, 3),
    )
    assert (verdict.kind.exit_code, verdict.changed, verdict.ran_natively) == (1, True, False)


def test_the_line_in_a_report_repeats_the_failure(checker):
    first = checker.check(ADD, SUBTRACT)
    line = first.details[-1].partition("add the line: ")[2]
    assert checker.check(f"{line}\n{ADD}", SUBTRACT).arguments == first.arguments
    assert checker.check(f"// ARGS: @add(4, 0)\n{ADD}", SUBTRACT).kind is Kind.SAME


def test_the_first_guilty_pass_may_fail_on_a_later_input(checker):
    program = ADD.replace("addi", "minsi")
    passes = [Rewrite(old="minsi", new="minui"), Rewrite(old="minui", new="addi")]
    verdict = checker.check(program, passes, arguments=[(1, 2), (-1, 2)])
    assert "(pass 1 of 2)" in verdict.summary
    assert verdict.arguments == (-1, 2)


def test_a_miscompilation_comes_before_a_later_crash(checker):
    verdict = checker.check(ADD, [SUBTRACT, Misbehave(how="segfault")])
    assert (verdict.kind, verdict.guilty_pass) == (Kind.DIFFERENT, "test-rewrite")


@pytest.mark.parametrize(
    ("how", "kind", "words"),
    [
        ("segfault", Kind.CRASHED, "crashed (SIGSEGV)"),
        ("exit", Kind.CRASHED, "exited with status 0"),
        ("sys.exit", Kind.CRASHED, "SystemExit(0)"),
        ("raise", Kind.CRASHED, "raised KeyError: 'oops'"),
        ("mistype", Kind.CRASHED, "with a value of type f32"),
        ("erase", Kind.CRASHED, "which still has uses"),
        ("misplace", Kind.INVALID, "must be the last operation"),
        ("refuse", Kind.UNKNOWN, "<string>:3:10: error: too hard"),
    ],
)
def test_a_pass_that_breaks(checker, how, kind, words):
    verdict = checker.check(ADD, ["func.func(cse,canonicalize)", Misbehave(how=how)])
    assert verdict.kind is kind
    assert verdict.summary.startswith("'test-misbehave' (pass 3 of 3)")
    assert words in str(verdict)
    assert checker.check(ADD, "cse").kind is Kind.SAME


def test_a_pass_for_functions_gets_a_hint(checker):
    assert "func.func(tosa-to-linalg)" in str(checker.check(ADD, "tosa-to-linalg"))
    verdict = checker.check(ADD, "transform-interpreter")
    assert verdict.kind is Kind.UNKNOWN and "--pass-pipeline" not in str(verdict)


def test_a_refusal_may_have_any_words(checker):
    class Refuse(Pass):
        name = "refuse"

        def run(self, root):
            raise PassError(root, "a pattern of nonzeros is too irregular")

    assert checker.check(ADD, Refuse()).kind is Kind.UNKNOWN


def test_the_limits():
    endless = Rewrite(old="arith.constant 1 : index", new="arith.constant 0 : index")
    with Checker(timeout=2, memory=256 << 20) as checker:
        assert checker.check(ADD, Misbehave(how="hang")).kind is Kind.HUNG
        assert "ran out of memory" in checker.check(ADD, Misbehave(how="hog")).summary
        passes = ["convert-scf-to-cf", endless]
        verdict = checker.check(FILL.replace("memref.store", "// "), passes, arguments=[([1], 2)])
        assert (verdict.cause, verdict.guilty_pass) == ("the program hangs", "test-rewrite")


def test_written_buffers_are_compared(checker):
    late = Rewrite(old="= %c0 to", new="= %c1 to")
    verdict = checker.check(FILL, late, arguments=[([1, 2, 3], 7)])
    assert verdict.cause == "lost write"
    assert verdict.summary.endswith("changes what @fill writes to %out")
    assert verdict.details[-1] == "  [0] was 7, and is now 1"


def test_floats_with_leave_to_round_have_a_tolerance_and_integers_none(checker):
    def scaled_by(factor):
        return Rewrite(old="3.000000e+00", new=repr(factor))

    loose = re.sub(r"(arith.mulf .*) :", r"\1 fastmath<reassoc> :", SCALE)
    assert "bit for bit" in str(checker.check(SCALE, scaled_by(3 + 1e-14)))
    assert checker.check(loose, scaled_by(3 + 1e-14)).kind is Kind.SAME
    assert "rtol 1e-10 and atol 1e-12" in str(checker.check(loose, scaled_by(3 + 1e-8)))
    assert checker.check(loose, scaled_by(3 + 1e-8)).kind is Kind.DIFFERENT
    assert checker.check(loose.replace("f64", "f32"), scaled_by(3 + 1e-6)).kind is Kind.SAME
    wide = ADD.replace("i32", "i64")
    assert checker.check(wide, SUBTRACT, arguments=[(2**62, 1)]).kind is Kind.DIFFERENT
    printing = wide.replace("return %sum", "vector.print %sum : i64\nreturn %x")
    assert checker.check(printing, SUBTRACT, arguments=[(2**62, 1)]).cause == "printed output"


@pytest.mark.parametrize(
    ("program", "old", "new"),
    [
        (ADD.replace("addi", "maxsi"), "maxsi", "maxui"),
        (SCALE.replace("3.0", "0.0"), "return %0", "return %cst"),
        (
            """func.func @f(%x: i32) -> i1 {
              %c = arith.constant 1234 : i32
              %r = arith.cmpi slt, %x, %c : i32
              return %r : i1
            }""",
            "slt",
            "sle",
        ),
        (
            """func.func @f(%x: f32) -> i1 {
              %c = arith.constant 1.0 : f32
              %r = arith.cmpf olt, %x, %c : f32
              return %r : i1
            }""",
            "olt",
            "ole",
        ),
    ],
    ids=["signs", "infinity", "a constant", "a step"],
)
def test_generated_numbers_reach_the_edges(checker, program, old, new):
    assert checker.check(program, Rewrite(old=old, new=new)).cause == "result"


def test_undefined_behaviour_before_is_skipped_and_after_is_a_failure(checker):
    guarded = Rewrite(old="divsi", new="muli")
    verdict = checker.check(DIVIDE, guarded, arguments=[(4, 0), (4, 1)])
    assert verdict.kind is Kind.SAME
    assert "1 input, interpreted; skipped 1 on which the original has undefined" in str(verdict)
    verdict = checker.check(ADD, Rewrite(old="addi", new="divsi"), arguments=[(4, 0)])
    assert verdict.cause == "undefined behaviour"


def test_a_function_whose_inputs_are_mostly_skipped_is_not_the_same(checker):
    inputs = [(4, 0), (5, 0), (4, 1)]
    verdict = checker.check(DIVIDE, Rewrite(old="divsi", new="muli"), arguments=inputs)
    assert (verdict.kind, verdict.summary) == (
        Kind.UNKNOWN,
        "@add: 2 of its 3 inputs were skipped:",
    )
    assert checker.check(DIVIDE, Rewrite(old="divsi", new="addi"), arguments=inputs).is_failure
    assert checker.check(DIVIDE, "cse", arguments=inputs).kind is Kind.SAME  # Nothing changes.


@pytest.mark.parametrize("rtol", [0, 1e-7, 1e-2])
def test_a_tighter_tolerance_excuses_no_more(rtol):
    program = SCALE.replace("f64", "f32")
    with Checker(rtol=rtol, atol=0) as checker:
        assert checker.check(program, Rewrite(old="3.000000e+00", new="3.5")).cause == "result"
        assert checker.check(program, "loom-lower").kind is Kind.SAME


def test_an_assertion_is_part_of_the_meaning(checker):
    program = 'func.func @f(%ok: i1) {\ncf.assert %ok, "no"\nreturn\n}'
    assert checker.check(program, Rewrite(old="cf.assert", new="//")).cause == "lost assertion"
    assert checker.check(program, "loom-lower").kind is Kind.SAME


@pytest.mark.parametrize(
    ("program", "passes", "words"),
    [
        ("module {}", "cse", "defines no 'func.func'"),
        (f"// ARGS: @add(1, 0)\n{DIVIDE}", "cse", "finishes on no input"),
        ("func.func @f(%x: !llvm.ptr) { return }", "cse", "argument 0 has the type !llvm.ptr"),
        (
            "func.func private @g()\nfunc.func @f() {\ncall @g() : () -> ()\nreturn }",
            "cse",
            "@g is declared but never defined",
        ),
        (ADD + "\nfunc.func @f(%x: !llvm.ptr) { return }", "cse", "@f: argument 0"),
        (ADD + f"module {{{SCALE}}}", "cse", "@scale: it lies in a nested module"),
        (ADD + "llvm.func @f() { llvm.return }", "cse", "@f: it needs a 'func.func'"),
        (ADD.replace("func @", "func private @"), "symbol-dce", "@add is gone"),
        (ADD, Rewrite(old="i32", new="i64"), "a new signature"),
        (ADD, [Rewrite(old="i32)", new="i32, %z: i8)"), "convert-to-llvm"], "a new signature"),
    ],
)
def test_what_was_not_run_is_never_the_same(checker, program, passes, words):
    verdict = checker.check(program, passes)
    assert (verdict.kind, verdict.kind.exit_code) == (Kind.UNKNOWN, 2)
    assert words in str(verdict)


def test_every_public_function_is_checked_unless_one_is_named(checker):
    assert checker.check(SCALE + ADD, SUBTRACT).entry == "add"
    assert checker.check(SCALE + ADD, SUBTRACT, entry="scale").kind is Kind.SAME


def test_arguments_are_a_list_of_inputs(checker):
    assert checker.check(ADD, SUBTRACT, arguments="@add(5, 3)").arguments == (5, 3)
    with pytest.raises(PassloomError, match="each input is a list of arguments"):
        checker.check(ADD, "cse", arguments=[5, 3])


def test_a_function_that_cannot_be_called_is_covered_by_its_caller(checker):
    program = """
    func.func @helper(%x: i96) -> i96 {
      %y = arith.addi %x, %x : i96
      return %y : i96
    }
    func.func @main() {
      %x = arith.constant 3 : i96
      %y = call @helper(%x) : (i96) -> i96
      %low = arith.trunci %y : i96 to i32
      vector.print %low : i32
      return
    }"""
    assert "@helper: only through its callers" in str(checker.check(program, "cse"))
    assert checker.check(program, SUBTRACT).cause == "printed output"


def test_an_input_on_which_rounding_decides_is_skipped(checker):
    program = """
    func.func @logistic(%start: f64) -> f64 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %steps = arith.constant 200 : index
      %r = arith.constant 3.99 : f64
      %one = arith.constant 1.0 : f64
      %sine = math.sin %start : f64
      %first = math.absf %sine : f64
      %last = scf.for %i = %c0 to %steps step %c1 iter_args(%x = %first) -> f64 {
        %rest = arith.subf %one, %x : f64
        %scaled = arith.mulf %r, %x : f64
        %next = arith.mulf %scaled, %rest : f64
        scf.yield %next : f64
      }
      return %last : f64
    }"""
    regroup = Rewrite(old="3.990000e+00", new="3.9900000000000007")
    verdict = checker.check(program, regroup)
    assert verdict.kind is Kind.UNKNOWN
    assert "magnifies rounding errors" in str(verdict)
    assert checker.check(program, regroup, arguments=[[1.0]]).kind is Kind.DIFFERENT


def test_arguments_may_be_scipy_arrays_and_the_module_stays_as_it_is(checker):
    module = passloom.Pipeline("cse").run(Path(__file__).parents[2] / "examples/spmv.mlir")
    text, matrix = str(module), scipy.sparse.eye_array(3, 4, format="csr")
    verdict = checker.check(
        module, passloom.Pipeline("loom-sparsify"), arguments=[(matrix, np.ones(4))]
    )
    assert (verdict.kind, verdict.changed, str(module)) == (Kind.SAME, True, text)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"source": "func.func @f("}, "cannot parse"),
        ({"passes": "no-such-pass"}, "does not refer to a registered pass"),
        ({"passes": []}, "at least one pass"),
        ({"entry": "g"}, "there is no function @g"),
        ({"arguments": []}, "at least one list"),
        ({"arguments": [[1]]}, "takes 2 argument"),
        ({"arguments": [[1, 2.5]]}, r"argument 1 \(%y\) of @add: i32 cannot hold"),
        ({"arguments": [[1, 2**40]]}, r"argument 1 \(%y\) of @add"),
        ({"arguments": [[1, [2]]]}, "expected i32, got shape"),
        ({"arguments": ["@g(1, 2)"]}, "there is no function @g"),
        ({"arguments": ["@add(1, open('x'))"]}, "cannot read the arguments"),
        ({"seed": -1}, "the seed"),
    ],
)
def test_a_mistake_of_the_caller_is_an_error(checker, request_, words):
    with pytest.raises(PassloomError, match=words):
        checker.check(**{"source": ADD, "passes": "cse"} | request_)
