"""Tar archives, as the SuiteSparse collection serves them and as people pack them."""

import bz2
import gzip
import re
import tarfile
from pathlib import Path

import pytest

import passloom
from passloom import PassloomError
from support.files import dense, loaded, tar

MATRIX = b"%%MatrixMarket matrix coordinate real general\n1 2 1\n1 2 3\n"
OTHER = b"%%MatrixMarket matrix array real general\n1 1\n9\n"
SUITESPARSE = {"tiny/tiny_b.mtx": OTHER, "tiny/tiny.mtx": MATRIX, "tiny/tiny_notes.txt": b"Hello"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("tiny.tar.gz", gzip.compress),
        ("tiny (1).tgz", gzip.compress),
        ("tiny.tar.bz2", bz2.compress),
        ("tiny.tar.gz", bytes),  # A browser may decompress it.
    ],
)
def test_the_matrix_is_read_and_nothing_is_unpacked(name, compress, form):
    assert dense(loaded(name, compress(tar(SUITESPARSE, form)))) == [[0, 3]]
    assert list(Path().iterdir()) == [Path(name)]


@pytest.mark.parametrize(
    "files",
    [
        {"A.mtx": MATRIX},
        {"data/A.MM": MATRIX, "data/README": OTHER},
        {"./._A.mtx": b"\0\5\26\7", "./A.mtx": MATRIX},
        {"HB/Tiny/rhs.mtx": OTHER, "HB/Tiny/Tiny.mtx": MATRIX},
        {"lp_b/lp_b.mtx": MATRIX, "lp_b/lp_b_b.mtx": OTHER},
        {"A.mtx": MATRIX.decode().replace("\n", "\r\n").encode("utf-16")},
    ],
    ids=",".join,
)
def test_other_archives_with_one_matrix(files):
    assert dense(loaded("A.tar", tar(files))) == [[0, 3]]


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"a.mtx": MATRIX, "b.mtx": OTHER}, "has 2 matrices, 'a.mtx', 'b.mtx'; unpack it"),
        ({"a/a.mtx": MATRIX, "b/b.mtx": OTHER}, "has 2 matrices, 'a/a.mtx', 'b/b.mtx'"),
        ({f"{n}.mtx": MATRIX for n in range(12)}, "'9.mtx' and more"),
        ({"a/a.rb": b"", "a/a_b.mtx": OTHER}, "no matrix such as NAME/NAME.mtx, only 'a/a.rb',"),
        ({"a/a.mtx": b""}, "'a/a.mtx': the file is blank"),
        ({"a/a.mtx": MATRIX.replace(b"2 3", b"5 3")}, "'a/a.mtx': line 3: the column '5' is not"),
    ],
)
def test_a_fault_in_an_archive_is_named(files, complaint):
    with pytest.raises(PassloomError, match=f"^cannot read 'A.tar.gz': .*{re.escape(complaint)}"):
        loaded("A.tar.gz", gzip.compress(tar(files)))


def test_a_link_in_an_archive_is_not_followed():
    Path("A.mtx").write_bytes(MATRIX)
    Path("link.mtx").symlink_to(Path("A.mtx").resolve())
    with tarfile.open("A.tar", "w") as archive:
        archive.add("link.mtx")
    with pytest.raises(PassloomError, match=r"'link\.mtx' in the archive is a link"):
        passloom.load("A.tar")


def test_an_archive_that_ends_early_is_refused():
    whole = tar(SUITESPARSE)
    for content in gzip.compress(whole)[:-1], whole[: whole.index(MATRIX) + len(MATRIX) - 1]:
        with pytest.raises(PassloomError, match="truncated"):
            loaded("A.tar.gz", content)
