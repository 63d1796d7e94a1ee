"""The checker on the two collapses, over the programs of test/lit/sparse/iteration."""

from pathlib import Path

import pytest

from passloom.check import Kind

PROGRAMS = sorted((Path(__file__).parents[1] / "lit/sparse/iteration/programs").glob("*.mlir"))

# Found without the checker: mlir-opt aborts, or its output does not print the file's CHECK lines.
UPSTREAM_FAILS = {
    "constant_between": Kind.CRASHED,
    "effect_after_space": Kind.DIFFERENT,
    "effect_before": Kind.DIFFERENT,
    "load_between": Kind.CRASHED,
    "no_iter_args": Kind.DIFFERENT,
    "partial_inner": Kind.DIFFERENT,
    "pure_between": Kind.CRASHED,
}

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)


def test_the_failing_programs_exist():
    assert UPSTREAM_FAILS.keys() <= {path.stem for path in PROGRAMS}


@each_program
def test_our_collapse_keeps_the_meaning(checker, program):
    verdict = checker.check(program, "loom-space-collapse")
    assert verdict.kind is Kind.SAME, str(verdict)


@each_program
def test_the_loops_are_lowered_without_a_collapse_too(checker, program):
    verdict = checker.check(program, "loom-iteration-to-scf")
    assert (verdict.kind, verdict.changed) == (Kind.SAME, True), str(verdict)


@each_program
def test_upstream_is_flagged_just_where_it_fails(checker, program):
    verdict = checker.check(program, "sparse-space-collapse")
    assert verdict.kind is UPSTREAM_FAILS.get(program.stem, Kind.SAME), str(verdict)
    assert verdict.guilty_pass == ("sparse-space-collapse" if verdict.is_failure else None)
