"""Generated programs, and `passloom-check --generate`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from passloom.check import Checker, Kind
from passloom.check.campaign import Campaign
from passloom.check.generate import FAMILIES, generate, program_seeds
from passloom.check.reduce import Reducer, lit_test
from passloom.check.trial import Settings, Trial
from passloom.cli.check import main
from passloom.cli.check_flags import build_parser
from passloom.cli.opt_flags import parse_flags
from passloom.pipeline.source import Source
from passloom.pipeline.steps import Native

UPSTREAM = "--sparse-space-collapse"
OURS = """
    --loom-sparsify --loom-space-collapse --loom-iteration-to-scf --loom-specifier-to-llvm
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def programs():
    return [generate(seed) for seed in program_seeds(0, 250)]


def run(capsys, *arguments):
    code = main(list(map(str, arguments)))
    return code, *capsys.readouterr()


def test_programs_run_without_undefined_behaviour(programs):
    with Checker() as checker:
        for program in programs[:100]:
            verdict = checker.check(program.text, "symbol-dce", seed=program.seed, quick=True)
            assert re.fullmatch(r"@kernel: (1 run|[1-4] inputs?), interpreted", verdict.details[0])


@pytest.mark.parametrize(
    ("word", "flag", "value"),
    [("-j1", "jobs", 1), ("-emain", "entry", "main"), ("-oa-b.mlir", "output", "a-b.mlir")],
)
def test_a_short_flag_may_have_its_value_attached(word, flag, value):
    flags, passes = parse_flags([word, "-one-shot-bufferize", "-eliminate-typo"], build_parser())
    assert getattr(flags, flag) == value
    assert [name for name, _ in passes] == ["one-shot-bufferize", "eliminate-typo"]


def test_a_usage_error_does_not_wait_for_the_checker():
    code = "import sys, passloom.cli.check as c; print(c.main(['-j1', '--cse']), *sys.modules)"
    status, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert status == "2"
    assert not {"passloom.check.checker", "passloom_plugin.lowering"}.intersection(modules)


@pytest.mark.parametrize(
    "feature",
    """
    sparse_tensor.iterate sparse_tensor.coiterate vector.print memref.store scf.if scf.while
    cf.cond_br storage_specifier.set linalg.generic linalg.mat sparse_tensor.binary
    sparse_tensor.convert singleton(soa) loose_compressed floordiv batch structured nonordered
    crdWidth complex< tensor<?x linalg.conv linalg.pooling tensor.extract_slice tensor.pad
    tensor.concat sparse_tensor.foreach #sparse_tensor<slice #loom.format masked
    tensor.expand_shape
    """.split(),  # noqa: SIM905
)
def test_programs_are_varied(programs, feature):
    assert any(feature in program.text for program in programs)


def test_a_seed_gives_the_same_program_in_any_process(programs):
    code = (
        "from passloom.check.generate import *\n"
        "print(*(generate(seed).text for seed in program_seeds(0, 40)), sep='', end='')"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed == "".join(program.text for program in programs[:40])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_can_be_chosen(family):
    for seed in range(5):
        program = generate(seed, [family, "specifier"])
        assert program.family in (family, "specifier")
        assert generate(seed, [program.family]) == program


def test_upstreams_dropped_effect_is_found_and_reduced():
    trial = Trial((Native("sparse-space-collapse"),))
    findings = Campaign(trial).run(program_seeds(101, 200))
    found = next(each for each in findings if each.verdict.cause in ("lost output", "lost write"))
    findings.close()
    with Reducer(Settings()) as reducer, Checker() as checker:
        failure = reducer.failure(Source.of(found.program.text), trial, found.verdict)
        *_, smallest = reducer.reduce(failure)
        test = lit_test(smallest, Path())
        assert len(test.splitlines()) < 25
        assert checker.check(test, "sparse-space-collapse").cause == found.verdict.cause
        assert checker.check(test, "loom-space-collapse").kind is Kind.SAME


def test_a_short_campaign_through_our_passes(capsys):
    code, report, progress = run(capsys, "--generate", 50, "--seed", 1, *OURS, "-j", 1)
    assert (code, report.splitlines()[0]) == (0, "50 programs: 50 same")
    assert "checked 50 of 50" in progress


@pytest.mark.parametrize(
    "flags",
    [["--loom-lower=threads=2"], ["--family=gpu", "--loom-lower=target=cuda until=scheduled"]],
)
def test_a_short_campaign_down_to_native_code(capsys, flags):
    code, report, _ = run(capsys, "--generate", 6, "--seed", 2, *flags)
    assert code == 0, report
    assert "6 ran as native code" in report


def test_failures_are_grouped_alike_on_any_number_of_cores(capsys, tmp_path):
    flags = ["--generate", 12, "--seed", 3, "--family", "iterate", UPSTREAM]
    alone_code, alone, _ = run(capsys, *flags, "-j", 1)
    code, report, _ = run(capsys, *flags, "-j", 2, "-o", tmp_path / "tests")
    *groups, summary = report.split("\n\n")

    def repeatable(text):
        """Upstream's pass also reads freed memory, and then dies of one signal or another."""
        return [each for each in text.split("\n\n") if ": crashed: " not in each]

    assert (alone_code, repeatable(alone)) == (code, repeatable(report))
    counts = [int(group.split()[0]) for group in groups]
    assert code == 1 and max(counts) > 1
    assert summary.startswith(f"12 programs: {12 - sum(counts)} same")
    assert len(list((tmp_path / "tests").glob("*.mlir"))) == len(groups)

    repeat = re.search("repeat with: (.*)", groups[0])[1]
    _, again, _ = run(capsys, *repeat.split(), UPSTREAM)
    assert again.partition(": ")[2].startswith(groups[0].partition(": ")[2].partition(repeat)[0])


def test_a_pass_that_refuses_every_program_is_not_called_right(capsys):
    code, report, _ = run(capsys, "--generate", 3, "--loom-check-lowered")
    assert code == 2
    assert "3 programs: 3 cannot tell" in report


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--generate 0", "--generate must be at least 1"),
        ("--generate 5 --jobs 0", "--jobs must be at least 1"),
        ("--generate 5 --family tiles", "unknown family 'tiles': the families are iterate"),
        ("--generate 5 kernel.mlir", "it takes no FILE"),
        (f"--generate 5 -o {__file__}", "cannot make the directory"),
        ("--generate 5 --no-such-pass", "'no-such-pass' does not refer to a registered pass"),
        ("kernel.mlir --family linalg", "need --generate"),
    ],
)
def test_wrong_flags(capsys, flags, message):
    code, report, errors = run(capsys, *flags.split(), "--cse")
    assert (code, report) == (2, "")
    assert message in errors
