"""The fixtures that pytest offers wherever passloom is installed."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from passloom import testing


@pytest.fixture(scope="session")
def assert_preserves() -> Callable[..., Any]:
    """`assert_preserves(source, passes)` fails if the passes change what the program means.

    With `prove=True` it also fails unless that is proved.
    """
    return testing.assert_preserves


@pytest.fixture
def filecheck(request: pytest.FixtureRequest) -> Callable[..., None]:
    """`filecheck(output, checks=None, *flags)`. By default the checks are the test's own lines."""

    def check(output: object, checks: str | Path | None = None, *flags: str) -> None:
        __tracebackhide__ = True
        if checks is None:
            lines, first = inspect.getsourcelines(request.function)
            checks = "\n" * (first - 1) + "".join(lines)  # So that a failure names the right line.
        testing.filecheck(output, checks, *flags)

    return check
