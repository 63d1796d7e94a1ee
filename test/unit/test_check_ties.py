"""The checker, where MLIR lets a maximum or a minimum of 0 and -0 be either."""

import numpy as np
import pytest

from passloom.check import Kind
from support.gpu_source import kernel_source
from support.rewriting import Rewrite

ZEROS = [(0.0, -0.0), (-0.0, 0.0)]
MANY_ZEROS = [tuple(np.random.default_rng(0).choice([0.0, -0.0], (2, 40)))]


def function(op, of="f32", then="arith.divf %one, %m"):
    one = "1.0" if of == "f32" else "dense<1.0>"
    return f"""
    func.func @f(%x: {of}, %y: {of}) -> {of} {{
      %one = arith.constant {one} : {of}
      %m = {op} : {of}
      %r = {then} : {of}
      return %r : {of}
    }}"""


@pytest.mark.parametrize("op", ["arith.maxnumf %x, %y", "arith.minnumf %x, %y"])
@pytest.mark.parametrize("passes", ["arith-expand", "loom-lower"])
def test_a_lowering_may_choose_either(checker, op, passes):
    for arguments in ZEROS, None:
        verdict = checker.check(function(op), passes, arguments=arguments)
        assert verdict.kind is Kind.SAME and "skipped" not in str(verdict), str(verdict)


def test_nsz_allows_either_too(checker):
    source = function("arith.maximumf %x, %y fastmath<nsz>")
    assert checker.check(source, Rewrite(old="maximumf", new="maxnumf"), arguments=ZEROS)


def test_a_pass_may_fix_the_sign_but_not_leave_it_open(checker):
    fixes, opens = Rewrite(old="maxnumf", new="maximumf"), Rewrite(old="maximumf", new="maxnumf")
    assert checker.check(function("arith.maxnumf %x, %y"), fixes, arguments=ZEROS)
    assert checker.check(function("arith.maximumf %x, %y"), opens, arguments=ZEROS).is_failure


def test_a_result_that_neither_sign_gives_is_different(checker):
    wrong = Rewrite(old="divf", new="addf")
    assert checker.check(function("arith.maxnumf %x, %y"), wrong, arguments=ZEROS).is_failure


def test_an_input_with_too_many_ties_that_matter_is_skipped(checker):
    source = function("arith.maxnumf %x, %y", "vector<40xf32>")
    verdict = checker.check(source, "arith-expand", arguments=MANY_ZEROS)
    assert verdict.kind is Kind.UNKNOWN and "whether 0 or -0 wins" in str(verdict)


def test_a_relu_is_checked_whatever_its_ties(checker):
    source = function("arith.maxnumf %x, %y", "vector<40xf32>", "arith.addf %one, %m")
    verdict = checker.check(source, "arith-expand", arguments=MANY_ZEROS)
    assert verdict.kind is Kind.SAME and "skipped" not in str(verdict), str(verdict)
    assert checker.check(source, Rewrite(old="addf", new="mulf"), arguments=MANY_ZEROS).is_failure
    assert checker.check(source, Rewrite(old="maxnumf", new="minnumf")).is_failure


def test_the_threads_of_a_kernel_have_ties_too(checker):
    body = """%m = arith.maxnumf %x, %y : f32
              %one = arith.constant 1.0 : f32
              %r = math.copysign %one, %m : f32
              memref.store %r, %out[] : memref<f32>"""
    source = kernel_source("%x: f32, %y: f32, %out: memref<f32>", body)
    verdict = checker.check(source, "arith-expand", arguments=[(*each, 0.0) for each in ZEROS])
    assert verdict.kind is Kind.SAME and verdict.changed, str(verdict)
