"""Matrix Market and FROSTT files as people save them, and what `save` writes."""

import bz2
import gzip
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import passloom
from passloom import PassloomError
from passloom.files import save_all, text
from support.files import dense, loaded

DENSE = [[150.0, 0, -2], [0, 0.25, 4]]
BODY = "1 1 1.5e+02\n1 3 -2\n2 2 .25\n2 3 4.\n"
BANNER = "%%MatrixMarket matrix "
TEXTS = {
    "A.mtx": f"{BANNER}coordinate real general\n% By Z\xf6e, 1,5 #\n2 3 4\n{BODY}",
    "B.mtx": f"{BANNER}array real general\n2 3\n1.5e+02\n0\n0\n.25\n-2\n4.\n",
    "A.tns": f"# By Z\xf6e, 1,5 %\n{BODY}",
    "B.tns": f"# extended FROSTT format\n2 4\n2 3\n{BODY}",
}
WAYS_TO_SAVE = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "latin-1": lambda text: text.encode("latin-1"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "cr-crlf": lambda text: text.replace("\n", "\r\r\n"),
    "mixed-endings": lambda text: text.replace("\n", "\r", 2).replace("\n", "\r\n", 2),
    "no-last-ending": str.rstrip,
    "ctrl-z": lambda text: text + "\x1a",
    "tabs": lambda text: text.replace(" ", "\t"),
    "aligned": lambda text: text.replace(" ", "   ").replace("\n", " \n  "),
    "wide": lambda text: text.replace(" ", " " * 150).replace("\n", "\n" + " " * 150),
    "blank-lines": lambda text: "\n" + text.replace("\n", "\n\n \t\n"),
    "upper": str.upper,
    "lower": str.lower,
    "fortran": lambda text: text.replace("1.5e+02", "1.5D+02"),
    "plus": lambda text: text.replace("4.", "+4."),
    "plus-everywhere": lambda text: re.sub(r"\n(?=\d \d \S*\.|[\d.]+\n)", "\n+", text),
    "comments": lambda text: text.replace("-2\n", "-2 % why\n% not\n# this\n") + "% end",
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "bzip2": lambda text: bz2.compress(text.replace("\n", "\r").encode()),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("name", TEXTS)
def test_how_it_is_saved_changes_nothing(monkeypatch, name, way):
    for block_size in (2**19, 7, 4):
        monkeypatch.setattr(text, "_BLOCK_SIZE", block_size)
        assert dense(loaded(name, WAYS_TO_SAVE[way](TEXTS[name]))) == DENSE


@pytest.mark.parametrize(
    "name", ["A.MTX", "a.b.Mtx.GZ", "A.mtx.bz2", "A.mm", "A.txt", "A", "A.tar.gz"]
)
@pytest.mark.parametrize("way", ["plain", "utf-16", "gzip"])
def test_matrix_market_may_have_any_name(name, way):
    assert dense(loaded(name, WAYS_TO_SAVE[way](TEXTS["A.mtx"]))) == DENSE


@pytest.mark.parametrize("content", [BODY, "1,2\n3,4\n", b"PK\3\4\xff\0"])
def test_another_format_under_an_unknown_name_is_not_guessed(content):
    with pytest.raises(PassloomError, match=r"banner .* Unless its name ends in \.tns, \.npz or"):
        loaded("A.txt", content)


def example(field, symmetry):
    half = np.tril([[1, 0, 0], [2, 0, 0], [0, -3, 4]], -1 if symmetry == "skew-symmetric" else 0)
    below = np.tril(half, -1)
    if field == "complex":
        half, below = half + 2j * below, below + 2j * below
    mirror = {"general": 0, "symmetric": below, "skew-symmetric": -below, "hermitian": below.conj()}
    whole = half + np.transpose(mirror[symmetry])
    return {"real": whole / 4, "pattern": (whole != 0) * 1.0}.get(field, whole)


@pytest.mark.parametrize(
    ("form", "field", "symmetry"),
    [
        (form, field, symmetry)
        for form in ("coordinate", "array")
        for field in ("real", "integer", "complex", "pattern")
        for symmetry in ("general", "symmetric", "skew-symmetric", "hermitian")
        if field != "pattern" or (form == "coordinate" and symmetry != "skew-symmetric")
    ],
)
def test_every_kind_of_matrix_market(form, field, symmetry):
    expected = example(field, symmetry)
    written = expected if form == "array" else scipy.sparse.coo_array(expected)
    scipy.io.mmwrite("A.mtx", written, field=field, symmetry=symmetry)
    matrix = passloom.load("A.mtx")
    assert type(matrix) is (np.ndarray if form == "array" else scipy.sparse.csr_array)
    assert (dense(matrix), matrix.dtype) == (expected.tolist(), expected.dtype)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("coordinate real symmetric\n3 3 2\n1 2 5\n3 1 6\n", [[0, 5, 6], [5, 0, 0], [6, 0, 0]]),
        ("coordinate real general\n1 2 3\n1 2 1\n1 1 0\n1 2 2\n", [[0, 3]]),
        ("coordinate integer general\n1 2 2\n1.0e0 1 1e3\n1 2 -7.0\n", [[1000, -7]]),
        ("coordinate integer general\n1 1 1\n1 1 9007199254740993\n", [[2**53 + 1]]),
        ("coordinate real general\n1 2 2\n1 1 Inf\n1 2 -INFINITY\n", [[np.inf, -np.inf]]),
        ("coordinate real general\n1 2 0\n", [[0, 0]]),
        ("array real general\n0 3\n", []),
        ("array real general\n2 0\n", [[], []]),
        ("array integer skew-symmetric\n1 1\n", [[0]]),
    ],
)
def test_unusual_matrix_market(rest, expected):
    assert dense(loaded("A.mtx", BANNER + rest)) == expected


