"""A small file that claims or expands to much is refused, within a cap on memory and time."""

import bz2
import gzip
import io
import re
import struct
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest

import passloom
from passloom import PassloomError
from passloom.cli.run_arguments import read_arguments
from passloom.runtime.signature import DataType, Parameter, Signature
from passloom.workers import Limits, Worker

CAPS = Limits(seconds=20, memory=2**29)
BANNER = b"%%MatrixMarket matrix "
HEAD = BANNER + b"coordinate real general\n2 2 1\n"


@pytest.fixture(scope="module")
def worker():
    with Worker(preload=["passloom.cli.run_arguments"]) as worker:
        yield worker


def bomb(compress, start, filler):
    """16 GiB. Both formats allow one stream after another."""
    return compress(start) + compress(filler * (2**22 // len(filler))) * 2**12


def tar_header(name, size):
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf(tarfile.GNU_FORMAT)


def npy(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def npz(member, claimed=None):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", member)
    content = bytearray(file.getvalue())
    if claimed:  # The size of the member, in the archive's directory.
        struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, claimed)
    return content


def sparse_npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


CASES = {
    "entries.mtx": (
        lambda: BANNER + b"coordinate real general\n9 9 1000000000000\n1 1 1\n",
        "it ends at line 3, with 1 entries of the 1,000,000,000,000 that line 2 promises",
    ),
    "entries.mtx.gz": (
        lambda: gzip.compress(BANNER + b"coordinate real general\n9 9 40000000\n1 1 1\n"),
        "with 1 entries of the 40,000,000",
    ),
    "dense.mtx": (
        lambda: BANNER + b"array real symmetric\n4000000000 4000000000\n1\n",
        "with 1 entries of the 8,000,000,002,000,000,000",
    ),
    "empty.mtx": (
        lambda: BANNER + b"array real general\n0 9223372036854775807\n",
        "array is too big",
    ),
    "rows.mtx": (
        lambda: BANNER + b"coordinate real general\n2000000000 2 1\n1 1 1\n",
        "line 2: 2,000,000,000 rows are past the limit of 100,000,000 plus 100 for each entry",
    ),
    "digits.mtx": (
        lambda: (
            BANNER + b"coordinate real general\n2 " + b"9" * 500_000 + b" 1e99999999999999999999\n"
        ),
        "line 2: the column count '9999",
    ),
    "line.mtx.gz": (
        lambda: gzip.compress(HEAD + bytes(2**21)),
        "line 3: it is longer than the limit of 1,048,576 bytes",
    ),
    "zeros.mtx.bz2": (lambda: bomb(bz2.compress, HEAD, b"\0"), "expand past the limit"),
    "matrix.tar.gz": (
        lambda: bomb(gzip.compress, tar_header("A/A.mtx", 2**33) + HEAD, b"\n"),
        "expand past the limit",
    ),
    "extra.tar.gz": (
        lambda: bomb(gzip.compress, tar_header("A/notes.txt", 2**33), b"\0"),
        "expand past the limit",
    ),
    "loop.tar": (lambda: tar_header("a", 0) + tar_header("b", -512), "damaged or truncated"),
    "header.tar": (lambda: tar_header("a.mtx", 0) + b"?" * 512, "damaged or truncated"),
    "claim.tar.gz": (
        lambda: gzip.compress(tar_header("A/A.mtx", 2**40) + HEAD),
        "damaged or truncated",
    ),
    "blank.mtx.gz": (lambda: bomb(gzip.compress, HEAD, b"\n"), "expand past the limit of 100"),
    "comments.mtx.gz": (lambda: bomb(gzip.compress, HEAD, b"%\n"), "expand past the limit"),
    "entries.tns.gz": (lambda: bomb(gzip.compress, b"", b"1 1 1\n"), "expand past the limit"),
    "entries.tns": (lambda: b"1 1000000000000\n5\n1 1\n", "it promises 1,000,000,000,000 entries"),
    "shape.npy": (lambda: npy((10**6, 10**6)), "its header promises 8,000,000,000,000 bytes"),
    "header.npy": (lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff{", "no valid NumPy header"),
    "shape.npz": (lambda: npz(npy((10**6, 10**6))), "its header promises 8,000,000,000,000 bytes"),
    "member.npz": (lambda: npz(npy((2**28,)), 2**31 + 128), "expand past the limit of 100"),
    "rows.npz": (
        lambda: sparse_npz(format="dia", shape=[2 * 10**9] * 2, data=[[1.0]], offsets=[0]),
        "2,000,000,000 rows are past the limit",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_refused(worker, tmp_path, name):
    content, complaint = CASES[name]
    (tmp_path / name).write_bytes(content())
    with pytest.raises(PassloomError, match=f"{name}': .*{re.escape(complaint)}"):
        worker.call(passloom.load, tmp_path / name, limits=CAPS)


def test_text_that_shrinks_a_lot_is_read_within_the_allowance(tmp_path):
    zeros = BANNER + b"array real general\n2000 1000\n" + b"0\n" * 1_999_999 + b"7\n"
    (tmp_path / "A.mtx.gz").write_bytes(gzip.compress(zeros))
    assert np.argwhere(passloom.load(tmp_path / "A.mtx.gz")).tolist() == [[1999, 999]]


def test_a_vast_tensor_with_few_entries_is_small(worker, tmp_path):
    (tmp_path / "A.tns").write_text(f"{10**15} {10**15} {10**15} 5\n")
    assert worker.call(passloom.load, tmp_path / "A.tns", limits=CAPS).value.shape == (10**15,) * 3


@pytest.mark.parametrize("word", ["ones:9999999x9999999", "random:9999999x9999999", "A.tns"])
def test_passloom_run_makes_no_argument_that_outgrows_the_machine(worker, tmp_path, word):
    (tmp_path / "A.tns").write_text("9999999 9999999 5\n")
    matrix = Parameter(0, None, DataType("tensor<?x?xf64>", np.dtype(float), (None, None)))
    word = word.replace("A.tns", str(tmp_path / "A.tns"))
    with pytest.raises(PassloomError, match="GiB, more than half of this machine's memory"):
        worker.call(read_arguments, Signature("f", (matrix,), ()), [word], limits=CAPS)


def test_loading_near_a_cap_on_addresses_never_aborts(tmp_path):
    """SciPy aborts if only some of its threads can start."""
    count = 400_000
    content = BANNER + b"array real general\n%d 1\n" % count + b"1.2345678\n" * count
    (tmp_path / "A.mtx").write_bytes(content)
    program = """
import os, resource, signal
from passloom import PassloomError, load
import scipy.io
scipy.io.mminfo("A.mtx")  # This imports the parser.
with open("/proc/self/statm") as sizes:
    used = int(sizes.read().split()[0]) * resource.getpagesize()
for spare in [*range(3, 100, 4), 100 * os.cpu_count()]:
    if not os.fork():
        signal.alarm(20)
        resource.setrlimit(resource.RLIMIT_AS, (used + spare * 2**20,) * 2)
        try:
            load("A.mtx")
        except PassloomError as error:
            os._exit(1 if "not enough memory" in str(error) else 2)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
    statuses = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    # More room may not help: where 64 MiB are free, glibc may reserve them for a thread.
    assert re.fullmatch(r"1\n([01]\n)+0\n", statuses)
