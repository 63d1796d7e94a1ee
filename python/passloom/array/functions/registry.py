"""Which function stands in for each of NumPy's, and how one is run."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from passloom.array.calls import Settings
from passloom.array.einsum import numpy_einsum
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.maps import mapped
from passloom.array.graph.nodes import Node
from passloom.array.staging import Staged
from passloom.array.tracing import Traced

_Function = TypeVar("_Function", bound=Callable[..., Any])

_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {np.einsum: numpy_einsum}
"""By NumPy's own."""


@functools.lru_cache(maxsize=1024)
def staged(function: Callable[..., Node], count: int, *rest: Any, **keywords: Any) -> Staged:
    """`function` takes that many nodes first."""
    name = function.__name__.strip("_").removesuffix("_of")

    def build(nodes: Sequence[Node]) -> tuple[list[Node], None]:
        try:
            inspect.signature(function).bind(*nodes, *rest, **keywords)
        except TypeError as error:
            raise UnsupportedError(f"passloom's {name} does not take these: {error}") from None
        return [function(*nodes, *rest, **keywords)], None

    names = [f"operand {number}" for number in range(count)]
    # A remark is for whoever can change the formula, and here that is passloom.
    settings = Settings("operation", keywords.get("name", name), logs_remarks=False)
    return Staged(build, settings, names)


def run(
    function: Callable[..., Node], arrays: Sequence[Any], /, *rest: Any, **keywords: Any
) -> Any:
    """Compiles and runs it, or adds it to the graph if an array is traced."""
    options = {key: frozen(value) for key, value in keywords.items() if value is not _NOT_GIVEN}
    return staged(function, len(arrays), *map(frozen, rest), **options)(*arrays)


def frozen(option: Any) -> Any:
    if isinstance(option, list | tuple) or (isinstance(option, np.ndarray) and option.ndim):
        return tuple(map(frozen, option))
    return operator.index(option) if isinstance(option, Traced | np.ndarray) else option


def on_nodes(*numpys: Callable[..., Any], arrays: int = 1) -> Callable[[_Function], _Function]:
    """For a function whose first arguments are that many nodes."""

    def register(function: _Function) -> _Function:
        def ours(*arguments: Any, **keywords: Any) -> Any:
            return run(function, arguments[:arrays], *arguments[arrays:], **keywords)

        FUNCTIONS.update(dict.fromkeys(numpys, ours))
        return function

    return register


def on_arrays(*numpys: Callable[..., Any]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(numpys, function))
        return function

    return register


def strong(node: Node) -> Node:
    """As a NumPy scalar, if it is a Python number."""
    return mapped("same", [node], node.dtype) if node.is_weak else node


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """None stands for all."""
    try:
        return np.lib.array_utils.normalize_axis_tuple(range(rank) if axis is None else axis, rank)
    except ValueError as error:
        raise ShapeError(str(error)) from None


def one_axis(axis: int, rank: int) -> int:
    return axes_of(operator.index(axis), rank)[0]
