import argparse
import importlib.util
import os
from itertools import chain
from pathlib import Path

from benchmarks import (
    auto,
    calls,
    costs,
    foreign,
    formats,
    growth,
    leaks,
    loading,
    matrices,
    peers,
    programs,
    scaling,
    speed,
    windows,
)
from benchmarks.contest import Figures, Settings
from benchmarks.kernels import KERNELS, Kernel
from benchmarks.workloads import GENERATED, Workloads

_KERNEL_SUITES = tuple(dict.fromkeys(kernel.name.partition("-")[0] for kernel in KERNELS))
_SUITES = (
    *_KERNEL_SUITES,
    "auto",
    "formats",
    "foreign",
    "windows",
    "programs",
    "calls",
    "growth",
    "costs",
    "leaks",
    "loading",
    "scaling",
)
_PARTS = tuple(kernel.name for kernel in KERNELS if kernel.name not in _SUITES)


def main() -> None:
    parser = _parser()
    flags = parser.parse_args()
    suites = flags.suites or _SUITES
    if unknown := set(suites) - {*_SUITES, *_PARTS}:
        parser.error(f"unknown suite {unknown.pop()}")
    if min(flags.threads, flags.rounds) < 1 or not flags.scale >= 0.001:
        parser.error("--threads and --rounds must be at least 1, and --scale at least 0.001")
    kernels = {suite: _kernels_of(suite) for suite in suites}
    workloads = _workloads(parser, flags)
    if flags.chart:
        _check_chart(parser, flags.chart, [*chain(*kernels.values())], workloads)
    settings = Settings(
        workloads,
        threads=sorted({1, flags.threads}),
        rounds=flags.rounds,
        peers=peers.installed() if any(kernels.values()) and not flags.no_peers else None,
    )

    means: dict[str, Figures] = {}
    for suite in suites:
        if suite == "auto":
            auto.run(settings)
        elif suite == "formats":
            formats.run(settings)
        elif suite == "foreign":
            foreign.run(settings)
        elif suite == "windows":
            windows.run(flags.rounds, flags.scale)
        elif suite == "programs":
            programs.run(settings)
        elif suite == "calls":
            calls.run(settings)
        elif suite == "growth":
            growth.run(settings)
        elif suite == "costs":
            costs.run(flags.threads, flags.rounds)
        elif suite == "loading":
            loading.run(flags.rounds, flags.scale, flags.matrices)
        elif suite == "leaks":
            leaks.run(flags.threads, flags.scale)
        elif suite == "scaling":
            scaling.run()
        else:
            means |= {kernel.title: speed.run(kernel, settings) for kernel in kernels[suite]}
    if flags.chart:
        from benchmarks import chart  # It needs matplotlib, which is optional.

        chart.draw({title: figures for title, figures in means.items() if figures}, flags.chart)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Time passloom beside its peers. Every peer that is installed takes part.",
        allow_abbrev=False,  # The script looks for the flags that install something.
    )
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(_SUITES)} (default: all), or a part of one: {', '.join(_PARTS)}",
    )
    add(
        "--matrices",
        type=Path,
        metavar="DIR",
        help="add its real .mtx and .npz files of 50,000 entries or more",
    )
    add(
        "--only",
        type=lambda names: names.split(","),
        metavar="NAME[,NAME]",
        help=f"run on these alone: any of {', '.join(GENERATED)} and the names of those files",
    )
    add("--scale", type=float, default=1, help="multiplies the size of the generated matrices")
    add("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))), help="besides one")
    add("--rounds", type=int, default=15, help="turns for each contender; its best counts")
    add("--no-peers", action="store_true", help="time only passloom and the baseline")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the kernels' geometric means")
    for package in peers.PACKAGES:
        add(f"--{package.extra}", action="store_true", help=f"install {package.description} first")
    return parser


def _kernels_of(suite: str) -> list[Kernel]:
    return [kernel for kernel in KERNELS if suite in (kernel.name, kernel.name.partition("-")[0])]


def _workloads(parser: argparse.ArgumentParser, flags: argparse.Namespace) -> Workloads:
    if flags.matrices and not flags.matrices.is_dir():
        parser.error(f"{flags.matrices} is not a directory")
    files = matrices.read_all(flags.matrices) if flags.matrices else {}
    known = [*GENERATED, *files]
    if unknown := set(flags.only or ()) - set(known):
        parser.error(f"unknown matrix {unknown.pop()!r}; there are {', '.join(known)}")
    return Workloads(flags.only or known, files, flags.scale)


def _check_chart(
    parser: argparse.ArgumentParser, path: Path, kernels: list[Kernel], workloads: Workloads
) -> None:
    """Now, and not after a long run."""
    if path.suffix != ".svg" or not path.parent.is_dir():
        parser.error(f"--chart takes an .svg file in a directory that exists, not {path}")
    if not any(any(workloads.of(kernel.family)) for kernel in kernels):
        parser.error("--chart needs a kernel's suite, and a matrix that it runs on")
    if importlib.util.find_spec("matplotlib") is None:
        parser.error("--chart needs matplotlib, which scripts/bench installs for it")


main()
