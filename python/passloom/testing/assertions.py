"""Assertions about passes, for pytest or any other runner."""

import functools
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mlir import ir

from passloom.check.checker import Checker
from passloom.check.defaults import DEFAULT_SECONDS, Bounds
from passloom.check.verdict import Verdict
from passloom.pipeline.pipeline import Passes
from passloom.pipeline.toolchain import program
from passloom.scratch import memory_file, path_of

_shared_checker = functools.lru_cache(maxsize=4)(Checker)


def assert_preserves(
    source: str | Path | ir.Module,
    passes: Passes,
    *,
    entry: str | None = None,
    arguments: Iterable[Sequence[Any]] | None = None,
    seed: int = 0,
    native: bool = False,
    prove: bool | Bounds = False,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float = DEFAULT_SECONDS,
) -> Verdict:
    """Fails with the checker's report unless the verdict is "same": "cannot tell" fails too.

    With `prove`, it must be "proved".

    The arguments are those of `Checker` and `Checker.check`. Calls share a worker process.
    """
    __tracebackhide__ = True
    checker = _shared_checker(timeout=timeout, rtol=rtol, atol=atol)
    verdict = checker.check(
        source, passes, entry=entry, arguments=arguments, seed=seed, native=native, prove=prove
    )
    if not verdict:
        raise AssertionError(str(verdict))
    return verdict


def filecheck(output: object, checks: str | Path, *flags: str) -> None:
    """Fails with LLVM's report unless `str(output)` matches the `CHECK` lines of `checks`.

    `flags` are FileCheck's, such as "--check-prefix=SIMD".
    """
    __tracebackhide__ = True
    with memory_file(checks.encode() if isinstance(checks, str) else b"") as file:
        path = path_of(file)
        done = subprocess.run(
            [program("FileCheck"), path if isinstance(checks, str) else checks, *flags],
            pass_fds=[file.fileno()],
            input=str(output),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    if done.returncode:
        raise AssertionError(done.stderr.replace(path, "<checks>").rstrip())
