"""What the kernels of all targets have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from passloom.runtime.signature import Signature

Extent = int | Sequence[int]
"""The sides of a grid or a block, x first. Those left out are 1."""


class Origin(Protocol):
    """Where a kernel came from: a compile, or a bundle."""

    def ir(self, stage: str) -> str: ...

    def export(self, directory: Path) -> None: ...

    def recipe(self) -> tuple[Callable[..., "Kernel"], tuple[Any, ...]]:
        """A function and its arguments, which make the kernel again in any process."""


class Kernel(ABC):
    """What `passloom.compile` returns, for any target. Any number of threads may call it at once.

    A call returns None, the one result, or a tuple of the results.
    """

    ptx: str | None = None
    """The code for the GPU, if the target is "cuda"."""

    def __init__(self, signature: Signature, origin: Origin) -> None:
        self.signature, self._origin = signature, origin

    @abstractmethod
    def __call__(
        self, *arguments: object, grid: Extent | None = None, block: Extent | None = None
    ) -> Any:
        """`grid` and `block` are for a `gpu.func` kernel: by default, one block of one subgroup."""

    @property
    def subgroup_size(self) -> int:
        """The threads in a subgroup, on the target that launches this `gpu.func` kernel."""
        raise AttributeError(f"@{self.signature.name} is a function, so it has no subgroups")

    def ir(self, stage: str) -> str:
        """The module as text, after a stage and any passes of yours that follow it."""
        return self._origin.ir(stage)

    def export(self, directory: str | Path) -> None:
        """Writes a bundle that `passloom.load_kernel` runs where MLIR is not installed."""
        self._origin.export(Path(directory))

    def __repr__(self) -> str:
        return f"<passloom.Kernel {self.signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._origin.recipe()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
