"""A graph that is planned and compiled, ready for arguments like those it was traced with."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from passloom.array.graph.nodes import Constant, Input, Node
from passloom.array.kernels import compile_program, shared_kernel
from passloom.array.planner.contractions import Options
from passloom.array.planner.planning import Planned, plan
from passloom.array.planner.program import NOT_FINITE, Type
from passloom.runtime.functions import IndexWidthError
from passloom.runtime.kernel import Kernel
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError

Rebuild = Callable[[list[Any]], Any]
"""Puts the results into the tuples and dicts that the function returns."""
Build = Callable[[Sequence[Node]], tuple[Sequence[Node], Rebuild | None]]
"""Gives the results, and what packs them unless there is just one."""


@dataclass(frozen=True)
class Settings:
    name: str
    """Of the kernel."""
    title: str
    """What remarks give as their source."""
    threads: int | None = None
    passes: Mapping[str, Any] | None = None
    options: Options = Options()  # noqa: RUF009
    logs_remarks: bool = True
    gives_scipy: bool = False
    """Whether a sparse result is SciPy's array, if SciPy has its format."""


@dataclass(frozen=True)
class Call:
    settings: Settings
    inputs: Sequence[Input]
    results: Sequence[Node]
    rebuild: Rebuild | None
    """None for just one result."""

    @functools.cached_property
    def planned(self) -> Planned:
        """A fill value that only the kernel can tell is one more result."""
        settings = self.settings
        fills = [each.fill for each in self.results if each.sparsity]
        results = [*self.results, *(each for each in fills if not isinstance(each, Constant))]
        return plan(settings.name, settings.title, self.inputs, results, settings.options)

    @functools.cached_property
    def kernel(self) -> Kernel:
        settings, program = self.settings, self.planned.program
        assert settings.threads is not None
        if settings.passes is None:
            return shared_kernel(program, settings.threads, settings.logs_remarks)
        return compile_program(program, settings.threads, settings.logs_remarks, settings.passes)

    def arguments(self, given: Sequence[Any]) -> list[Any]:
        """All that the kernel takes."""
        return [*given[: len(self.inputs)], *self.planned.constants, *given[len(self.inputs) :]]

    def runner(self) -> Callable[..., Any]:
        """The kernel itself, if it needs nothing around it."""
        is_final = self.settings.gives_scipy or not any(each.sparsity for each in self.results)
        is_bare = is_final and not (self.rebuild or self.planned.constants)
        kernel = self.kernel
        if self.planned.program.leaves_check:
            return functools.partial(self._write_and_check, kernel)
        if is_bare:
            return kernel.__call__  # A bound method is quicker to call than its object.
        return lambda *given: self._finish(kernel(*self.arguments(given)))

    def avoiding(self, error: Exception) -> "Call | None":
        """A slower call that would not fail in this way, if there is one."""
        options = self.settings.options
        if isinstance(error, IndexWidthError) and not options.is_wide:
            return self._wide
        is_regrouped = options.needs_finite_sums and NOT_FINITE in str(error)
        if is_regrouped and options.device != "cpu" and self._builds_pattern:
            advice = "with inf or NaN, a chain of sparse products needs the CPU"
            raise PassloomError(f"{error}; {advice}")
        return self.termwise if is_regrouped else None

    @functools.cached_property
    def termwise(self) -> "Call":
        return self._with(needs_finite_sums=False, is_termwise=True)

    @functools.cached_property
    def _wide(self) -> "Call":
        return self._with(is_wide=True)

    @property
    def _builds_pattern(self) -> bool:
        return any(each.sparsity and not each.sparsity.pattern for each in self.results)

    def _with(self, **changes: Any) -> "Call":
        options = replace(self.settings.options, **changes)
        return replace(self, settings=replace(self.settings, options=options))

    def _write_and_check(self, kernel: Kernel, *given: Any) -> None:
        kernel(*self.arguments(given))
        with np.errstate(all="ignore"):
            if not np.isfinite(given[-1].sum().item()):
                raise PassloomError(NOT_FINITE)

    def _finish(self, returned: Any) -> Any:
        types = self.planned.program.results
        results = list(returned or ()) if len(types) != 1 else [returned]
        fills = iter(results[len(self.results) :])
        for number, node in enumerate(self.results):
            if node.sparsity and not self.settings.gives_scipy:
                fill = node.fill.value if isinstance(node.fill, Constant) else next(fills)
                results[number] = _as_tensor(results[number], types[number], fill)
        return self.rebuild(results[: len(self.results)]) if self.rebuild else results[0]


def _as_tensor(result: Any, of: Type, fill: Any) -> Tensor:
    """A kernel gives SciPy's array where it can. Its indices need no check."""
    assert of.encoding is not None
    if isinstance(result, Tensor):
        return result._like(result._buffers, fill)
    if result.format == "coo":
        indices = [np.array([0, result.nnz], result.coords[0].dtype), *result.coords]
        if len(of.encoding.levels) > 1 and not of.encoding.levels[1].soa:
            indices[1:] = [np.stack(result.coords, axis=1).reshape(-1)]
    else:
        indices = [result.indptr, result.indices]
    buffers = [*indices, result.data.reshape(-1)]
    return Tensor(result.shape, of.encoding, buffers, fill_value=fill)._freeze()
