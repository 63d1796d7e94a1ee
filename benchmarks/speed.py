"""A kernel's suite: its speed on each workload, beside the baseline and the peers."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import passloom
from benchmarks import references
from benchmarks.contest import (
    BASELINE,
    OURS,
    ByThreads,
    Contest,
    Entrant,
    Figures,
    Settings,
    cell,
    legend,
    quotients,
    speedups,
    summary,
    times,
)
from benchmarks.kernels import Kernel
from benchmarks.measure import EXAMPLES, Contender, print_table
from benchmarks.peers import Peer
from passloom.storage.arrays import aligned_copy

_MKL = "MKL"


def run(kernel: Kernel, settings: Settings) -> Figures:
    """Prints the table, and returns the geometric means."""
    rows, baseline_seconds = {}, {}
    for name, sparse in settings.workloads.of(kernel.family):
        contest = Contest(kernel, kernel.operands(sparse), settings.threads)
        baseline_seconds[name], rows[name] = _measure(contest, settings)
    if not rows:
        print(f"\n{kernel.title} runs on none of the chosen matrices.")
        return {}
    columns = next(iter(rows.values()))
    means = {column: summary([row[column] for row in rows.values()]) for column in columns}
    _print(kernel, settings, {**rows, "geometric mean": means}, baseline_seconds)
    return means


def _measure(contest: Contest, settings: Settings) -> tuple[float, Figures]:
    """The baseline's time, and the ratios."""
    kernel, peers = contest.kernel, settings.peers or ()
    entrants = [contest.baseline, *contest.ours()]
    if settings.peers is not None:
        entrants += references.entrants(contest)
    entrants += [entrant for peer in peers for entrant in contest.of_peer(peer)]
    seconds = times(entrants, settings.rounds_for(kernel))
    ratios = speedups(seconds)
    if _MKL in seconds:
        mkl = next(peer for peer in peers if peer.NAME == _MKL)
        ratios[f"{OURS} over {_MKL}"] = (
            _over_reusing(mkl, contest, settings.rounds_for(kernel))
            if kernel.example_into
            else quotients(seconds[_MKL], seconds[OURS])
        )
    return seconds[BASELINE][1], ratios


def _over_reusing(mkl: Peer, contest: Contest, rounds: int) -> ByThreads:
    """MKL is meant to write into the caller's array, so here both sides do."""
    kernel, (matrix, operand) = contest.kernel, contest.operands
    # Both sides get the same dense arrays, which start on cache lines.
    wrapped, operand, out = contest.wrapped[0], mkl.wrap(operand), aligned_copy(contest.expected)

    def ours(compiled: passloom.Kernel) -> Any:
        compiled(wrapped, operand, out)
        return out

    def entered(name: str, threads: int, run: Contender, peer: Peer | None = None) -> Entrant:
        out.fill(np.nan)  # Or one contender's result would vouch for the next.
        return contest.checked(Entrant(name, threads, run, peer))

    entrants, source = [], EXAMPLES / f"{kernel.example_into}.mlir"
    for count in contest.threads:
        mkl.use_threads(count)
        theirs = mkl.KERNELS[kernel.formula](mkl.wrap(matrix), operand, out)
        compiled = passloom.compile(source, threads=count, fallback=False)
        entrants += [
            entered(OURS, count, partial(ours, compiled)),
            entered(_MKL, count, theirs, mkl),
        ]
    seconds = times(entrants, rounds)
    return quotients(seconds[_MKL], seconds[OURS])


def _print(
    kernel: Kernel, settings: Settings, rows: Mapping[str, Figures], seconds: Mapping[str, float]
) -> None:
    columns = list(next(iter(rows.values())))
    durations = {name: f"{took * 1e3:.3f} ms" for name, took in seconds.items()}
    cells = [[name, durations.get(name, ""), *map(cell, rows[name].values())] for name in rows]
    if list(settings.threads) == [1, 2]:
        target = cell(dict(zip(settings.threads, kernel.target, strict=True)))
        cells.append(["target", "", *(target if column == OURS else "" for column in columns)])
    title = f"{kernel.title}: speed-up over {kernel.baseline_title}, {legend(settings.threads)}"
    print_table(title, ["", BASELINE, *columns], cells)
