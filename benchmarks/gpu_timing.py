"""The part of `scripts/gpu-check` that times generated kernels beside cuSPARSE.

Each matrix is a check of its own, so that a fault costs only its times. They wait in files for the
summary.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import passloom
from benchmarks import gpu_cusparse
from benchmarks.gpu_operands import MATRICES, fill
from benchmarks.gpu_products import PRODUCTS, Problem
from benchmarks.gpu_stopwatch import Stopwatch, Timing
from benchmarks.measure import print_table
from passloom.devices.cuda.device import the_device
from passloom.workers import note

_DEFAULT = "default"
_VARIANTS = (
    *(f"share={each}" for each in (0, 128, 256, 1024, 2048)),
    *(f"grain={each}" for each in (1, 2, 8)),
    *(f"block-size={each}" for each in (64, 256)),
    *(f"columns={each}" for each in (1, 2)),
)

_load = cache(passloom.load_kernel)  # The driver compiles the PTX at each load.


@dataclass(frozen=True)
class Scale:
    entries: tuple[int, ...] = (1_000_000, 7_000_000, 50_000_000)
    variants: tuple[str, ...] = _VARIANTS
    """Options of `loom-map-to-gpu`."""
    ballast_bytes: int = 2**27
    """More than the GPU's cache holds."""
    rounds: int = 3


def build(directory: Path, scale: Scale) -> None:
    for product in PRODUCTS:
        for options in "", *scale.variants:
            passes = {"loops": f"loom-map-to-gpu{{{options}}}"} if options else None
            kernel = passloom.compile(product.source, target="cuda", passes=passes)
            kernel.export(directory / product.name / (options or _DEFAULT))


def checks(directory: Path, scale: Scale) -> dict[str, Callable[[], object]]:
    timings: dict[str, Callable[[], object]] = {
        f"{kind}-{entries}": partial(_time_matrix, directory, kind, entries, scale)
        for entries in scale.entries
        for kind in MATRICES
    }
    return timings | {"summary": partial(_summarize, directory, list(timings))}


@dataclass(frozen=True)
class _Race:
    """One product on one matrix."""

    label: str
    target: float
    ours: dict[str, Timing]
    """By variant."""
    theirs: dict[str, Timing]
    """By algorithm."""

    def speedup(self, variant: str = _DEFAULT) -> float:
        return min(each.device for each in self.theirs.values()) / self.ours[variant].device

    @property
    def whole_speedup(self) -> float:
        return min(each.whole for each in self.theirs.values()) / self.ours[_DEFAULT].whole


def _time_matrix(directory: Path, kind: str, entries: int, scale: Scale) -> None:
    file = directory / f"{kind}-{entries}.json"
    file.unlink(missing_ok=True)
    device, matrix = the_device(), MATRICES[kind](entries)
    resident = passloom.tensor(matrix, device="cuda")
    referee = _Referee(Stopwatch(device, scale.ballast_bytes, scale.rounds))
    races = []
    with device.driver.current():
        for product in PRODUCTS:
            for width in product.widths:
                note(product.name)  # The check's time limit starts again.
                problem = Problem(device, product, matrix, resident, width)
                ours = referee.time_ours(problem, directory / product.name)
                theirs = dict(referee.time_theirs(problem))
                if _DEFAULT in ours and theirs:
                    races.append(_Race(problem.label, product.target, ours, theirs))
                del problem  # Before the next takes as much memory.
    file.write_text(json.dumps(list(map(vars, races))))
    _print_races(f"{kind}: {matrix.shape[0]} rows, {matrix.nnz} entries", races)
    if referee.faults:
        raise passloom.PassloomError("; ".join(referee.faults))


