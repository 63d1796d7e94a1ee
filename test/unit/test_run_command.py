"""`passloom-run`, and the files that it reads and writes."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import passloom
from passloom.cli.run import main
from support.formats import tensor_type
from support.kernels import generic, sum_of_products

EXAMPLES = Path(__file__).parents[2] / "examples"
SPMV, SPMM = str(EXAMPLES / "spmv.mlir"), str(EXAMPLES / "spmm.mlir")
DENSE = np.array([[1.5, 0, 2], [0, 3, 4]])
MATRIX_MARKET = (
    "%%MatrixMarket matrix coordinate real general\n2 3 4\n1 1 1.5\n1 3 2\n2 2 3\n2 3 4\n"
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("A.mtx").write_text(MATRIX_MARKET)
    Path("A.mtx.gz").write_bytes(gzip.compress(MATRIX_MARKET.encode()))
    Path("A.tns").write_text("# a comment\n1 1 1.5\n1 3 2\n2 2 3\n2 3 4\n")
    scipy.sparse.save_npz("A.npz", scipy.sparse.csc_array(DENSE))
    np.save("A.npy", DENSE)
    scipy.io.mmwrite("x.mtx", np.array([[1.0], [10], [100]]))


def output_of(capfd, *arguments):
    assert main(arguments) == 0
    return np.loadtxt(capfd.readouterr().out.splitlines()).tolist()


@pytest.mark.parametrize("name", ["A.mtx", "A.mtx.gz", "A.tns", "A.npz", "A.npy"])
def test_each_file_format(capfd, name):
    assert output_of(capfd, SPMV, name, "x.mtx") == [201.5, 430]


def test_generated_arguments_take_their_sizes_from_the_files(capfd):
    assert output_of(capfd, SPMV, "A.mtx", "ones") == [3.5, 7]
    assert output_of(capfd, SPMV, "A.mtx", "-2e0", "--threads", "1") == [-7, -14]
    assert output_of(capfd, SPMM, "A.mtx", "zeros:3x4") == [[0] * 4] * 2
    assert output_of(capfd, SPMV, "ones:2x3", "x.mtx") == [111, 111]
    assert len(output_of(capfd, SPMV, "random:50x70", "random")) == 50
    assert output_of(capfd, str(EXAMPLES / "spmv_into.mlir"), "A.mtx", "ones", "zeros") == [3.5, 7]
    assert (
        len(output_of(capfd, str(EXAMPLES / "conjugate_gradient.mlir"), "ones:5x5", "ones", "1"))
        == 5
    )
    first, second = (output_of(capfd, SPMV, "A.mtx", "random") for _ in range(2))
    assert first == second and 0 < first[0] < 3.5


def test_text_files_take_the_kernels_precision(capfd):
    types = [tensor_type([None] * 2, "f32", "csr"), "tensor<?xf32>"]
    Path("rows.mlir").write_text(generic("ij->i", types, "f32", sum_of_products(1, "f32")))
    assert output_of(capfd, "rows.mlir", "A.mtx", "1", "--no-fallback") == [4.5, 8]


@pytest.mark.parametrize("name", ["C.mtx", "C.mtx.gz", "C.tns", "C.npy", "C.npz"])
def test_written_results_read_back(name):
    np.save("B.npy", np.eye(3))
    assert main([SPMM, "A.mtx", "B.npy", "-o", name]) == 0
    assert passloom.tensor(passloom.load(name)).toarray().tolist() == DENSE.tolist()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["A.mtx"], "takes 2 argument(s), got 1"),
        (["B.mtx", "ones"], "argument 0 (%A): cannot read 'B.mtx': No such file"),
        (["A.mtx", "randon"], "argument 1 (%x): cannot read 'randon': its name must end in"),
        (["A.mtx", "ones:4"], "dimension 0 of argument 1 (%x) is 4"),
        (["A.mtx", "ones:3x3"], "argument 1 (%x): 'ones:3x3' does not fit"),
        (["A.mtx", "1j"], "argument 1 (%x): expected dtype float64"),
        (["A.mtx", "ones", "-e", "spmm"], "there is no function @spmm"),
        (["A.mtx", "ones", "-o", "y.txt"], "cannot write 'y.txt'"),
        (["A.mtx", "ones", "-o", "nowhere/y.npy"], "cannot write 'nowhere/y.npy'"),
    ],
)
def test_mistakes_exit_with_a_message(capfd, arguments, complaint):
    assert main([SPMV, *arguments]) == 1
    printed = capfd.readouterr()
    assert complaint in printed.err and not printed.out


def test_a_failed_run_keeps_the_old_output():
    assert main([SPMV, "A.mtx", "ones:9", "-o", "A.npy"]) == 1
    assert np.load("A.npy").tolist() == DENSE.tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bad.mtx", MATRIX_MARKET[:-6]),
        ("bad.mtx", "1 2 3\n"),
        ("bad.mtx", MATRIX_MARKET.replace("1.5", "1,5")),
        ("bad.mtx", MATRIX_MARKET.replace("1.5", "1.5D+02")),
        ("bad.mtx", MATRIX_MARKET.replace("real", "real\0")),
        ("bad.mtx.gz", "not gzip"),
        ("bad.tns", "0 1 5\n"),
        ("bad.tns", "1 1 5\n1 5\n"),
        ("bad.tns", ""),
        ("bad.npy", "not numpy"),
        ("bad.npz", "not zip"),
    ],
)
def test_a_damaged_file_is_named(name, content):
    Path(name).write_text(content)
    with pytest.raises(passloom.PassloomError, match=f"cannot read '{name}'"):
        passloom.load(name)


@pytest.mark.parametrize(
    "text", [MATRIX_MARKET.replace("\n", "\r"), "\ufeff" + MATRIX_MARKET[:-1] + " "]
)
def test_line_endings_change_nothing(text):
    Path("B.MTX").write_bytes(text.encode())
    assert passloom.load("B.MTX").toarray().tolist() == DENSE.tolist()


def test_nothing_is_unpickled():
    np.save("objects.npy", np.array([{}], object))
    with pytest.raises(passloom.PassloomError, match="allow_pickle"):
        passloom.load("objects.npy")
