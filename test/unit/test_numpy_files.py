""".npy and .npz files."""

import io
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from passloom import PassloomError
from support.files import dense, loaded

DENSE = np.array([[1.5, 0, 2, 0], [0, 3, 4, 0]])
CSR = {"format": "csr", "shape": [1, 2], "data": [1.0], "indices": [0], "indptr": [0, 1]}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(save, *arguments, **keywords):
    save(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


@pytest.mark.parametrize("array", [DENSE, np.asfortranarray(DENSE), DENSE.astype(">f4")])
@pytest.mark.parametrize(
    ("name", "save"), [("A.npy", np.save), ("A.NPZ", np.savez), ("A.npz", np.savez_compressed)]
)
def test_dense_arrays(name, save, array):
    assert dense(loaded(name, saved(save, array))) == DENSE.tolist()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_what_scipy_saves(layout, kind):
    given = getattr(scipy.sparse, f"{layout}_{kind}")(DENSE)
    matrix = loaded("A.npz", saved(scipy.sparse.save_npz, given))
    assert (type(matrix).__name__, dense(matrix)) == (f"{layout}_array", DENSE.tolist())


def test_what_pydata_sparse_saves():
    sparse = pytest.importorskip("sparse")
    cube = DENSE.reshape(2, 2, 2)
    assert dense(loaded("A.npz", saved(sparse.save_npz, sparse.COO(cube)))) == cube.tolist()
    with pytest.raises(PassloomError, match=r"its fill value is 2\.0"):
        loaded("A.npz", saved(sparse.save_npz, sparse.COO.from_numpy(cube, fill_value=2)))


class Tripwire:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("A.npy", saved(np.save, np.array([Tripwire()]))),
        ("A.npy", pickle.dumps(Tripwire())),
        ("A.npz", pickle.dumps(Tripwire())),
        ("A.npz", saved(np.savez, [Tripwire()])),
        ("A.npz", saved(np.savez, **CSR | {"data": [Tripwire()]})),
    ],
    ids=range(5),
)
def test_nothing_is_unpickled(name, content):
    with pytest.raises(PassloomError, match=r"ever unpickled|no valid NumPy header|not a zip"):
        loaded(name, content)
    assert not Path("unpickled").exists()


def zipped(content, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.npy", content)
    return file.getvalue()


NPY = saved(np.save, DENSE)


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("A.npy", NPY[:-1], "truncated: its header promises 64 bytes (shape (2, 4), float64), but"),
        ("A.npy", NPY + NPY, "its header promises 64 bytes (shape (2, 4), float64), but 256"),
        ("A.npy", NPY[:20], "no valid NumPy header"),
        ("A.npy", saved(np.save, ["text"]), "expected numbers, found dtype <U4"),
        ("A.npz", saved(np.savez, DENSE)[:-30], "damaged or truncated"),
        ("A.npz", zipped(NPY[:-8]), "'a.npy': the file is truncated"),
        ("A.npz", zipped(NPY, zipfile.ZIP_BZIP2), "a method that NumPy does not write"),
        ("A.npz", saved(np.savez, a=1, b=2), "one array, found ['a', 'b']"),
        ("A.npz", saved(np.savez, format="csr", shape=[1, 1]), "lacks its array 'data'"),
        ("A.npz", saved(np.savez, **CSR | {"format": "lil"}), "the format 'lil' is not one of"),
        ("A.npz", saved(np.savez, **CSR | {"indices": [2]}), "indices[0] is 2, out of range"),
        ("A.npz", saved(np.savez, **CSR | {"indices": [0.5]}), "'indices' must hold integers"),
        (
            "A.npz",
            saved(np.savez, **CSR | {"shape": [2, 2], "indptr": [0, 5, 1]}),
            "indptr[2] is 1, less than the 5 before it",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fault_is_named(name, content, complaint):
    with pytest.raises(PassloomError, match=f"^cannot read '{name}': .*{re.escape(complaint)}"):
        loaded(name, content)