def test_stored_zeros_stay():
    assert loaded("A.mtx", f"{BANNER}coordinate real general\n2 2 1\n1 1 0\n").nnz == 1
    assert loaded("A.tns", "2 2 0\n").nnz == 1


REAL = f"{BANNER}coordinate real general\n%\n2 2 2\n\n1 1 1\n"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "the file is empty"),
        (" \n", "the file is blank"),
        ("2 2 1\n1 1 1\n", "line 1: expected a banner such as"),
        (BANNER + "coordinate real\n", "line 1: expected a banner"),
        (BANNER + "coordinate float general\n", "line 1: the field 'float' is not one of real,"),
        (BANNER + "coordinate real\0 general\n", r"line 1: the field 'real\x00'"),
        (BANNER + "array pattern general\n1 1\n", "line 1: a matrix cannot be both array and"),
        (BANNER + "array real general\n% c\n", "truncated: it ends at line 2, before its sizes"),
        (BANNER + "coordinate real general\n2 2\n", "line 2: expected 3 number(s) (row count,"),
        (BANNER + "array real general\n2 -1\n", "line 2: the column count '-1' is not between 0"),
        (BANNER + "array real symmetric\n2 3\n", "line 2: a symmetric matrix must be square"),
        (BANNER + "array real symmetric\n2 2\n1\n2\n", "line 4, with 2 entries of the 3 that line"),
        (BANNER + "array real general\n2 2\n1 2\n3 4\n", "line 3: expected 1 number(s) (value)"),
        (BANNER + "array integer general\n1 1\n1.5\n", "line 3: the value '1.5' is not a whole"),
        (BANNER + f"array integer general\n1 1\n{2**63}\n", "line 3: the value '922337203685477"),
        (BANNER + "array complex general\n1 1\n1\n", "line 3: expected 2 number(s) (real part,"),
        (BANNER + "coordinate pattern general\n1 1 1\n1 1 5\n", "line 3: expected 2 number(s)"),
        (
            BANNER + "coordinate real symmetric\n2 2 3\n2 1 5\n\n1 1 1\n1 2 5\n",
            "line 6: (1, 2) and (2, 1) are both listed, but a symmetric file holds one triangle",
        ),
        (
            BANNER + "coordinate real skew-symmetric\n2 2 2\n1 1 0\n2 2 5\n",
            "line 4: a skew-symmetric matrix has only zeros on its diagonal",
        ),
        (
            BANNER + f"coordinate integer general\n2 2 3\n1 1 1\n2 1 {2**62}\n2 1 {2**62}\n",
            "the entry (2, 1) comes to more than int64 holds",
        ),
        (
            BANNER + f"coordinate integer skew-symmetric\n2 2 1\n2 1 {-(2**63)}\n",
            "the entry (1, 2) comes to more than int64 holds",
        ),
        (REAL, "truncated: it ends at line 5, with 1 entries of the 2 that line 3 promises"),
        (REAL + "2 2", "line 6: expected 3 number(s) (row, column, value), found 2 in '2 2'"),
        (REAL + "2 2 1\n\n2 1 1\n", "line 8: there are more entries than the 2 that line 3"),
        (REAL + "2 2 1 7\n", "line 6: expected 3 number(s) (row, column, value), found 4"),
        (REAL + "2 2.5\n", "line 6: expected 3 number(s)"),
        (REAL + "2 2-5\n", "line 6: expected 3 number(s)"),
        (REAL + "2 1.5 3\n", "line 6: the column '1.5' is not a whole number"),
        (REAL + "2 2 1,5\n", "line 6: '2 2 1,5' has a comma or a semicolon: write decimals with"),
        (REAL + "0 1 1\n", "line 6: the row '0' is not between 1 and 2; indices count from 1"),
        (REAL + "\n\n1 3 1\n", "line 8: the column '3' is not between 1 and 2"),
        (REAL + "2 2 ++1\n", "line 6: the value '++1' is not a number"),
        (REAL + "2 2 1\0\n", r"line 6: the value '1\x00' is not a number"),
        *(
            (f"{REAL}2 2 {word}\n", f"line 6: the value '{word}' is not a number")
            for word in ["1e", "1e+", "1e+-2", "1e5e5", "1.2.3", "1.5-100", "0x10", "1_0", ".", "-"]
        ),
    ],
)
def test_a_fault_in_matrix_market_is_placed(content, complaint):
    with pytest.raises(PassloomError, match=f"^cannot read 'A.mtx': .*{re.escape(complaint)}"):
        loaded("A.mtx", content)


