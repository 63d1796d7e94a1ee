"""The arrays of PyTorch and pydata/sparse."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import passloom
from support.arrays import DENSE, check_read_as, check_refused, identity

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")

CUBE = np.stack([DENSE, DENSE[::-1, ::-1]])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def sparse():
    return pytest.importorskip("sparse")


def test_passloom_imports_neither():
    code = """
import sys, passloom
passloom.einsum("i->", passloom.tensor([1.0]))
assert not {"torch", "sparse"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
@pytest.mark.parametrize(
    ("array", "dense_dimensions"),
    [(DENSE, 0), (CUBE, 0), (np.moveaxis(CUBE, 0, 2), 1)],
    ids=["matrix", "batched", "hybrid"],
)
def test_every_torch_layout(torch, layout, array, dense_dimensions):
    tensor = torch.tensor(array).to_sparse(
        layout=getattr(torch, f"sparse_{layout}"),
        blocksize=(2, 2) if layout.startswith("b") else None,
        dense_dim=dense_dimensions,
    )
    check_read_as(array, tensor, repr)


def test_torch_entries_in_any_order(torch):
    expected = [[3, 0, 5], [0, 0, 0]]
    values = torch.tensor([1.0, 3, 4])
    check_read_as(expected, torch.sparse_coo_tensor([[0, 0, 0], [2, 0, 2]], values, (2, 3)), repr)
    check_read_as(expected, torch.sparse_csr_tensor([0, 3, 3], [2, 0, 2], values, (2, 3)), repr)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int32"])
def test_torch_dtypes(torch, dtype):
    tensor = torch.tensor(DENSE).to(getattr(torch, dtype))
    for each in tensor, tensor.to_sparse(), tensor.to_sparse_csc():
        check_read_as(DENSE, each, repr)


def test_torch_views_and_scalars(torch):
    check_read_as(DENSE.T, torch.tensor(DENSE).T, repr)
    assert passloom.tensor(torch.tensor([1j]).conj()).toarray().tolist() == [-1j]
    assert identity("f64")(torch.tensor(2.0)) == 2
    assert passloom.einsum("->", torch.tensor(2.0).to_sparse()) == 2


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_a_gradient_is_never_dropped_in_silence(torch):
    weights = torch.nn.Parameter(torch.tensor(DENSE))
    for each in weights, 1 * weights, weights.to_sparse(), weights.to_sparse_csr():
        check_refused(each, "requires a gradient", slice(2, None))
        assert passloom.einsum("ij->", each).requires_grad
        check_read_as(DENSE, each.detach(), repr)
        with torch.no_grad():
            check_read_as(DENSE, each, repr)
    with pytest.raises(passloom.PassloomError, match="requires a gradient"):
        identity("f64")(weights.sum())
    with pytest.raises(passloom.PassloomError, match="requires a gradient"):
        passloom.tensor(weights)
    with pytest.raises(passloom.PassloomError, match="requires a gradient"):
        identity("tensor<?x?xf64>")(passloom.tensor(weights.to_sparse()))
    with pytest.raises(passloom.PassloomError, match="requires grad"):
        passloom.einsum("ij->i", list(weights))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(weights.detach(), weights.detach())
        check_refused(dual, "requires a gradient")
        check_read_as(DENSE, weights.detach().to_sparse_csr(), id)


def test_broken_torch_tensors(torch):
    values = torch.ones(2)
    check_refused(torch.sparse_csr_tensor([0, 1, 2], [0, 9], values, (2, 2)), "indices[1] is 9")
    check_refused(
        torch.sparse_csc_tensor([0, 9, 2], [0, 1], values, (2, 2)), "indptr[2] is 2, less"
    )
    check_refused(torch.sparse_coo_tensor([[0, 0], [0, 9]], values, (2, 2)), "coords[1][1] is 9")
    blocks = torch.sparse_bsc_tensor([0, 10**6, 2], [0, 1], torch.ones(2, 2, 2), (4, 4))
    check_refused(blocks, "indptr[2] is 2, less")
    check_refused(torch.empty(2, 2, device="meta"), "cannot read this torch tensor")


def test_a_snapshot_of_a_torch_tensor_ignores_later_changes(torch):
    tensor = torch.tensor(DENSE).to_sparse_csr()
    snapshot = passloom.tensor(tensor)
    tensor.values().zero_()
    assert np.array_equal(snapshot.toarray(), DENSE)


def gcxs(sparse, array, axes):
    """Built by hand, as pydata/sparse takes seconds to compile its own conversion."""
    others = [axis for axis in range(array.ndim) if axis not in axes]
    matrix = array.transpose(*axes, *others).reshape(np.prod([array.shape[n] for n in axes]), -1)
    csr = scipy.sparse.csr_array(matrix)
    return sparse.GCXS((csr.data, csr.indices, csr.indptr), array.shape, compressed_axes=axes)


def test_every_pydata_format(sparse):
    for array in DENSE[0], DENSE, CUBE:
        check_read_as(array, sparse.COO.from_numpy(array), pickle.dumps)
        check_read_as(array, sparse.DOK.from_numpy(array), pickle.dumps)
    check_read_as(DENSE[0], sparse.GCXS.from_numpy(DENSE[0]), pickle.dumps)
    for array, axes in (DENSE, [0]), (DENSE, [1]), (CUBE, [2]), (CUBE, [1, 2]):
        check_read_as(array, gcxs(sparse, array, axes), pickle.dumps)


def test_broken_pydata_arrays(sparse):
    filled = sparse.COO.from_numpy(DENSE, fill_value=np.nan)
    check_refused(filled, "its fill value is nan", slice(1, None))
    assert np.isnan(passloom.tensor(filled).fill_value)
    coo, compressed = sparse.COO.from_numpy(DENSE), gcxs(sparse, CUBE, [2])
    coo.coords[0, 1], compressed.indptr[1] = 4, 99
    check_refused(coo, "coords[0][1] is 4, out of range")
    check_refused(compressed, "less than the 99 before it")
