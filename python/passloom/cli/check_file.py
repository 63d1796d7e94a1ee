"""`passloom-check FILE`."""

import argparse

from passloom.check.trial import Trial
from passloom.cli import check_reduce
from passloom.pipeline.source import Source
from passloom.workers import Worker


def run(flags: argparse.Namespace, trial: Trial, worker: Worker) -> int:
    codes = set()
    with trial.settings.new_checker(worker) as checker:
        source = Source.from_argument(flags.file)
        for part in source.split(flags.split_input_file) if flags.split_input_file else [source]:
            verdict = checker.check(
                part,
                trial.steps,
                entry=flags.entry,
                arguments=flags.args or None,
                seed=flags.seed,
                native=flags.native,
                prove=trial.prove or False,
            )
            if flags.reduce and verdict.is_failure:
                return check_reduce.run(flags, trial, part, verdict)
            print(verdict, flush=True)
            codes.add(verdict.kind.exit_code)
    return 1 if 1 in codes else max(codes)
