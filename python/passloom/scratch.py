"""Temporary files, and the error for when they cannot be written."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from passloom_plugin.core.errors import PassloomError


def scratch_file() -> IO[bytes]:
    """It has no name, so nothing is left of it however the process ends."""
    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        raise _unwritable(error) from None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An OSError within the block is taken for a failure to write there."""
    try:
        with tempfile.TemporaryDirectory(prefix="passloom-") as folder:
            yield Path(folder)
    except TimeoutError:  # From the handler of an alarm.
        raise
    except OSError as error:
        raise _unwritable(error) from None


def _unwritable(error: OSError) -> PassloomError:
    return PassloomError(
        f"cannot write a temporary file ({error}): set TMPDIR to a writable folder"
    )
