"""Lets `int(x)` and `float(x)` in an `interpret` method keep a symbol open.

Python makes both return a real number. So during a proof, the modules of users' dialects see
stand-ins under those names.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from passloom.check.interpreter.symbols import Symbol
from passloom.check.prove.numbers import converted
from passloom.check.prove.terms import DOUBLE
from passloom_plugin.core import registry


class _StandIn:
    def __init__(self, builtin: type, on_symbol: Any) -> None:
        self._builtin, self._on_symbol = builtin, on_symbol
        self.dtype = np.dtype(builtin)  # So that NumPy takes it for a dtype.

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and isinstance(symbol := arguments[0], Symbol):
            return self._on_symbol(symbol.item())  # type: ignore[attr-defined]
        return self._builtin(*arguments, **options)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._builtin)

    def __eq__(self, other: object) -> bool:
        return other in (self._builtin,) or other is self

    def __hash__(self) -> int:
        return hash(self._builtin)

    def __or__(self, other: Any) -> Any:
        return self._builtin | getattr(other, "_builtin", other)

    __ror__ = __or__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._builtin, name)


_STAND_INS = {
    "int": _StandIn(int, math.trunc),
    "float": _StandIn(float, lambda number: converted(number, DOUBLE)),
}


@contextmanager
def open_conversions() -> Iterator[None]:
    members = (each for dialect in registry.users_dialects() for each in dialect.members.values())
    methods = (each.interpret for each in members if hasattr(each, "interpret"))
    added = []
    for names in (each.__globals__ for each in methods):
        for name in _STAND_INS.keys() - names.keys():
            names[name] = _STAND_INS[name]
            added.append((names, name))
    try:
        yield
    finally:
        for names, name in added:
            del names[name]
