"""From a program to a kernel, which calls of all sizes share."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from passloom.array.planner.program import Program
from passloom.compiler.builds import FunctionBuild, PlanBuild
from passloom.compiler.compiler import build, kernel_of
from passloom.compiler.request import Options, Request
from passloom.pipeline.source import Source
from passloom.runtime.kernel import Kernel
from passloom_plugin.core.registry import is_ours

if TYPE_CHECKING:
    from mlir import ir

_MOST_KERNELS = 256


def compile_program(
    program: Program, threads: int, logs_remarks: bool, passes: Mapping[str, Any] | None = None
) -> Kernel:
    encodings = filter(None, (each.encoding for each in program.types))
    classes = dict.fromkeys(type(level.format) for each in encodings for level in each.levels)
    request = Request(
        Source(b"", f"<{program.title}>"),
        Options(target=program.device, threads=threads, fallback=False),
        threads,
        generate=_Generator(program),
        formats=tuple(cls for cls in classes if not is_ours(cls)),
    )
    if passes is not None:
        from passloom.compiler.hooks import run_hooks

        request = run_hooks(request, passes)
    made = build(request, logs_remarks)
    if isinstance(made, PlanBuild):
        return kernel_of(request, replace(made, function=_with_signs(made.function, program)))
    assert isinstance(made, FunctionBuild)
    return kernel_of(request, _with_signs(made, program))


shared_kernel = functools.lru_cache(maxsize=_MOST_KERNELS)(compile_program)


def _with_signs(function: FunctionBuild, program: Program) -> FunctionBuild:
    """MLIR's integers have no sign, so the kernel would take and return signed ones."""
    parameters = [program.types[each].dtype for each in program.body.parameters]
    results = [each.dtype for each in program.results]
    if program.writes_in_place:
        parameters.append(results.pop())
    return replace(function, signature=function.signature.with_dtypes(parameters, results))


@dataclass(frozen=True)
class _Generator:
    """Its `repr` is the key in the disk cache, and only a miss imports MLIR."""

    program: Program

    def __call__(self) -> "ir.Module":
        from passloom.array.emitter.module import build_module

        return build_module(self.program)
