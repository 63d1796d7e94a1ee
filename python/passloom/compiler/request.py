"""All that decides what a compile gives."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from passloom.pipeline.source import Source
from passloom.runtime.threads import MOST_THREADS, default_threads
from passloom.runtime.variants import Tuning
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.lowering.stages import Stage
from passloom_plugin.tiles.nvvm.hardware import WARP

if TYPE_CHECKING:
    from mlir import ir

TARGETS = ("cpu", "cuda", "vulkan")
_UNTUNED = Tuning()


@dataclass(frozen=True)
class Options:
    """The keywords of `compile`."""

    entry: str | None = None
    target: str = "cpu"
    library: str | None = None
    threads: int | None = None
    fallback: bool = True
    reassociate: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.entry, str | None):
            raise PassloomError(f"entry must be a function's name, not {self.entry!r}")
        if self.target not in TARGETS:
            listed = ", ".join(TARGETS)
            raise PassloomError(f"unknown target {self.target!r}: the targets are {listed}")


def thread_count(threads: int | None) -> int:
    count = default_threads() if threads is None else threads
    if count not in range(1, MOST_THREADS + 1):
        raise PassloomError(f"threads must be from 1 to {MOST_THREADS}, not {count!r}")
    return int(count)


def subgroup_size_on(target: str) -> int:
    if target == "vulkan":
        with suppress(PassloomError):  # Errors in the source come first. Loading reports this one.
            from passloom.runtime.vulkan.process import the_device

            return the_device().traits.subgroup_size
    return WARP


@dataclass(frozen=True)
class Request:
    source: Source
    options: Options
    threads: int
    """What `options.threads` comes to in this process."""
    rewritten: tuple[tuple[Stage, Source], ...] = ()
    """What a user's passes have left after each stage that they follow. Lowering resumes there."""
    has_hooks: bool = False
    generate: "Callable[[], ir.Module] | None" = None
    """Builds the module, if it is passloom's own. `source` then only gives it a name."""
    subgroup_size: int = WARP
    """On the target's device."""
    irdl: tuple[tuple[str, str], ...] = ()
    """The users' dialects by name, with which another process reads a pickle's source."""
    formats: tuple[type, ...] = ()
    """The classes of users' formats that it may name."""
    tuning: Tuning = _UNTUNED

    @property
    def cache_key(self) -> str:
        machine = self.threads, self.subgroup_size
        return repr((self.source.content, self.generate, self.options, self.tuning, *machine))
