"""Writes files so that a failure leaves the old one as it was."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from passloom_plugin.core.errors import PassloomError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete."""
    is_special = path.exists() and not path.is_file()  # Such as /dev/null, which must stay.
    target = path if is_special else path.resolve()
    draft = target if is_special else target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
        if not is_special:
            draft.replace(target)
    except OSError as error:
        raise PassloomError(f"cannot write '{path}': {error.strerror}") from None
    finally:
        if not is_special and draft.exists():
            draft.unlink()
