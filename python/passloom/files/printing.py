"""A kernel's results as text."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from passloom.storage.arrays import Array
from passloom.storage.conversion import host_tensor


def write_text(file: IO[str], result: Any) -> None:
    """A dense result, one row to a line; a sparse one, one entry to a line as in a .tns file."""
    if isinstance(result, np.ndarray):
        rows = (
            result.reshape(-1, result.shape[-1])
            if result.ndim > 1 and result.size
            else result.reshape(-1, 1)
        )
        file.writelines(" ".join(map(str, row)) + "\n" for row in rows)
    else:
        file.writelines(entry_lines(*entries_of(result)))


def entries_of(result: Any) -> tuple[list[Array], Array]:
    return host_tensor(result)._entries()


def entry_lines(coordinates: Sequence[Array], values: Array) -> Iterator[str]:
    values = values.astype(np.int8) if values.dtype == bool else values
    entries = zip(*(each + 1 for each in coordinates), values, strict=True)
    return (" ".join(map(str, entry)) + "\n" for entry in entries)
