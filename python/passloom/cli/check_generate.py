"""`passloom-check --generate`."""

import argparse
import os
import textwrap
from pathlib import Path

from passloom.check.campaign import Campaign, SymptomGroup, Tally
from passloom.check.generate import FAMILIES, program_seeds
from passloom.check.reduce import Reducer
from passloom.check.trial import Trial
from passloom.check.verdict import Kind
from passloom.cli.check_reduce import write_test
from passloom.cli.progress_line import ProgressLine
from passloom.pipeline.source import Source
from passloom_plugin.core.errors import PassloomError

_SEEDS_SHOWN = 5
_PROGRAMS_FOR_A_JOB = 10  # Fewer do not repay the start of a process.


def run(flags: argparse.Namespace, trial: Trial) -> int:
    directory = None if flags.output == "-" else Path(flags.output)
    if directory is not None:
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PassloomError(
                f"cannot make the directory '{directory}': {error.strerror}"
            ) from None
    tally = Tally()
    try:
        _fill(tally, flags, trial)
    finally:  # Also after Ctrl-C, which must not cost an hour's findings.
        if tally.kinds:
            print(*(_describe(group, flags) for group in tally.groups), _summary(tally), sep="\n\n")
    failing = [group.smallest for group in tally.groups if group.smallest.verdict.is_failure]
    if failing and (flags.reduce or directory is not None):
        with Reducer(trial.settings) as reducer:
            for each in failing:
                seed, verdict = each.program.seed, each.verdict
                name = f"{verdict.guilty_pass or 'passes'}-{verdict.kind.name.lower()}-{seed}.mlir"
                if directory is None:
                    print(f"\n// ----- {name}", flush=True)
                failure = reducer.failure(Source.of(each.program.text), trial, verdict, seed)
                write_test(reducer, failure, flags, directory and directory / name)
    return tally.exit_code


def _fill(tally: Tally, flags: argparse.Namespace, trial: Trial) -> None:
    count, cores = flags.generate, len(os.sched_getaffinity(0))
    jobs = min(flags.jobs or min(cores, 1 + count // _PROGRAMS_FOR_A_JOB), count)
    campaign = Campaign(trial, flags.family or FAMILIES, flags.all_inputs)
    findings = campaign.run(program_seeds(flags.seed, count), jobs)
    with ProgressLine() as progress:
        for done, finding in enumerate(findings, start=1):
            tally.add(finding)
            progress.update(
                f"checked {done} of {count}, {done / progress.seconds:.1f} a second: "
                f"{tally.failures} failed, {tally.kinds[Kind.UNKNOWN]} cannot tell"
            )


def _describe(group: SymptomGroup, flags: argparse.Namespace) -> str:
    program, others = group.smallest.program, sorted(group.seeds)
    others.remove(program.seed)
    family = f" --family {program.family}" if flags.family else ""
    lines = [f"repeat with: --generate 1 --seed {program.seed}{family}"]
    if others:
        more = ", ..." if len(others) > _SEEDS_SHOWN else ""
        lines.append(f"other seeds: {', '.join(map(str, others[:_SEEDS_SHOWN]))}{more}")
    headline = f"{_programs(len(group.seeds))}: {group.smallest.verdict}"
    return "\n".join([headline, textwrap.indent("\n".join(lines), "  ")])


def _summary(tally: Tally) -> str:
    kinds = ", ".join(f"{tally.kinds[kind]} {kind.value}" for kind in Kind if tally.kinds[kind])
    return (
        f"{_programs(tally.kinds.total())}: {kinds}\n"
        f"  the passes changed {tally.changed}, and {tally.native} ran as native code"
    )


def _programs(count: int) -> str:
    return f"{count} program{'s' * (count != 1)}"