@pytest.mark.parametrize(("fault", "complaint"), [("1 1 1,5", "comma"), ("9 1 1", "not between")])
def test_a_fault_deep_in_a_large_file_is_placed(fault, complaint):
    lines = ["1 1 0.123456789012345", "", "2 2 1"] * 150_000
    lines[400_002] = fault
    head = f"{BANNER}coordinate real general\n%\n2 2 300000\n"
    with pytest.raises(PassloomError, match=f"line 400006: .*{complaint}"):
        loaded("A.mtx", head + "\r\n".join(lines))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
@pytest.mark.parametrize("name", ["A.mtx", "A.tns"])
def test_compressed_data_that_ends_early_is_refused(name, compress):
    whole = compress(TEXTS[name].encode())
    for length in range(2, len(whole)):
        with pytest.raises(PassloomError, match="truncated"):
            loaded(f"{name}.gz", whole[:length])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("2 5\n1 3\n", [3, 5]),
        ("2 5\n1 3\n2 1\n", [3, 6]),
        ("1 2 1 5\n1 2 1 1\n", [[[0], [6]]]),
        ("1.0e+00 2.0e+00 5.0e-01\n", [[0, 0.5]]),
        (f"1 {2**53 + 1}\n2 -1\n", [2**53 + 1, -1]),
        (f"1 {2**64 - 1}\n2 1\n", [2**64 - 1, 1]),
        (f"1 {2**60}\n2 0.5\n", [2.0**60, 0.5]),
        ("# shape: 2 2\n1 1 5\n", [[5, 0], [0, 0]]),
        ("# shape: 2\n", [0, 0]),
        ("1 1\n3\n2 5\n", [0, 5, 0]),
        ("2 1\n1 2\n1 1 5\n", [[5, 0]]),
        ("# extended FROSTT format\n2 0\n1 2\n", [[0, 0]]),
    ],
)
def test_unusual_frostt(content, expected):
    assert dense(loaded("A.tns", content)) == expected


