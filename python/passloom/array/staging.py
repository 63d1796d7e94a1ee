"""Runs a function of graph nodes on real data. Operators, `jit` and `einsum` all come here."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from passloom.array import autograd
from passloom.array.calls import Build, Call, Rebuild, Settings
from passloom.array.graph.axes import refill
from passloom.array.graph.errors import UnsupportedError, as_numpy_would
from passloom.array.graph.maps import cast
from passloom.array.graph.nodes import Input, Node, Size
from passloom.array.graph.recalling import substituted
from passloom.array.operands import MALFORMED, OperandTraits, fingerprint
from passloom.array.recording import Recording
from passloom.array.tracing import Traced, as_node, current, tracing
from passloom.compiler.request import thread_count
from passloom.devices.names import name_of
from passloom.storage.foreign import is_on_gpu
from passloom.storage.residence import as_tensor, device_of
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError

_MOST_REMEMBERED = 256
_Read = TypeVar("_Read")


class Staged:
    """It is traced once for each set of shapes, formats and dtypes. Traces share their kernels."""

    def __init__(self, build: Build, settings: Settings, names: Sequence[str]) -> None:
        self.build, self.settings, self.names = build, settings, names
        self._runners: dict[Hashable, Callable[..., Any]] = {}
        """By the arguments' fingerprints."""
        self._calls: dict[Hashable, Call] = {}
        self._peeked: set[int] = set()
        """The arguments whose number, or whose count of entries, a trace has depended on."""
        self._recordings: dict[Hashable, Recording] = {}
        self.refilled = functools.lru_cache(maxsize=16)(self._refilled)

    def run(self, *arguments: Any) -> Any:
        key: Hashable
        try:
            run = self._runners.get(key := tuple(map(fingerprint, arguments)))
        except (PassloomError, *MALFORMED):
            run = key = None  # It is traced or foreign, or the long way finds what is amiss.
        if run is None:
            return self._first_call(key, arguments)
        try:
            return run(*arguments)
        except (PassloomError, MemoryError) as error:
            return self._recover(error, arguments)

    __call__ = run  # A small call gains a twentieth by naming the method.

    def call_for(self, arguments: Sequence[Any]) -> Call:
        """For arguments that are neither traced nor PyTorch's."""
        arguments = arguments[: len(self.names)]
        try:
            call = self._calls.get(self._exact_key(arguments))
        except (PassloomError, *MALFORMED):
            call = None
        if call is None:
            call = self._trace(arguments)
            _remember(self._calls, self._exact_key(arguments), call)
        return call

    def recording(self, arguments: Sequence[Any]) -> Recording:
        """Of the call with these arguments, which know nothing of gradients."""
        arguments = self._each(_borrowed, arguments)
        call, key = self.call_for(arguments), self._exact_key(arguments)
        if (recording := self._recordings.get(key)) is None or recording.call is not call:
            _remember(self._recordings, key, recording := Recording(call, self.again(call), Staged))
        return recording

    def again(self, call: Call) -> Build:
        """A user's function may do something else if it runs twice, so its graph is copied."""

        def build(nodes: Sequence[Node]) -> tuple[Sequence[Node], Rebuild | None]:
            if (trace := current.get()) is not None:
                trace.saw_sizes |= not call.settings.options.holds_numbers
            new: dict[Node, Node] = dict(zip(call.inputs, nodes, strict=True))
            new |= {old.fill: new[old].fill for old in call.inputs if old.sparsity}
            return substituted(call.results, new), call.rebuild

        return build

    def runner_for(self, call: Call) -> Callable[..., Any]:
        return call.runner()

    def declared(self, traits: list[OperandTraits], device: str) -> list[OperandTraits]:
        """The formats in which the kernel takes its arguments."""
        return traits

    def explain(self, error: Exception, call: Call) -> Exception:
        return as_numpy_would(error)

    def _first_call(self, key: Hashable, arguments: Sequence[Any]) -> Any:
        if any(isinstance(each, Traced) for each in arguments):
            results, rebuild = self.build(list(map(as_node, arguments)))
            return rebuild(list(map(Traced, results))) if rebuild else Traced(results[0])
        if any(map(autograd.takes_part, arguments)):
            run: Callable[..., Any] = functools.partial(autograd.call, self)
        elif any(map(is_on_gpu, arguments[: len(self.names)])):
            return self(*self._each(_borrowed, arguments), *arguments[len(self.names) :])
        else:
            call = self.call_for(arguments)
            run = self._run_exactly if self._peeked else self.runner_for(call)
        if key is not None:
            _remember(self._runners, key, run)
        try:
            return run(*arguments)
        except (PassloomError, MemoryError) as error:
            return self._recover(error, arguments)

    def _run_exactly(self, *arguments: Any) -> Any:
        return self.runner_for(self.call_for(arguments))(*arguments)

    def _exact_key(self, arguments: Sequence[Any]) -> Hashable:
        peeked = (repr(_exactly(arguments[number])) for number in sorted(self._peeked))
        return *map(fingerprint, arguments), frozenset(self._peeked), *peeked

    def _trace(self, given: Sequence[Any]) -> Call:
        traits, device = self._each(OperandTraits.of, given), self._device(given)
        threads = thread_count(self.settings.threads)
        inputs = list(map(self._input, range(len(traits)), given, self.declared(traits, device)))
        with tracing(device) as trace:
            results, rebuild = self.build(inputs)
        options = replace(self.settings.options, device=device, holds_numbers=not trace.saw_sizes)
        settings = replace(self.settings, threads=threads, options=options)
        call = Call(settings, inputs, results, rebuild)
        try:
            call.planned  # noqa: B018  Planning may look at a number too.
        except RecursionError:
            advice = "write a long loop with passloom.fori_loop"
            raise UnsupportedError(f"the expression is nested too deeply: {advice}") from None
        return call

    def _input(self, number: int, data: Any, traits: OperandTraits) -> Input:
        is_weak = type(data) in (int, float, complex)
        exact = _exactly(data) if is_weak or traits.encoding else None

        def peek() -> Any:
            if number not in self._peeked:
                self._peeked.add(number)
                self._runners.clear()
            return exact

        return Input(
            shape=tuple(Size(size, number, axis) for axis, size in enumerate(traits.shape)),
            dtype=traits.dtype,
            sparsity=traits.sparsity,
            is_weak=is_weak,
            number=number,
            name=self.names[number],
            is_number=not traits.shape and not isinstance(data, Tensor),
            keeps_forms=traits.keeps_forms,
            is_foreign=not isinstance(data, Tensor),
            peek=None if exact is None else peek,
        )

    def _recover(self, error: Exception, arguments: Sequence[Any]) -> Any:
        """Runs a slower kernel that avoids the error, or else raises it in the caller's terms."""
        if any(map(autograd.takes_part, arguments)):
            raise error
        if isinstance(error, PassloomError) and "argument" in str(error):
            self._each(as_tensor, arguments)
            self._device(arguments)
        call = self.call_for(arguments)
        while slower := call.avoiding(error):
            try:
                return (call := slower).runner()(*arguments)
            except (PassloomError, MemoryError) as next_error:
                error = next_error
        raise self.explain(error, call) from None

    def _device(self, arguments: Sequence[Any]) -> str:
        """Where all the arrays are. A number goes with any."""
        places = [
            (name, name_of(device_of(data)))
            for name, data in zip(self.names, arguments, strict=False)
            if not isinstance(data, int | float | complex | np.generic)
        ]
        first, device = places[0] if places else ("", "cpu")
        for name, place in places:
            if place != device:
                raise PassloomError(
                    f"{name}: it is on {place}, but {first} is on {device}: "
                    "move one with passloom.tensor(..., device=...)"
                )
        return device

    def _each(self, read: Callable[[Any], _Read], arguments: Sequence[Any]) -> list[_Read]:
        """An error names the argument at fault."""
        results = []
        for name, data in zip(self.names, arguments, strict=False):
            try:
                results.append(read(data))
            except PassloomError as error:
                raise PassloomError(f"{name}: {error}") from None
        return results

    def _refilled(self, numbers: tuple[int, ...]) -> "Staged":
        """It takes the fill values of those arguments first, so that they can have gradients."""

        def build(nodes: Sequence[Node]) -> tuple[Sequence[Node], Rebuild | None]:
            own = list(nodes[len(numbers) :])
            for number, fill in zip(numbers, nodes, strict=False):
                own[number] = refill(own[number], cast(fill, own[number].dtype))
            return self.build(own)

        names = [f"the fill value of {self.names[number]}" for number in numbers]
        return Staged(build, self.settings, [*names, *self.names])


def _exactly(data: Any) -> Any:
    """What a fingerprint leaves out."""
    if isinstance(data, int | float | complex):
        return data
    return data.nnz if isinstance(data, Tensor) else getattr(data, "nnz", None)


def _borrowed(data: object) -> object:
    return as_tensor(data) if is_on_gpu(data) else data


def _remember(cache: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    if len(cache) >= _MOST_REMEMBERED:
        cache.clear()
    cache[key] = value
