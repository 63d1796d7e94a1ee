"""`passloom-check --reduce`."""

import argparse
import sys
from pathlib import Path

from passloom.check.reduce import Failure, Reducer, UnsteadyError, lit_test
from passloom.check.trial import Trial
from passloom.check.verdict import Verdict
from passloom.cli.progress_line import ProgressLine
from passloom.pipeline.source import Source
from passloom.replacing import replacing


def run(flags: argparse.Namespace, trial: Trial, source: Source, verdict: Verdict) -> int:
    path = None if flags.output == "-" else Path(flags.output)
    print(verdict, file=sys.stderr if path is None else sys.stdout, flush=True)
    with Reducer(trial.settings) as reducer:
        failure = reducer.failure(source, trial, verdict, flags.seed)
        write_test(reducer, failure, flags, path)
    return verdict.kind.exit_code


def write_test(
    reducer: Reducer, failure: Failure, flags: argparse.Namespace, path: Path | None
) -> None:
    """Reduces `failure` if the flags say so. After Ctrl-C the smallest so far is written."""
    try:
        if flags.reduce:
            lines = _line_count(failure)
            with ProgressLine() as progress:
                for tries, failure in enumerate(reducer.reduce(failure), start=1):  # noqa: B020
                    progress.update(
                        f"reduced {lines} lines to {_line_count(failure)}, {tries} tries"
                    )
                    if progress.seconds > flags.reduce_time:
                        progress.update(f"--reduce-time is up at {_line_count(failure)} lines")
                        break
    except UnsteadyError as error:
        print(error, file=sys.stderr)
    finally:
        if path is None:
            sys.stdout.write(lit_test(failure, Path.cwd()))
        else:
            with replacing(path) as file:
                file.write(lit_test(failure, path.parent).encode())
            print(f"wrote {path}", file=sys.stderr)


def _line_count(failure: Failure) -> int:
    return len(failure.example.text.strip().splitlines())
