"""`passloom-run`, and the files that it reads and writes."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import passloom
from passloom.cli.run import main
from support.files import tar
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
    Path("A").write_text(MATRIX_MARKET)
    Path("A.tar.gz").write_bytes(gzip.compress(tar({"A/A.mtx": MATRIX_MARKET.encode()})))
    Path("A.tns").write_text("# a comment\n1 1 1.5\n1 3 2\n2 2 3\n2 3 4\n")
    scipy.sparse.save_npz("A.npz", scipy.sparse.csc_array(DENSE))
    np.save("A.npy", DENSE)
    scipy.io.mmwrite("x.mtx", np.array([[1.0], [10], [100]]))


def output_of(capfd, *arguments):
    assert main(arguments) == 0
    return np.loadtxt(capfd.readouterr().out.splitlines()).tolist()


@pytest.mark.parametrize("name", ["A.mtx", "A.mtx.gz", "A", "A.tar.gz", "A.tns", "A.npz", "A.npy"])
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


def echo(of, *arguments):
    Path("echo.mlir").write_text(f"func.func @f(%x: {of}) -> {of} {{ return %x : {of} }}")
    return main(["echo.mlir", *arguments])


@pytest.mark.parametrize(
    ("of", "word", "printed"),
    [
        ("index", "1e3", "1000\n"),
        ("i1", "True", "True\n"),
        ("f64", "1" + "0" * 20, "1e+20\n"),
        ("f32", "one.tns", "0.1\n"),
        ("tensor<?xi8>", "ONES:2", "1\n1\n"),
        ("tensor<?xi8>", "x.mtx", "1\n10\n100\n"),
        ("tensor<?x?xf32>", "A.tar.gz", "1.5 0.0 2.0\n0.0 3.0 4.0\n"),
        ("memref<?x?xf32>", "A.mtx", "1.5 0.0 2.0\n0.0 3.0 4.0\n"),
        (tensor_type([None] * 2, "f16", "csr"), "A.mtx", "1 1 1.5\n1 3 2.0\n2 2 3.0\n2 3 4.0\n"),
    ],
)
def test_text_takes_the_parameters_type(capfd, of, word, printed):
    Path("one.tns").write_text("1 0.1\n")
    assert (echo(of, word), capfd.readouterr().out) == (0, printed)


@pytest.mark.parametrize(
    ("of", "word", "complaint"),
    [
        ("i32", "1.5", "the value 1.5 does not fit int32"),
        ("f32", "1e39", "the value 1e+39 does not fit float32"),
        ("tensor<?xi1>", "x.mtx", "the value 10 does not fit bool, at [1]"),
        (tensor_type([None] * 2, "i32", "csr"), "A.mtx", "1.5 does not fit int32, at [0, 0]"),
        ("tensor<?x?xf32>", "A.NPY", "that cast can lose information"),
        ("memref<?x?xf32>", "A.NPY", "that cast can lose information"),
    ],
)
def test_no_argument_loses_information(capfd, of, word, complaint):
    Path("A.npy").rename("A.NPY")
    assert echo(of, word) == 1
    assert complaint in capfd.readouterr().err


@pytest.mark.parametrize(
    "name", ["C.mtx", "C.mtx.gz", "C.mtx.bz2", "C.tns", "C.tns.gz", "C.npy", "C.npz"]
)
def test_written_results_read_back(name):
    np.save("B.npy", np.eye(3))
    assert main([SPMM, "A.mtx", "B.npy", "-o", name]) == 0
    assert passloom.tensor(passloom.load(name)).toarray().tolist() == DENSE.tolist()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["A.mtx"], "takes 2 argument(s), got 1"),
        (["B.mtx", "ones"], "argument 0 (%A): cannot read 'B.mtx': No such file"),
        (["A.mtx", "randon"], "argument 1 (%x): 'randon' is not a file, a number, or one of"),
        (["A.mtx", "ones", "--export", "out"], "--export runs nothing"),
        (["A.mtx", "ones:4"], "dimension 0 of argument 1 (%x) is 4"),
        (["A.mtx", "ones:3x3"], "argument 1 (%x): 'ones:3x3' does not fit"),
        (["A.mtx", "ones:3,3"], "argument 1 (%x): 'ones:3,3' has no shape after its colon"),
        (["A.mtx", "1,5"], "argument 1 (%x): '1,5' is not a number: write it with a point"),
        (["A.mtx", "1e999"], "argument 1 (%x): 1e999 is too large for any type"),
        (["A.mtx", "A.mtx"], "argument 1 (%x): expected tensor<?xf64>, got shape (2, 3)"),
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
