"""Times contenders against each other, and prints tables."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "examples"

Contender = Callable[[], Any]

_BATCH_SECONDS = 0.02
# Long enough for the previous contender's threads to stop spinning.
_REST_SECONDS = 0.004


def race(
    contenders: Mapping[str, Contender], rounds: int, expected: Any = None
) -> dict[str, float]:
    """Each contender's least time for a call, taking turns so that all see the same machine."""
    calls = {}
    for name, run in contenders.items():
        run()
        if expected is not None:
            check(run, expected)
        calls[name] = math.ceil(_BATCH_SECONDS / _seconds(run, 1))
    best = dict.fromkeys(contenders, math.inf)
    order = random.Random(0)  # A fixed order would favour whoever follows a threaded contender.
    for _ in range(rounds):
        for name, run in order.sample(list(contenders.items()), len(contenders)):
            time.sleep(_REST_SECONDS)
            run()  # Each contender is timed with its threads awake and its data where it left it.
            best[name] = min(best[name], _seconds(run, calls[name]))
    return best


def check(run: Contender, expected: Any) -> None:
    result = run()
    tolerance = 1e4 * float(np.finfo(expected.dtype).eps) * np.abs(expected).max()
    if result.shape != expected.shape or not np.abs(result - expected).max() <= tolerance:
        raise AssertionError(f"{run} gives a wrong result")


def _seconds(run: Contender, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def print_ratios(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    """One row for each workload, and their geometric mean."""
    columns = list(next(iter(rows.values())))
    means = {c: statistics.geometric_mean(row[c] for row in rows.values()) for c in columns}
    table = {**rows, "geometric mean": means}
    cells = [[name, *(f"{row[column]:.2f}" for column in columns)] for name, row in table.items()]
    print_table(title, ["", *columns], cells)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in (header, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)
