"""An operand, an intermediate or a result, as a kernel declares it."""

from dataclasses import dataclass

from passloom.array.estimates import distinct
from passloom.storage.arrays import DType
from passloom_plugin.formats.encoding import Encoding


@dataclass(frozen=True)
class Term:
    """A tensor, and the labels that index it."""

    labels: str
    dtype: DType
    encoding: Encoding | None = None
    diagonals: tuple[tuple[str, str], ...] = ()
    """Pairs of labels: only the entries where both have one value count."""
    is_pattern: bool = False
    """Whether only its stored positions count, and not its values."""

    @property
    def storage_order(self) -> str:
        """The labels of a sparse tensor, from its first level to its last."""
        assert self.encoding is not None
        return distinct(self.labels[axis.dimension] for axis in self.encoding.axes or ())
