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
from passloom_plugin.core.errors import PassloomError

_DEFAULT_SECONDS = 300.0


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reducing").add_argument
    add("--reduce", action="store_true", help="shrink a failure, and write it as a lit test")
    add(
        "--reduce-time",
        type=float,
        default=_DEFAULT_SECONDS,
        metavar="SECONDS",
        help="after this long on one failure, take the smallest so far (default: %(default)g)",
    )
    add(
        "-o",
        dest="output",
        default="-",
        metavar="PATH",
        help="the file for the test, or with --generate a directory for them; - is stdout",
    )


def check_flags(flags: argparse.Namespace) -> None:
    """Finds what would otherwise show only after the work is done."""
    if not flags.reduce_time > 0:
        raise PassloomError(f"--reduce-time must be positive, not {flags.reduce_time:g}")
    if flags.output == "-" or flags.generate is not None:
        return
    if not flags.reduce:
        raise PassloomError("-o needs --reduce or --generate: a plain check writes no file")
    if (path := Path(flags.output)).is_dir() or not path.parent.is_dir():
        problem = "it is a directory" if path.is_dir() else f"there is no directory '{path.parent}'"
        raise PassloomError(f"cannot write '{path}': {problem}")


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
