"""`passloom.compile`: from source to a callable kernel."""

import contextlib
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from mlir import ir

from passloom.compiler.functions import Lowered, build_kernel, link, try_out
from passloom.compiler.targets import TARGETS, build_for_target
from passloom.compiler.vetting import RiskyError, vet_source
from passloom.interrupts import holding_interrupts
from passloom.pipeline.contexts import free_dead_contexts
from passloom.pipeline.isolation import in_child, log_remarks
from passloom.pipeline.progress import is_supervised
from passloom.pipeline.source import Source
from passloom.runtime.kernel import Kernel
from passloom.runtime.library.library import SparseLibrary, sparse_library
from passloom.runtime.threads import MOST_THREADS, default_threads
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.lowering.lower import Lower

_MOST_KEPT = 32  # A kernel takes about a megabyte.

_alive: "WeakValueDictionary[tuple[Source, Options], Kernel]" = WeakValueDictionary()


def compile(
    source: str | Path | ir.Module,
    entry: str | None = None,
    *,
    target: str = "cpu",
    library: str | None = None,
    threads: int | None = None,
    fallback: bool = True,
    reassociate: bool = True,
) -> Kernel:
    """Compiles one function of an MLIR module. The same request again returns the same kernel.

    Args:
        source: MLIR text, the path of a file, or a module, which is left unchanged.
        entry: The name of a function or a `gpu.func` kernel. By default `main`, the only function
            that no other calls, or the only kernel.
        target: "cpu", or for a `gpu.func` kernel also "cuda" or "vulkan".
        library: "host" or "cusparse", to run products and `loom` ops on that sparse library.
        threads: The most threads that a call may use. By default OMP_NUM_THREADS, or else the
            cores of this process.
        fallback: Whether upstream's sparsifier may take the ops that ours cannot.
        reassociate: Whether floating-point sums may be regrouped and fused with products.
    """
    options = Options.checked(entry, target, library, threads, fallback, reassociate)
    return compile_source(Source.of(source), options)


@dataclass(frozen=True)
class Options:
    entry: str | None
    lowering: Lower
    library: str | None
    has_default_threads: bool
    target: str = "cpu"

    @staticmethod
    def checked(
        entry: str | None,
        target: str,
        library: str | None,
        threads: int | None,
        fallback: bool,
        reassociate: bool,
    ) -> "Options":
        if not isinstance(entry, str | None):
            raise PassloomError(f"entry must be a function's name, not {entry!r}")
        if target not in TARGETS:
            raise PassloomError(f"unknown target {target!r}: the targets are {', '.join(TARGETS)}")
        lowering = Lower(
            threads=thread_count(threads),
            fallback=fallback,
            reassociate=reassociate,
            library=library is not None,
            link_pool=False,
        )
        return Options(entry, lowering, library, threads is None, target)


def thread_count(threads: int | None) -> int:
    count = default_threads() if threads is None else threads
    if count not in range(1, MOST_THREADS + 1):
        raise PassloomError(f"threads must be from 1 to {MOST_THREADS}, not {count!r}")
    return int(count)


@functools.lru_cache(maxsize=_MOST_KEPT)
def compile_source(source: Source, options: Options) -> Kernel:
    """A kernel is found again if it is among the latest, or if the caller still has it."""
    kernel = _alive.get((source, options))
    return kernel or _alive.setdefault((source, options), _with_recipe(source, options))


def _with_recipe(source: Source, options: Options) -> Kernel:
    kernel, lowering = _build(source, options), options.lowering
    threads = None if options.has_default_threads else lowering.threads
    request = (
        options.entry,
        options.target,
        options.library,
        threads,
        lowering.fallback,
        lowering.reassociate,
    )
    kernel._recipe = _compile_again, (source.content, source.name, *request)
    return kernel


@holding_interrupts()
def _build(source: Source, options: Options) -> Kernel:
    """What could crash MLIR or LLVM goes to a child process, unless this already is one."""
    free_dead_contexts()
    library = None if options.library is None else sparse_library(options.library)
    if is_supervised():
        return _build_here(source, options, library, is_cautious=False)
    with contextlib.suppress(RiskyError):
        vet_source(source)
        return _build_here(source, options, library, is_cautious=True)
    lowered, remarks = in_child(_try_out, source, options)
    if lowered is None:
        return _build_here(source, options, library, is_cautious=False)
    log_remarks(remarks)
    return link(source, lowered, library)


def _build_here(
    source: Source, options: Options, library: SparseLibrary | None, *, is_cautious: bool
) -> Kernel:
    entry = options.entry
    launched = build_for_target(source, entry, options.target, options.library, is_cautious)
    return launched or build_kernel(
        source, entry, options.lowering, library, is_cautious=is_cautious
    )


def _try_out(source: Source, options: Options) -> Lowered | None:
    """None for a kernel that is launched. It cannot leave the process, so it is built twice."""
    free_dead_contexts()
    if build_for_target(source, options.entry, options.target, options.library, False):
        return None
    return try_out(source, options.entry, options.lowering)


def _compile_again(content: bytes, name: str, *request: Any) -> Kernel:
    """Unpickles a kernel. It reads no file, and suits the processor and the cores at hand."""
    return compile_source(Source(content, name), Options.checked(*request))
