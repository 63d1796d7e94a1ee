"""`passloom.compile`: from source to a callable kernel."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from passloom.compiler.builder import ask_builder
from passloom.compiler.builds import (
    Build,
    CudaKernelBuild,
    FunctionBuild,
    PlanBuild,
    is_worth_keeping,
)
from passloom.compiler.cache import cached
from passloom.compiler.loading import describe, load
from passloom.compiler.request import Options, Request, subgroup_size_on, thread_count
from passloom.interrupts import holding_interrupts
from passloom.pipeline.source import Source
from passloom.runtime.cuda.code import CudaCode
from passloom.runtime.description import write_bundle
from passloom.runtime.functions import FunctionKernel
from passloom.runtime.kernel import Kernel
from passloom.runtime.library.library import sparse_library
from passloom.runtime.signature import Signature
from passloom.runtime.variants import Tuning, Variants
from passloom_plugin.core import registry
from passloom_plugin.core.errors import Diagnostic, PassloomError
from passloom_plugin.lowering.stages import stages_through

if TYPE_CHECKING:
    from mlir import ir

    from passloom.pipeline.pipeline import Passes

_MOST_KEPT = 32

_alive: WeakValueDictionary[Request, Kernel] = WeakValueDictionary()


def compile(
    source: "str | Path | ir.Module",
    entry: str | None = None,
    *,
    target: str = "cpu",
    library: str | None = None,
    threads: int | None = None,
    fallback: bool = True,
    reassociate: bool = True,
    passes: "Mapping[str, Passes] | None" = None,
) -> Kernel:
    """Compiles one function of an MLIR module. The same request again returns the same kernel.

    Args:
        source: MLIR text, the path of a file, or a module, which is left unchanged.
        entry: The name of a function or a `gpu.func` kernel. By default `main`, the only function
            that no other calls, or the only kernel.
        target: "cpu", "cuda" or "vulkan".
        library: "host" or "cusparse", to run products and `loom` ops on that sparse library.
        threads: The most threads that a call may use. By default OMP_NUM_THREADS, or else the
            cores of this process.
        fallback: Whether upstream's sparsifier may take the ops that ours cannot.
        reassociate: Whether floating-point sums may be regrouped and fused with products.
        passes: What to run after the stage "tensors", "iteration", "loops", "scheduled" or "llvm":
            pipeline text, a pass, or a list of these.
    """
    options = Options(entry, target, library, threads, fallback, reassociate)
    return compile_source(Source.of(source), options, passes)


def compile_source(
    source: Source, options: Options, passes: "Mapping[str, Passes] | None" = None
) -> Kernel:
    if options.library is not None:
        sparse_library(options.library)  # An unknown name is an error at once.
    # The file may have changed by the time that `Kernel.ir` parses the source again.
    request = _for_this_machine(Request(replace(source, is_file=False), options, threads=1))
    if b"loom" in source.content and b"format<" in source.content:
        request = replace(request, formats=registry.users_formats())
    if passes is not None:
        from passloom.compiler.hooks import run_hooks

        request = run_hooks(request, passes)
    return _kernel_for(request)


@functools.lru_cache(maxsize=_MOST_KEPT)
def _kernel_for(request: Request) -> Kernel:
    """A kernel is found again if it is among the latest, or if the caller still has it."""
    return _alive.get(request) or _alive.setdefault(request, kernel_of(request, build(request)))


@holding_interrupts()
def build(request: Request, logs_remarks: bool = True) -> Build:
    """From the disk, if it is there. Its remarks are logged either way."""

    def make() -> tuple[Build, list[Diagnostic]]:
        return ask_builder("build", request)  # type: ignore[no-any-return]

    made, remarks = (
        make()
        if request.rewritten or request.formats  # The key would not cover a user's code.
        else cached(request.cache_key, make, lambda each: is_worth_keeping(each[0]))
    )
    is_repeat = bool(request.tuning.formats)  # Its first compile has made the same remarks.
    for remark in remarks if logs_remarks and not is_repeat else ():
        request.source.log(remark)
    return made


@holding_interrupts()
def kernel_of(request: Request, build: Build) -> Kernel:
    kernel = load(build, request, _Compiled(request, build))
    is_open = not (request.tuning.formats or request.rewritten or request.options.library)
    if isinstance(build, FunctionBuild) and isinstance(kernel, FunctionKernel) and is_open:
        compile = functools.partial(_tuned_kernel, request, build.signature)
        kernel.variants = (
            Variants(build.signature, build.tunable, compile) if build.tunable else None
        )
    return kernel


def _tuned_kernel(request: Request, signature: Signature, tuning: Tuning) -> Kernel:
    """It takes the same arguments, and finds their other formats itself."""
    made = build(request := replace(request, tuning=tuning))
    assert isinstance(made, FunctionBuild)
    dtypes = (
        [each.type.dtype for each in signature.parameters],
        [r.dtype for r in signature.results],
    )
    return kernel_of(request, replace(made, signature=made.signature.with_dtypes(*dtypes)))


@dataclass(frozen=True)
class _Compiled:
    request: Request
    build: Build

    def ir(self, stage: str) -> str:
        """Compiling is repeatable, so the text is made only when someone asks for it."""
        last = stages_through(stage)[-1]
        text: str = ask_builder("text_after", self.request, last)
        listing = self.build.listing if last == "llvm" else ""
        return text + "".join(f"// {line}".rstrip() + "\n" for line in listing.splitlines())

    def export(self, directory: Path) -> None:
        build = self.build
        if isinstance(build, CudaKernelBuild):
            write_bundle(directory, build.description, build.ptx)
        elif isinstance(build, FunctionBuild):
            self._export_function(build, directory)
        elif isinstance(build, PlanBuild) and isinstance(build.code, CudaCode):
            self._export_function(build.function, directory, build.code)
        else:
            raise PassloomError(build.why_no_bundle)

    def _export_function(
        self, build: FunctionBuild, directory: Path, kernels: CudaCode | None = None
    ) -> None:
        from passloom.compiler.export import export_bundle

        export_bundle(build.code.lowered, describe(build, self.request), directory, kernels)

    def recipe(self) -> tuple[Callable[..., Kernel], tuple[Any, ...]]:
        return _compile_again, (self.request,)


def _compile_again(request: Request) -> Kernel:
    """Unpickles a kernel, for the processor, cores and GPU at hand. No user's pass runs again."""
    return _kernel_for(request if request.rewritten else _for_this_machine(request))


def _for_this_machine(request: Request) -> Request:
    threads, target = thread_count(request.options.threads), request.options.target
    return replace(request, threads=threads, subgroup_size=subgroup_size_on(target))
