"""For the tests of `passloom.load`."""

import io
import tarfile
from pathlib import Path

import passloom


def loaded(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return passloom.load(name)


def tar(files, form=tarfile.GNU_FORMAT):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=form) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def dense(array):
    return (array.toarray() if hasattr(array, "toarray") else array).tolist()
