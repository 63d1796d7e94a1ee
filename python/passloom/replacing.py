"""Writes files so that a failure leaves the old one as it was."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from passloom_plugin.core.errors import PassloomError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path`, and its permissions, only once it is complete."""
    try:
        is_special = path.exists() and not path.is_file()  # Such as /dev/null, which must stay.
        with path.open("wb") if is_special else _draft_of(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise PassloomError(f"cannot write '{path}': {error.strerror or error}") from None


@contextmanager
def _draft_of(target: Path) -> Iterator[IO[bytes]]:
    if target.exists() and not os.access(target, os.W_OK):  # A rename would not ask.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".passloom-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