class _Referee:
    """Only a right result gets a time."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self.faults: list[str] = []

    def time_ours(self, problem: Problem, bundles: Path) -> dict[str, Timing]:
        right = {}
        for bundle in sorted(bundles.iterdir()):
            run = partial(_load(bundle), *problem.arguments)
            values = run()._buffers[-1]
            if problem.is_right(values):
                right[bundle.name] = run
            else:
                self.faults.append(f"{problem.label} ({bundle.name}) differs from SciPy")
            # Or the next variant could find the answer in its fresh memory.
            fill(values, np.full(1, np.nan, np.float32))
        return {name: self._stopwatch.time(run) for name, run in right.items()}

    def time_theirs(self, problem: Problem) -> Iterator[tuple[str, Timing]]:
        refusals, algorithms = [], gpu_cusparse.algorithms(problem)
        for name, algorithm in algorithms.items():
            with gpu_cusparse.Baseline(the_device(), problem) as baseline:
                try:
                    result = baseline.prepare(algorithm)
                    baseline.run()
                    if not problem.is_right(result, scales="U" not in problem.dense):
                        raise passloom.PassloomError("it differs from SciPy")
                except (passloom.PassloomError, MemoryError) as error:
                    refusals.append(f"{problem.label} on cuSPARSE ({name}): {error}")
                    print(refusals[-1])
                    continue
                yield name, self._stopwatch.time(baseline.run)
        if len(refusals) == len(algorithms):
            self.faults += refusals


def _print_races(title: str, races: list[_Race]) -> None:
    def fastest(timings: dict[str, Timing]) -> str:
        name = min(timings, key=timings.__getitem__)
        return f"{microseconds(timings[name])} ({name})"

    def microseconds(timing: Timing) -> str:
        return f"{timing.device * 1e6:.1f}" + ("" if timing.is_queued else "*")

    header = ["", "passloom", "cuSPARSE", "speed-up", "best variant", "whole call", "speed-up"]
    rows = [
        [
            race.label,
            microseconds(race.ours[_DEFAULT]),
            fastest(race.theirs),
            f"{race.speedup():.2f}",
            fastest(race.ours),
            f"{race.ours[_DEFAULT].whole * 1e6:.1f}",
            f"{race.whole_speedup:.2f}",
        ]
        for race in races
    ]
    print_table(f"{title}. In microseconds; * if the GPU may have waited for Python", header, rows)


def _summarize(directory: Path, names: list[str]) -> None:
    files = [file for name in names if (file := directory / f"{name}.json").exists()]
    grouped = defaultdict(list)
    for file in files:
        for race in map(_read_race, json.loads(file.read_text())):
            grouped[race.label].append(race)
    if not grouped:
        raise passloom.PassloomError("no matrix has been timed")
    rows, misses = [], []
    for label, races in grouped.items():
        speedups = {
            variant: geometric_mean(race.speedup(variant) for race in races)
            for variant in races[0].ours
            if all(variant in race.ours for race in races)
        }
        ranked = sorted(speedups, key=lambda variant: -speedups[variant])
        ranking = [[variant, f"{speedups[variant]:.2f}"] for variant in ranked]
        print_table(f"The variants of {label}", ["", "speed-up"], ranking)
        whole, target = geometric_mean(race.whole_speedup for race in races), races[0].target
        figures = (f"{each:.2f}" for each in (target, speedups[_DEFAULT], whole))
        rows.append([label, f"{len(races)} of {len(names)}", *figures, " at ".join(ranking[0])])
        if speedups[_DEFAULT] < target:
            misses.append(label)
    header = ["", "matrices", "target", "on the device", "whole call", "best variant"]
    print_table("Speed-ups over cuSPARSE, as geometric means", header, rows)
    if misses:
        raise passloom.PassloomError(f"slower than the targets for an H100: {', '.join(misses)}")


def _read_race(fields: dict[str, Any]) -> _Race:
    ours, theirs = (
        {name: Timing(*each) for name, each in fields[side].items()} for side in ("ours", "theirs")
    )
    return _Race(fields["label"], fields["target"], ours, theirs)
