"""Reads the command line of `passloom-opt`, which is that of `mlir-opt`, and the like."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import NoReturn

from passloom.cli.missing_flags import refuse_missing_flags
from passloom.cli.pass_list import pass_list
from passloom.cli.plugins import add_plugin_flags, dialect_list, load_plugins
from passloom.cli.version import version_text
from passloom.pipeline.pipeline import top_level
from passloom.pipeline.steps import MODULE, Step, expand, named_pass
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.registry import find_pass

DEFAULT_MARKER = "// -----"

_COMMON_SWITCHES = {
    "--help": "list the flags and the passes",
    "--version": "print the versions of passloom and MLIR",
    "--list-passes": "list the passes",
    "--show-dialects": "list the dialects",
}
_SWITCHES = {
    "--mlir-print-op-on-diagnostic": "show the op in a note (on unless =false)",
    "--allow-unregistered-dialect": "accept ops of unknown dialects",
    "--dump-pass-pipeline": "print the pipeline that will run",
    "--emit-bytecode": "write bytecode instead of text",
    "--mlir-disable-threading": "has no effect: passes run on one thread",
    "--mlir-pretty-debuginfo": "print locations in a readable form",
    "--mlir-print-debuginfo": "print locations",
    "--mlir-print-ir-after-all": "print the IR after each pass",
    "--mlir-print-ir-after-change": "print it after a pass only if it changed",
    "--mlir-print-ir-after-failure": "print the IR after a pass that fails",
    "--mlir-print-ir-before-all": "print the IR before each pass",
    "--mlir-print-ir-module-scope": "print the whole module around a nested pass",
    "--mlir-print-local-scope": "print without aliases",
    "--mlir-print-op-generic": "print ops in the generic form",
    "--mlir-print-skip-regions": "print ops without their regions",
    "--mlir-timing": "report the time of each pass",
    "--mlir-use-nameloc-as-prefix": "name values after their locations",
    "--verify-each": "verify the IR after each pass (on unless =false)",
}
# What a flag means when no `=value` follows it. The next word is never its value.
_IMPLIED = {"--split-input-file": DEFAULT_MARKER, "--verify-diagnostics": "all"}
_IMPLIED |= dict.fromkeys(_COMMON_SWITCHES | _SWITCHES, "true")


class FlagParser(argparse.ArgumentParser):
    """For a command that takes a file and passes."""

    def __init__(self, name: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            name,
            "%(prog)s [flags] [--PASS[=OPTIONS] ...] [FILE]",
            f"{description} Flags take one dash or two.",
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
            allow_abbrev=False,
        )
        add = self.add_argument
        add("file", nargs="?", default="-", metavar="FILE", help="text or bytecode; - is stdin")
        add(
            "--pass-pipeline", "-p", metavar="TEXT", help="such as 'builtin.module(func.func(cse))'"
        )
        add_plugin_flags(self)
        add(
            "--split-input-file",
            metavar="[=MARKER]",
            help="treat each part of the input on its own",
        )
        self.add_switches(_COMMON_SWITCHES)

    def add_switches(self, switches: Mapping[str, str]) -> None:
        for name, text in switches.items():
            self.add_argument(
                name, type=boolean, default="on unless" in text, metavar="", help=text
            )

    def error(self, message: str) -> NoReturn:
        raise PassloomError(message)


def build_parser() -> argparse.ArgumentParser:
    parser = FlagParser("passloom-opt", "mlir-opt with Python passes.")
    add = parser.add_argument
    add("-o", dest="output", default="-", metavar="FILE", help="where to write; - is stdout")
    add("--output-split-marker", default=DEFAULT_MARKER, metavar="MARKER", help="between the parts")
    add(
        "--verify-diagnostics",
        choices=["all", "only-expected"],
        metavar="[=only-expected]",
        help="check diagnostics against expected-* comments",
    )
    for when in ("before", "after"):
        add(
            f"--mlir-print-ir-{when}",
            action="extend",
            type=lambda names: names.split(","),
            default=[],
            metavar="PASS,...",
            help=f"print the IR {when} these passes",
        )
    add("--emit-bytecode-version", type=int, metavar="N", help="the bytecode version to write")
    add("--mlir-elide-elementsattrs-if-larger", type=int, metavar="N", help="elide large constants")
    parser.add_switches(_SWITCHES)
    return parser


def parse_flags(
    arguments: Sequence[str], parser: argparse.ArgumentParser | None = None
) -> tuple[argparse.Namespace, list[tuple[str, str]]]:
    """The tool's own flags, and the name and options of each other flag, which must be a pass."""
    parser = parser or build_parser()
    own, passes, known = [], [], parser._option_string_actions
    for argument in arguments:
        if argument == "-" or not argument.startswith("-"):
            own.append(argument)
            continue
        name, equals, value = argument.lstrip("-").partition("=")
        flag = "--help" if name == "h" else f"-{name}" if len(name) == 1 else f"--{name}"
        if flag in known:
            has_value = equals or flag in _IMPLIED
            own.append(f"{flag}={value if equals else _IMPLIED[flag]}" if has_value else flag)
        elif argument[:2] in known and not _may_be_pass(name, arguments):
            own.append(f"{argument[:2]}={argument[2:]}")
        else:
            passes.append((name, value))
    flags, extra = parser.parse_known_intermixed_args(own)
    if extra:  # Perhaps the value of a flag that was taken for a pass.
        refuse_missing_flags(name for name, _ in passes)
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    return flags, passes


def obey_common_flags(flags: argparse.Namespace, parser: argparse.ArgumentParser) -> bool:
    """Loads the plugins, and prints any help or version. Returns whether that ends the command."""
    load_plugins(flags)
    if flags.version:
        print(version_text())
    elif flags.show_dialects:
        print(dialect_list())
    elif flags.help or flags.list_passes:
        print(*([parser.format_help()] if flags.help else []), pass_list(), sep="\n")
    return bool(flags.version or flags.show_dialects or flags.help or flags.list_passes)


def _may_be_pass(word: str, arguments: Sequence[str]) -> bool:
    """Tells `-one-shot-bufferize`, even if misspelt, from `-j2`, `-oout.mlir` and `-emain`."""
    if not re.fullmatch(r"\w[\w-]*", word) or word[1:].isdigit():
        return False
    has_plugin = any("load-pass-plugin" in each for each in arguments)
    return "-" in word or has_plugin or find_pass(word) is not None


def steps_of(pipeline: str | None, passes: list[tuple[str, str]]) -> tuple[Step, ...]:
    """From `--pass-pipeline`, or from the flags that name passes."""
    refuse_missing_flags(name for name, _ in passes)
    if pipeline is None:
        return tuple(expand(named_pass(name, options) for name, options in passes))
    if passes:
        raise PassloomError(f"'--pass-pipeline' cannot be used with the flag '--{passes[0][0]}'")
    steps = list(expand([pipeline]))
    if top_level(steps) == tuple(steps) and steps:
        raise PassloomError(f"wrap the pipeline in the op it runs on: '{MODULE}({pipeline})'")
    return top_level(steps)


def boolean(text: str) -> bool:
    return ("false", "0", "true", "1").index(text.lower()) > 1
