"""`passloom-check`: does a program mean the same after some passes?"""

import argparse
import sys
from collections.abc import Sequence

from passloom.check.checker import DEFAULT_MEMORY, DEFAULT_SECONDS
from passloom.check.trial import Settings, Trial
from passloom.check.verdict import Kind
from passloom.cli import check_generate, check_reduce
from passloom.cli.command import exit_code
from passloom.cli.opt_flags import FlagParser, parse_flags, steps_of
from passloom.cli.pass_list import pass_list
from passloom.cli.version import version_text
from passloom.pipeline.source import Source
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.registry import load_plugin

_EXIT_CODES = """exit codes:
  0  the same, on every input that was tried
  1  different, or a pass crashed, hung or left invalid IR
  2  cannot tell, or the command line is wrong
"""


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    # An error must not give 1, which says that a pass is at fault.
    return exit_code("passloom-check", lambda: _check(words), Kind.UNKNOWN.exit_code)


def build_parser() -> argparse.ArgumentParser:
    parser = FlagParser(
        "passloom-check",
        "Run a program before and after some passes, and compare its results, the buffers that it\n"
        "writes and what it prints.",
        epilog=_EXIT_CODES,
    )
    add = parser.add_argument
    add("--entry", "-e", metavar="NAME", help="the function to call (default: each public one)")
    add(
        "--args",
        action="append",
        default=[],
        metavar="CALL",
        help="use these arguments, as in '@f(3, [1.5, 2])', like a line '// ARGS: CALL' in FILE",
    )
    add("--seed", type=int, default=0, metavar="S", help="varies what is generated (default: 0)")
    add("--native", action="store_true", help="also compile the result, and run that")
    add("--rtol", type=float, metavar="X", help="the relative tolerance for floats")
    add("--atol", type=float, metavar="X", help="the absolute tolerance for floats")
    add(
        "--timeout",
        type=float,
        default=DEFAULT_SECONDS,
        metavar="SECONDS",
        help="for each pass, and each run of the program (default: %(default)g)",
    )
    add(
        "--memory",
        type=int,
        default=DEFAULT_MEMORY >> 20,
        metavar="MIB",
        help="for each of them too (default: %(default)d)",
    )
    check_generate.add_flags(parser)
    check_reduce.add_flags(parser)
    return parser


def _check(arguments: Sequence[str]) -> int:
    parser = build_parser()
    flags, passes = parse_flags(arguments, parser)
    for plugin in flags.load_pass_plugin:
        load_plugin(plugin)
    if flags.version:
        print(version_text())
        return 0
    if flags.help or flags.list_passes:
        print(*([parser.format_help()] if flags.help else []), pass_list(), sep="\n")
        return 0
    if not (steps := steps_of(flags.pass_pipeline, passes)):
        raise PassloomError("name the passes to check, as in: passloom-check FILE --canonicalize")
    check_generate.check_flags(flags)
    check_reduce.check_flags(flags)
    settings = Settings(flags.timeout, flags.memory << 20, flags.rtol, flags.atol)
    trial = Trial(steps, flags.native, settings, tuple(flags.load_pass_plugin))
    return (_check_file if flags.generate is None else check_generate.run)(flags, trial)


def _check_file(flags: argparse.Namespace, trial: Trial) -> int:
    codes = set()
    with trial.settings.new_checker() as checker:
        source = Source.from_argument(flags.file)
        for part in source.split(flags.split_input_file) if flags.split_input_file else [source]:
            verdict = checker.check(
                part,
                trial.steps,
                entry=flags.entry,
                arguments=flags.args or None,
                seed=flags.seed,
                native=flags.native,
            )
            if flags.reduce and verdict.is_failure:
                return check_reduce.run(flags, trial, part, verdict)
            print(verdict, flush=True)
            codes.add(verdict.kind.exit_code)
    return 1 if 1 in codes else max(codes)
