"""The kernels that autograd needs beside a call's own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from passloom.array.calls import Build, Call, Rebuild, Settings
from passloom.array.graph.gradients import gradients, has_live_fill
from passloom.array.graph.nodes import Node
from passloom.array.graph.recalling import substituted, sums_in, sums_to_keep
from passloom.array.planner.contractions import Options

Numbers = tuple[int, ...]
Stage = Callable[[Build, Settings, Sequence[str]], Any]
"""Makes a function of arrays from one of nodes."""


class Recording:
    def __init__(self, call: Call, build: Build, stage: Stage) -> None:
        """`build` gives the graph of `call` again, on other inputs."""
        self.call, self._build, self._stage = call, build, stage
        self._names = [each.name for each in call.inputs]
        self.sums_to_keep = functools.cache(self._sums_to_keep)
        self.keeping = functools.lru_cache(maxsize=16)(self._keeping)
        self.backward = functools.lru_cache(maxsize=16)(self._backward)

    def live_fills(self, variables: Numbers) -> list[bool]:
        """For each result, whether it has a fill value that depends on those arguments."""
        inputs = [self.call.inputs[each] for each in variables]
        return [bool(each.sparsity) and has_live_fill(each, inputs) for each in self.call.results]

    def _sums_to_keep(self, variables: Numbers) -> Numbers:
        call = self.call
        return sums_to_keep(call.results, [call.inputs[n] for n in variables], call.planned.stored)

    def _keeping(self, kept: Numbers) -> Any:
        """A function that gives the same, and then those of its sums."""

        def build(nodes: Sequence[Node]) -> tuple[Sequence[Node], Rebuild]:
            results, rebuild = self._build(nodes)
            count, sums = len(results), sums_in(results)

            def pack(own: list[Any]) -> list[Any]:
                return [rebuild(own[:count]) if rebuild else own[0], *own[count:]]

            return [*results, *(sums[number] for number in kept)], pack

        return self._stage(build, self.call.settings, self._names)

    def _backward(self, variables: Numbers, outputs: Numbers, kept: Numbers) -> Any:
        """Of the arguments, some outputs' cotangents and the `kept` sums: the variables' gradients.

        The outputs are the results, and then the fill value of each.
        """

        def build(nodes: Sequence[Node]) -> tuple[Sequence[Node], Rebuild]:
            inputs, rest = nodes[: len(self._names)], nodes[len(self._names) :]
            results, _ = self._build(inputs)
            count, sums = len(results), sums_in(results)
            chosen = [results[n] if n < count else results[n - count].fill for n in outputs]
            found = gradients(chosen, rest[: len(outputs)], [inputs[each] for each in variables])
            known = zip((sums[number] for number in kept), rest[len(outputs) :], strict=True)
            return substituted(found, dict(known)), list

        own = self.call.settings
        options = Options(fixed_sizes=own.options.fixed_sizes)
        settings = Settings("gradient", own.title, own.threads, None, options, logs_remarks=False)
        names = [*self._names, *(f"the gradient of result {each}" for each in outputs)]
        names += [f"sum {number} of the forward pass" for number in kept]
        return self._stage(build, settings, names)