def test_coordinates_beyond_a_float_stay_exact():
    tensor = loaded("A.tns", f"{2**53 + 1} {2**62} 1 5\n")
    assert [each.tolist() for each in tensor.coords] == [[2**53], [2**62 - 1], [0]]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (REAL + "2 2 1\n", "line 1: this is a Matrix Market file"),
        ("# Nothing.\n", "it has no entries"),
        ("5\n", "line 1: expected 2 number(s) (coordinate, value), found 1"),
        ("1 1 5\n\n1 5", "line 3: expected 3 number(s) (coordinate, coordinate, value), found 2"),
        ("1 1 5\n1 1 1 5\n", "line 2: expected 3 number(s)"),
        ("i j value\n1 1 5\n", "line 1: the coordinate 'i' is not a number"),
        ("1 1 5\n0 1 5\n", "line 2: the coordinate '0' is not between 1 and"),
        ("1 1.5 5\n", "line 1: the coordinate '1.5' is not a whole number"),
        ("1 1e999 5\n", "line 1: the coordinate '1e999' is not between"),
        ("1,1,5\n", "line 1: '1,1,5' has a comma"),
        ("1 1 5\0\n", r"line 1: the value '5\x00' is not a number"),
        ("# shape: 2 2\n3 1 5\n", "line 2: the coordinate '3' is not between 1 and 2"),
        ("2 2\n4 4\n1 1 5\n", "line 1: it promises 2 entries, but the file has 1 and ends at line"),
        ("1 " * 66, "line 1: 65 dimensions are past the limit of 64"),
    ],
)
def test_a_fault_in_frostt_is_placed(content, complaint):
    with pytest.raises(PassloomError, match=f"^cannot read 'A.tns': .*{re.escape(complaint)}"):
        loaded("A.tns", content)


def test_what_is_no_file():
    Path("folder.mtx").mkdir()
    for path, complaint in [
        ("folder.mtx", "Is a directory"),
        ("absent.npy", "No such file"),
        ("absent.csv", "No such file"),
        ("A\0.mtx", "null"),
        (None, "the path of a file, not NoneType"),
    ]:
        with pytest.raises(PassloomError, match=complaint):
            passloom.load(path)


SUFFIXES = [".mtx", ".mtx.gz", ".mtx.bz2", ".tns", ".tns.gz", ".tns.bz2", ".npy", ".npz"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "array",
    [
        np.array([[0.1, 0, 0], [-1e-300, np.inf, 0], [0, 0, 0]]),
        np.array([[2**63 - 1, 0], [0, -3]]),
        np.array([[True, False]]),
        np.array([[0.5, 0]], np.float16),
        np.zeros((2, 3)),
        np.zeros((0, 3)),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_what_is_saved_reads_back(array, suffix):
    forms = [array, passloom.tensor(array)]
    for result in forms if array.dtype == np.float16 else [*forms, scipy.sparse.csr_array(array)]:
        save_all([Path(f"A{suffix}")], [result])
        back = passloom.load(f"A{suffix}")
        assert (back.shape, dense(back)) == (array.shape, array.tolist())


def test_matrix_market_takes_scalars_vectors_and_large_unsigned_numbers():
    vector = scipy.sparse.coo_array(np.array([0, 2j]))
    for result, expected in [(np.uint64(2**64 - 1), [[2**64 - 1]]), (vector, [[0], [2j]])]:
        save_all([Path("A.mtx")], [result])
        assert dense(passloom.load("A.mtx")) == expected


@pytest.mark.parametrize(
    ("second", "complaint"),
    [("B.mtx", "at most two dimensions"), ("no/B.npy", "No such file"), ("A.npy", "two results")],
)
def test_no_file_is_replaced_unless_all_are(second, complaint):
    Path("A.npy").write_text("old")
    with pytest.raises(PassloomError, match=f"cannot write '{second}': .*{complaint}"):
        save_all([Path("A.npy"), Path(second)], [np.ones(2), np.ones((2, 2, 2))])
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("A.npy", "old")]


def test_a_replaced_file_keeps_its_permissions_and_links_to_it():
    name = Path("A" * 250 + ".npy")
    name.touch(0o600)
    Path("link.npy").symlink_to(name)
    save_all([Path("link.npy")], [np.ones(2)])
    assert (passloom.load(name).tolist(), name.stat().st_mode & 0o777) == ([1, 1], 0o600)
