"""The flags of `passloom-check`. Reading them takes none of the checker's slow imports."""

import argparse
from pathlib import Path

from passloom.check.defaults import DEFAULT_MEMORY, DEFAULT_SECONDS, FAMILIES, Bounds
from passloom.cli.opt_flags import FlagParser
from passloom_plugin.core.errors import PassloomError

_REDUCE_SECONDS = 300.0
_EXIT_CODES = """exit codes:
  0  the same, on every input that was tried; with --prove, proved
  1  different, or a pass crashed, hung or left invalid IR
  2  cannot tell, or the command line is wrong
"""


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
    _add_proving(parser)
    _add_generating(parser)
    _add_reducing(parser)
    return parser


def validate(flags: argparse.Namespace) -> None:
    """Finds what would otherwise show only after the work is done."""
    _validate_generating(flags)
    _validate_reducing(flags)


def _add_proving(parser: argparse.ArgumentParser) -> None:
    add, default = parser.add_argument_group("proving").add_argument, Bounds()
    add("--prove", action="store_true", help="prove it for all values, with an SMT solver")
    add(
        "--prove-size",
        type=int,
        metavar="N",
        help=f"cover dynamic sizes and loop counts up to N (default: {default.size})",
    )
    add(
        "--prove-cases",
        type=int,
        metavar="N",
        help=f"go through at most N shapes and patterns (default: {default.cases})",
    )


def bounds_of(flags: argparse.Namespace) -> Bounds | None:
    given = {name: getattr(flags, f"prove_{name}") for name in Bounds._fields}
    given = {name: number for name, number in given.items() if number is not None}
    if given and not flags.prove:
        raise PassloomError("--prove-size and --prove-cases need --prove")
    return Bounds(**given) if flags.prove else None


def _add_generating(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("generating").add_argument
    add("--generate", type=int, metavar="N", help="check N random programs, in the place of FILE")
    add(
        "--family",
        action="extend",
        type=lambda names: names.split(","),
        metavar="NAME,...",
        help=f"generate only these: {', '.join(FAMILIES)}",
    )
    add("--all-inputs", action="store_true", help="try each program on all inputs, not on four")
    add("--jobs", "-j", type=int, metavar="N", help="processes to use (default: one for each core)")


def _validate_generating(flags: argparse.Namespace) -> None:
    if flags.generate is None:
        if flags.family is not None or flags.jobs is not None or flags.all_inputs:
            raise PassloomError("--family, --all-inputs and --jobs need --generate")
        return
    for name, least in {"generate": 1, "jobs": 1, "seed": 0}.items():
        if (number := getattr(flags, name)) is not None and number < least:
            raise PassloomError(f"--{name} must be at least {least}, not {number}")
    if flags.file != "-" or flags.entry or flags.args or flags.split_input_file:
        raise PassloomError(
            "--generate makes its own programs: it takes no FILE, --entry, --args "
            "or --split-input-file"
        )
    for name in set(flags.family or ()) - set(FAMILIES):
        raise PassloomError(f"unknown family '{name}': the families are {', '.join(FAMILIES)}")


def _add_reducing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reducing").add_argument
    add("--reduce", action="store_true", help="shrink a failure, and write it as a lit test")
    add(
        "--reduce-time",
        type=float,
        default=_REDUCE_SECONDS,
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


def _validate_reducing(flags: argparse.Namespace) -> None:
    if not flags.reduce_time > 0:
        raise PassloomError(f"--reduce-time must be positive, not {flags.reduce_time:g}")
    if flags.output == "-" or flags.generate is not None:
        return
    if not flags.reduce:
        raise PassloomError("-o needs --reduce or --generate: a plain check writes no file")
    if (path := Path(flags.output)).is_dir() or not path.parent.is_dir():
        problem = "it is a directory" if path.is_dir() else f"there is no directory '{path.parent}'"
        raise PassloomError(f"cannot write '{path}': {problem}")
