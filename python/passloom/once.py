"""Makes a thing once for the whole process."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def once(make: Callable[P, T]) -> Callable[P, T]:
    """A cache whose racing callers all get one result. A lock could stay held after a fork."""
    made: dict[object, T] = {}

    @functools.wraps(make)
    def get(*key: P.args, **named: P.kwargs) -> T:
        return made[key] if key in made else made.setdefault(key, make(*key, **named))

    return get
