"""`passloom-run`: compiles a function and calls it."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from passloom.cli.command import run_command
from passloom.cli.plugins import add_plugin_flags, load_plugins
from passloom.cli.run_arguments import read_arguments
from passloom.cli.version import PrintVersion
from passloom.compiler.compiler import compile_source
from passloom.compiler.request import Options
from passloom.files import check_writable, save_all, write_text
from passloom.pipeline.progress import activity
from passloom.pipeline.source import Source
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.lowering.stages import STAGES


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("passloom-run", lambda: _run(_parser().parse_intermixed_args(arguments)))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PassloomError(f"{message} (see --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="passloom-run",
        description="Compile an MLIR function through passloom's passes and call it.",
    )
    # By itself argparse takes -1e-3 and -2j for flags.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf$)")
    add = parser.add_argument
    add("file", metavar="FILE", help="MLIR text or bytecode; - is stdin")
    add(
        "arguments",
        nargs="*",
        metavar="ARG",
        help="a file (.tns, .npy, .npz, or Matrix Market under any other name, also as .gz, .bz2 "
        "or .tar.gz), a number, or ones, zeros or random, which may have a shape: random:100x32",
    )
    add(
        "-e",
        "--entry",
        metavar="NAME",
        help="the function or kernel (default: main or the only one)",
    )
    add(
        "-o",
        dest="outputs",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="write a result to a .mtx, .tns, .npy or .npz file; repeat it for several results",
    )
    add(
        "--threads",
        type=int,
        metavar="N",
        help="the most threads to use (default: OMP_NUM_THREADS, or all cores)",
    )
    add("--target", default="cpu", metavar="cpu|cuda|vulkan", help="where to run (default: cpu)")
    add("--grid", type=_sides, metavar="X[,Y[,Z]]", help="a kernel's blocks (default: 1)")
    add("--block", type=_sides, metavar="X[,Y[,Z]]", help="a block's threads (default: a subgroup)")
    add("--library", metavar="host|cusparse", help="run products on this sparse library")
    add_plugin_flags(parser)
    add(
        "--after",
        action="append",
        default=[],
        type=_hook,
        metavar="STAGE=PIPELINE",
        help=f"run these passes after a stage: {', '.join(STAGES)}",
    )
    add("--export", type=Path, metavar="DIR", help="write a bundle there instead of running")
    add("--no-fallback", action="store_true", help="never use upstream's sparsifier")
    add("--no-reassociate", action="store_true", help="keep floating-point sums in order")
    add("--version", action=PrintVersion, help="print the versions of passloom and MLIR")
    return parser


def _hook(text: str) -> tuple[str, str]:
    stage, equals, pipeline = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected STAGE=PIPELINE, as in loops=cse, not '{text}'")
    return stage, pipeline


def _sides(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]+([,x][0-9]+){0,2}", text):
        raise argparse.ArgumentTypeError(f"expected one to three numbers, as in 4,2, not '{text}'")
    return tuple(map(int, re.split("[,x]", text)))


def _run(flags: argparse.Namespace) -> bool:
    if flags.export and (flags.arguments or flags.outputs):
        raise PassloomError("--export runs nothing, so it takes no arguments and no -o")
    options = Options(
        flags.entry,
        flags.target,
        flags.library,
        flags.threads,
        not flags.no_fallback,
        not flags.no_reassociate,
    )
    load_plugins(flags)
    passes: dict[str, list[str]] = {}
    for stage, pipeline in flags.after:
        passes.setdefault(stage, []).append(pipeline)
    kernel = compile_source(Source.from_argument(flags.file), options, passes or None)
    if flags.export:
        kernel.export(flags.export)
        return True
    signature = kernel.signature
    # A function with no results has its effect on its memref arguments.
    buffers = [each.number for each in signature.parameters if each.type.is_buffer]
    count = len(signature.results) or len(buffers)
    if flags.outputs and len(flags.outputs) != count:
        raise PassloomError(f"@{signature.name} has {count} result(s): give one -o for each")
    for path in flags.outputs:
        check_writable(path)

    arguments = read_arguments(signature, flags.arguments)
    with activity(f"the call of @{signature.name}"):
        returned = kernel(*arguments, grid=flags.grid, block=flags.block)
    results = [returned] if len(signature.results) == 1 else returned
    results = [arguments[number] for number in buffers] if results is None else results
    if flags.outputs:
        save_all(flags.outputs, results)
    else:
        for result in results:
            _show(result)
    return True


def _show(result: Any) -> None:
    """Everything for a pipe; for a person, NumPy's or SciPy's summary."""
    if sys.stdout.isatty() or isinstance(result, np.generic):
        print(result)
    else:
        write_text(sys.stdout, result)
