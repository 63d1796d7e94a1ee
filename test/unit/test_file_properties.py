"""Seeded fuzzing of the file readers and of passloom-run's arguments."""

import gzip
import io
import itertools
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import PassloomError
from passloom.cli.run_arguments import read_arguments
from passloom.files import plain_lines, text
from passloom.files.columns import Column
from support.files import dense, loaded, tar
from support.formats import tensor_type

SEEDS = range(2)
SPLINTERS = [*"0129.+-eEdD \t\n\r,%#_x\0\x0b", "\r\n", "inf", "1e3", " 1", " " * 70, "0" * 70]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def damaged(original, splinters, rng):
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
        at, splinter = rng.randrange(len(original) + 1), rng.choice([*splinters, original[:0]])
        original = original[:at] + splinter + original[at + rng.choice([0, 0, 1, 1, 3]) :]
    return original


def random_lines(rng, count, coordinates, values, is_integer=False, has_names=False):
    def value():
        if is_integer:
            return str(rng.randint(-99, 99))
        if has_names and rng.random() < 0.2:
            return rng.choice(["nan", "-NaN", "inf", "-INF", "Infinity", "-Infinity"])
        return format(rng.gauss() * 10 ** rng.randint(-9, 9), rng.choice(["", "e", ".1E", ".2f"]))

    return "".join(
        " ".join(
            [*(str(rng.randint(1, 12)) for _ in range(coordinates))]
            + [value() for _ in range(values)]
        )
        + "\n"
        for _ in range(count)
    )


def table_of(body):
    """The oracle, which leaves numbers to Python. None if a word is no number."""
    lines = (re.split("[%#]", line)[0].split() for line in re.split("[\r\n]", body))
    try:
        respelled = str.maketrans("dD_", "ee?")
        return [[float(word.translate(respelled)) for word in line] for line in lines if line]
    except ValueError:
        return None


def attempt(name, content):
    try:
        return loaded(name, content)
    except PassloomError as error:
        assert re.match(rf"cannot read '{name}': .*(line \d+|no entries)", str(error)), content
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_matrix_market_is_read_as_python_reads_it_or_refused(monkeypatch, seed):
    rng, verdicts = random.Random(seed), Counter()
    for _ in range(600):
        monkeypatch.setattr(text, "_BLOCK_SIZE", rng.choice([50, 2**19]))
        field, width = rng.choice([("pattern", 0), ("integer", 1), ("real", 1), ("complex", 2)])
        rank, count = rng.choice([0, 2]) if width else 2, rng.randint(1, 6)
        lines = random_lines(rng, count, rank, width, field == "integer", rng.random() < 0.3)
        body = damaged(lines, SPLINTERS, rng)
        sizes = (
            f"coordinate {field} general\n12 12 {count}"
            if rank
            else f"array {field} general\n{count} 1"
        )
        matrix, table = attempt("A.mtx", f"%%MatrixMarket matrix {sizes}\n{body}"), table_of(body)
        is_valid = (
            table is not None
            and list(map(len, table)) == [rank + width] * count
            and all(index in range(1, 13) for row in table for index in row[:rank])
            and (
                field != "integer"
                or all(row[-1] % 1 == 0 and abs(row[-1]) < 2**63 for row in table)
            )
        )
        verdicts[is_valid] += 1
        assert (matrix is not None) == is_valid, body
        if is_valid:
            expected = np.zeros(matrix.shape, complex)
            for number, row in enumerate(table):
                at = (int(row[0]) - 1, int(row[1]) - 1) if rank else number
                expected[at] += complex(*row[rank:] or [1])
            np.testing.assert_allclose(dense(matrix), expected, rtol=1e-15, err_msg=body)
    assert min(verdicts[True], verdicts[False]) > 100


@pytest.mark.parametrize("seed", SEEDS)
def test_frostt_is_read_as_python_reads_it_or_refused(monkeypatch, seed):
    rng, verdicts = random.Random(seed), Counter()
    for _ in range(400):
        monkeypatch.setattr(text, "_BLOCK_SIZE", rng.choice([50, 2**19]))
        rank = rng.randint(1, 4)
        start = random_lines(rng, 3, rank, 1)  # Damage here could make it the extended form.
        body = start + damaged(random_lines(rng, 3, rank, 1), SPLINTERS, rng)
        tensor, table = attempt("A.tns", body), table_of(body)
        is_valid = table is not None and all(
            len(row) == rank + 1 and all(1 <= each < 2**63 and each % 1 == 0 for each in row[:-1])
            for row in table
        )
        verdicts[is_valid] += 1
        assert (tensor is not None) == is_valid, body
        if is_valid:
            assert np.transpose([*np.add(tensor.coords, 1), tensor.data]).tolist() == table, body
    assert min(verdicts[True], verdicts[False]) > 50


@pytest.mark.parametrize("ending", ["\n", "\r\n", " \n\n\t", " % why\n"], ids=len)
@pytest.mark.parametrize("exponent", "eD")
def test_ordinary_lines_are_not_read_word_by_word(monkeypatch, ending, exponent):
    monkeypatch.delattr(plain_lines, "read_line")
    lines = random_lines(random.Random(0), 200, 0, 2, has_names=True) + "+1e+2 +inf\n"
    body = lines.replace("\n", ending).replace("e", exponent)
    matrix = loaded("A.mtx", f"%%MatrixMarket matrix array complex general\n201 1\n{body}")
    np.testing.assert_array_equal(matrix.view(float), table_of(lines))


