"""For the tests of `passloom.load`."""

from pathlib import Path

import passloom


def loaded(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return passloom.load(name)


def dense(array):
    return (array.toarray() if hasattr(array, "toarray") else array).tolist()
