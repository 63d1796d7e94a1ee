"""How a `Tensor`'s operators reach their implementation, which compiles and so lies above it."""

from collections.abc import Callable
from typing import Any


class _Operations:
    """The functions of `passloom.array.protocols`. The package says how to get them."""

    load: Callable[[str], Any]

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, function := self.load(name))
        return function


operations = _Operations()
