"""`passloom-check`: does a program mean the same after some passes?"""

import argparse
import sys
from collections.abc import Sequence

from passloom.cli.check_flags import bounds_of, build_parser, validate
from passloom.cli.command import exit_code
from passloom.cli.opt_flags import obey_common_flags, parse_flags, steps_of
from passloom.pipeline.steps import Step
from passloom.workers import Worker
from passloom_plugin.core.errors import PassloomError

_CANNOT_TELL = 2  # An error must not give 1, which says that a pass is at fault.


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    return exit_code("passloom-check", lambda: _check(words), _CANNOT_TELL)


def _check(arguments: Sequence[str]) -> int:
    parser = build_parser()
    flags, passes = parse_flags(arguments, parser)
    if obey_common_flags(flags, parser):
        return 0
    validate(flags)
    if not (steps := steps_of(flags.pass_pipeline, passes)):
        raise PassloomError("name the passes to check, as in: passloom-check FILE --canonicalize")
    return _run(flags, steps)


def _run(flags: argparse.Namespace, steps: tuple[Step, ...]) -> int:
    bounds, worker = bounds_of(flags), Worker(["passloom.check.preload"], knows_dialects=True)
    if flags.generate is None:
        worker.start()  # Its imports take as long as those below, and so run beside them.
    # A mistake in the flags is reported without the wait for these.
    from passloom.check.trial import Settings, Trial
    from passloom.cli import check_file, check_generate

    settings = Settings(flags.timeout, flags.memory << 20, flags.rtol, flags.atol)
    trial = Trial(steps, flags.native, settings, bounds)
    if flags.generate is None:
        return check_file.run(flags, trial, worker)
    return check_generate.run(flags, trial)
