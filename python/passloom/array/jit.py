"""`passloom.jit` and `passloom.grad`."""

import functools
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any, overload

import numpy as np

from passloom.array.calls import Call, Rebuild, Settings
from passloom.array.graph.errors import ShapeError, UnsupportedError, users_line
from passloom.array.graph.gradients import gradients
from passloom.array.graph.nodes import Node, Variable
from passloom.array.graph.numbers import constant
from passloom.array.planner.contractions import Options
from passloom.array.staging import Staged
from passloom.array.tracing import Traced, as_node, current
from passloom.array.trees import Structure, flatten, unflatten
from passloom.runtime.kernel import Kernel
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError

Function = Callable[..., Any]

_ARRAYS = (np.ndarray, Tensor, float, int, np.generic, complex, Traced)
_PLAIN = frozenset(_ARRAYS)
_MOST_STRUCTURES = 64


def is_array(data: Any) -> bool:
    """A bool is a setting, like a string or None."""
    if isinstance(data, _ARRAYS):
        return type(data) is not bool
    if isinstance(data, tuple | list | dict | type):
        return False
    return hasattr(data, "__array__") or (hasattr(data, "shape") and hasattr(data, "dtype"))


class Jit:
    """A function that runs as one kernel."""

    def __init__(
        self,
        function: Function,
        threads: int | None,
        passes: Mapping[str, Any] | None,
        fixed_sizes: int,
    ) -> None:
        if not isinstance(fixed_sizes, int | np.integer) or fixed_sizes is True or fixed_sizes < 0:
            raise PassloomError(f"fixed_sizes must be a size, such as 16, not {fixed_sizes!r}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._recipe: tuple[Any, ...] = Jit, function, threads, passes, fixed_sizes
        """What made it, and from which arguments."""
        title = getattr(function, "__name__", "function")
        name = title if title.isidentifier() and title.isascii() else "function"
        self._settings = Settings(
            name, title, threads, passes, Options(fixed_sizes=int(fixed_sizes))
        )
        self._staged: dict[Structure, Staged] = {}
        self._by_count: dict[int, Staged] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if current.get() is not None:  # It becomes a part of the function that is being traced.
            return self._function(*arguments, **keywords)
        if not keywords and _PLAIN.issuperset(map(type, arguments)):  # They need no unpacking.
            if (staged := self._by_count.get(len(arguments))) is None:
                staged = self._by_count[len(arguments)] = self._stage(arguments, keywords, [])
            return staged.run(*arguments)
        leaves: list[Any] = []
        return self._stage(arguments, keywords, leaves).run(*leaves)

    def kernel(self, *arguments: Any, **keywords: Any) -> Kernel:
        """The one that a call with these arguments runs. Nothing is computed."""
        return self._call(arguments, keywords, []).kernel

    def arguments(self, *arguments: Any, **keywords: Any) -> list[Any]:
        """What that kernel takes: the arrays and numbers, and then any constants of the trace."""
        leaves: list[Any] = []
        return self._call(arguments, keywords, leaves).arguments(leaves)

    def __get__(self, instance: Any, owner: Any = None) -> Function:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        make, function, *options = self._recipe
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is not self:
            return make, (function, *options)
        # Another process may have another __main__, so cloudpickle must get to see the code.
        is_in_script = self.__module__ == "__main__" and isinstance(function, FunctionType)
        return (make, (self._undecorated, *options)) if is_in_script else name

    @functools.cached_property
    def _undecorated(self) -> Function:
        """A copy of the function under a name by which pickle finds it, as this has its own."""
        own = self._recipe[1]
        copy = FunctionType(own.__code__, own.__globals__, None, own.__defaults__, own.__closure__)
        copy.__kwdefaults__ = own.__kwdefaults__
        copy.__qualname__ = f"{own.__qualname__}._undecorated"
        return copy

    def _made_by(self, *recipe: Any) -> "Jit":
        self._recipe = recipe
        return self

    def _call(self, arguments: Any, keywords: Any, leaves: list[Any]) -> Call:
        return self._stage(arguments, keywords, leaves).call_for(leaves)

    def _stage(self, arguments: Any, keywords: Any, leaves: list[Any]) -> Staged:
        structure = flatten((arguments, keywords), is_array, leaves)
        try:
            staged = self._staged.get(structure)
        except TypeError as error:
            raise UnsupportedError(
                f"an argument that is no array must be hashable: {error}"
            ) from None
        if staged is None:
            if len(self._staged) >= _MOST_STRUCTURES:
                self._staged.clear()
            names = [f"argument {number}" for number in range(len(leaves))]
            build = functools.partial(self._trace, structure)
            staged = self._staged[structure] = Staged(build, self._settings, names)
        return staged

    def _trace(
        self, structure: Structure, nodes: Sequence[Node]
    ) -> tuple[list[Node], Rebuild | None]:
        arguments, keywords = unflatten(structure, (Traced(n, "an argument") for n in nodes))
        try:
            returned = self._function(*arguments, **keywords)
        except PassloomError as error:
            place = users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
            error.args = (f"{place.file}:{place.line}: {error}" if place else f"jit: {error}",)
            raise
        results: list[Any] = []
        packing = flatten(returned, is_array, results)
        rebuild = None if packing is None else functools.partial(unflatten, packing)
        return list(map(as_node, results)), rebuild


@overload
def jit(
    function: Function,
    *,
    threads: int | None = None,
    passes: Mapping[str, Any] | None = None,
    fixed_sizes: int = 0,
) -> Jit: ...
@overload
def jit(
    *, threads: int | None = None, passes: Mapping[str, Any] | None = None, fixed_sizes: int = 0
) -> Callable[[Function], Jit]: ...
def jit(
    function: Function | None = None,
    *,
    threads: int | None = None,
    passes: Mapping[str, Any] | None = None,
    fixed_sizes: int = 0,
) -> Jit | Callable[[Function], Jit]:
    """Compiles a function of tensors, arrays and numbers into one kernel, which serves all sizes.

    The arguments and the results may be nested in tuples, lists and dicts. `threads` and `passes`
    are as for `passloom.compile`. With `fixed_sizes=16`, a kernel serves only one size of each
    axis of a dense argument that has up to 16 elements, and runs such short loops faster.
    """
    if function is None:
        return lambda function: Jit(function, threads, passes, fixed_sizes)
    return Jit(function, threads, passes, fixed_sizes)


def grad(function: Function, argnums: int | Sequence[int] = 0) -> Jit:
    """A function that gives the gradient of `function`, whose result must be one real number.

    That for a sparse argument is a `Tensor` with its pattern: the derivative by each stored value.
    """
    both = value_and_grad(function, argnums)

    @functools.wraps(function, updated=())
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        return both(*arguments, **keywords)[1]

    return _with_options_of(function, gradient)._made_by(grad, function, argnums)


def value_and_grad(function: Function, argnums: int | Sequence[int] = 0) -> Jit:
    """Like `grad`, but the new function gives the value too, and shares the work."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function, updated=())
    def both(*arguments: Any, **keywords: Any) -> Any:
        if not all(-len(arguments) <= number < len(arguments) for number in numbers):
            raise PassloomError(f"argnums is {argnums}, but there are {len(arguments)} argument(s)")
        leaves: list[Any] = []
        structure = flatten(tuple(arguments[number] for number in numbers), is_array, leaves)
        variables = [_variable(as_node(each)) for each in leaves]
        given = list(arguments)
        packed = unflatten(structure, (Traced(each, "an argument") for each in variables))
        for number, tree in zip(numbers, packed, strict=True):
            given[number] = tree
        value = function(*given, **keywords)
        if not is_array(value) or (result := as_node(value)).shape or result.dtype.kind != "f":
            raise ShapeError(f"grad needs a function that returns one real number, not {value!r}")
        found = gradients([result], [constant(1, result.dtype)], variables)
        trees = unflatten(structure, map(Traced, found))
        return value, trees[0] if isinstance(argnums, int) else trees

    return _with_options_of(function, both)._made_by(value_and_grad, function, argnums)


def _with_options_of(model: Function, function: Function) -> Jit:
    if not isinstance(model, Jit):
        return jit(function)
    own = model._settings
    return Jit(function, own.threads, own.passes, own.options.fixed_sizes)


def _variable(node: Node) -> Node:
    """A node of its own, as the function may also reach the same value in other ways."""
    return Variable(
        shape=node.shape,
        dtype=node.dtype,
        operands=(node,),
        op="same",
        gates=(0,) if node.sparsity else (),
        sparsity=node.sparsity and replace(node.sparsity, pattern=node.pattern),
    )
