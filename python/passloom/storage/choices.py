"""What `format="auto"` has chosen for a matrix."""

import functools
from dataclasses import dataclass

from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.levels.slices import FEW_COLUMNS


@dataclass(frozen=True)
class Choice:
    encoding: Encoding | None
    """The format that products read beside CSR, if one beats that."""
    bytes_per_entry: float

    @functools.cached_property
    def number(self) -> int:
        """Stands for the encoding in this process, as that is too slow to hash in each call."""
        return id(_interned(self.encoding)) if self.encoding else 0

    @property
    def most_columns(self) -> int:
        """Of a dense factor, with which the format still beats CSR. Blocks and gathers do not."""
        formats = [level.format for level in self.encoding.levels] if self.encoding else []
        return FEW_COLUMNS if len(formats) == 2 and formats[1].parameters != (0,) else 0

    def __reduce__(self) -> tuple[object, ...]:
        return Choice, (self.encoding, self.bytes_per_entry)

    def __str__(self) -> str:
        return f"auto chose {self._name()}, {self.bytes_per_entry:.1f} bytes an entry"

    def _name(self) -> str:
        if self.encoding is None:
            return "CSR"
        top, second, *within = self.encoding.levels
        blocks = "x".join(str(level.axis.block) for level in within if level.axis)
        name = f"({top.format}, {second.format})" + (f" of {blocks} blocks" if blocks else "")
        return name + (f" with {self.encoding.narrow} values" if self.encoding.narrow else "")


@functools.cache
def _interned(encoding: Encoding) -> Encoding:
    return encoding