def test_every_short_word_is_read_as_python_reads_it_or_refused():
    words = [
        "".join(parts)
        for length in range(1, 5)
        for parts in itertools.product(["nAn", "Inf", "inity", *"7.eD-+"], repeat=length)
    ]
    numbers = [word for word in words if table_of(word)]
    body = "\n".join(numbers)
    matrix = loaded("A.mtx", f"%%MatrixMarket matrix array real general\n{len(numbers)} 1\n{body}")
    np.testing.assert_array_equal(matrix, table_of(body))
    for word in set(words) - set(numbers):
        with pytest.raises(PassloomError, match=r"line 1: the value .* is not a number"):
            plain_lines.plain_lines(
                text.LineBlock(range(1, 2), f"{word}\n".encode()), [Column("value")]
            )


@pytest.mark.parametrize("ending", ["\n", "\r\n", " \n"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("sizes", "width"),
    [
        ("coordinate pattern general\n3 3 2", 2),
        ("coordinate integer general\n3 3 2", 3),
        ("coordinate real general\n3 3 2", 3),
        ("coordinate complex general\n3 3 2", 4),
        ("array complex general\n2 1", 2),
    ],
)
def test_a_long_line_does_not_make_up_for_a_short_one(sizes, width, step, ending):
    lines = [" ".join("1" * words) + ending for words in (width - step, width + step)]
    with pytest.raises(PassloomError, match=f"line 3: expected {width} number"):
        loaded("A.mtx", f"%%MatrixMarket matrix {sizes}\n{''.join(lines)}")


def samples():
    matrix = scipy.sparse.csr_array(np.array([[1.0, 2], [2, 0]]))
    market = b"%%MatrixMarket matrix coordinate real symmetric\n% c\n2 2 2\n1 1 1\n2 1 2\n"
    yield "A.mtx", market
    yield "A.mtx", b"%%MatrixMarket matrix array complex hermitian\n2 2\n1 0\n2 1\n3 0\n"
    yield "A.mtx.gz", gzip.compress(market, mtime=0)
    yield "A.tar", tar({"A/A.mtx": market}).rstrip(b"\0") + bytes(512)
    yield "A.tns", b"# extended FROSTT format\n2 2\n2 2\n1 1 1\n2 1 2\n"
    yield "A.tns", b"# shape: 2 2\n1 1 1\n"
    for name, save, array in [
        ("A.npy", np.save, matrix.toarray()),
        ("A.npz", np.savez, matrix.toarray()),
        ("A.npz", scipy.sparse.save_npz, matrix),
    ]:
        save(file := io.BytesIO(), array)
        yield name, file.getvalue()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_damage_gives_a_valid_array_or_an_error_that_names_the_file(seed):
    rng, verdicts = random.Random(seed), Counter()
    for name, content in samples():
        for _ in range(120):
            splinters = [rng.randbytes(1), rng.randbytes(3), rng.choice(SPLINTERS).encode()]
            try:
                array = loaded(name, damaged(content, splinters, rng))
            except PassloomError as error:
                verdicts[False] += 1
                assert str(error).startswith(f"cannot read '{name}': ")
            else:
                verdicts[True] += 1
                assert passloom.tensor(array).shape == array.shape
    assert min(verdicts[True], verdicts[False]) > 100


@pytest.mark.parametrize("seed", SEEDS)
def test_the_arrays_of_a_sparse_archive_may_be_anything(seed):
    rng, refusals = random.Random(seed), 0
    strays = [0, -1, 1.5, "csr", b"\xff", [], [0], [2, 2], [-1, 2], [[0, 1]], [[[1]]], [2**62] * 2]
    for _ in range(150):
        matrix = scipy.sparse.eye_array(2, format=rng.choice(["csr", "csc", "bsr", "coo", "dia"]))
        scipy.sparse.save_npz("A.npz", matrix, compressed=False)
        with np.load("A.npz") as archive:
            arrays = dict(archive)
        np.savez("A.npz", **arrays | {rng.choice(list(arrays)): rng.choice(strays)})
        try:
            array = passloom.load("A.npz")
        except PassloomError:
            refusals += 1
        else:
            assert passloom.tensor(array).shape == array.shape
    assert 50 < refusals < 150


@pytest.mark.parametrize(
    "of",
    [
        "i1",
        "i8",
        "index",
        "f16",
        "complex<f32>",
        "tensor<?x2xf32>",
        "memref<?xi32>",
        tensor_type([None] * 2, "f16", "csr"),
    ],
    ids=lambda of: of[:16],
)
def test_any_word_gives_an_argument_that_fits_or_an_error_that_names_it(of):
    kernel = passloom.compile(f"func.func @f(%x: {of}) -> {of} {{ return %x : {of} }}")
    Path("A.tns").write_text("1 2 1\n")
    words = ["ones", "zeros:3", "random:3x2", "1", "-2.5e3", "1+2j", "true", "nan", "A.tns"]
    splinters = [*":xX0-.ej_ ,/\n\u0663\udcff", "9" * 17, "9" * 5000, "e400", "inf"]
    rng, verdicts = random.Random(0), Counter()
    for _ in range(500):
        word = damaged(rng.choice(words), splinters, rng)
        try:
            result = kernel(*read_arguments(kernel.signature, [word]))
        except PassloomError as error:
            verdicts[False] += 1
            assert str(error).startswith("argument 0 (%x): "), word
        else:
            verdicts[True] += 1
            kernel.signature.parameters[0].type.check_shape(result.shape)
    assert min(verdicts[True], verdicts[False]) > 20
