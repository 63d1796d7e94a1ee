"""The gpu dialect."""

from typing import Any

from passloom.check.interpreter.errors import NotCoveredError


def launch_kernel(*_: object) -> list[Any]:
    raise NotCoveredError("there is no rule for a kernel")
