"""PyTorch's CSR tensors, on the CPU. Its SpGEMM neither sorts nor reuses a pattern."""

import warnings
from typing import Any

import scipy.sparse
import torch

from benchmarks.baselines import ratio, unless_converged
from benchmarks.measure import Contender

NAME = "torch"

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


def use_threads(count: int) -> None:
    torch.set_num_threads(count)


def wrap(array: Any) -> Any:
    if not scipy.sparse.issparse(array):
        return torch.tensor(array)  # A copy, which starts on a cache line.
    arrays = map(torch.tensor, (array.indptr, array.indices, array.data))
    return torch.sparse_csr_tensor(*arrays, array.shape, check_invariants=True)


def unwrap(result: Any) -> Any:
    if result.layout == torch.strided:
        return result.numpy()
    arrays = (result.values(), result.col_indices(), result.crow_indices())
    return scipy.sparse.csr_array(tuple(each.numpy() for each in arrays), tuple(result.shape))


def _product(A: Any, B: Any) -> Contender:
    return lambda: A @ B


def _spmm(A: Any, B: Any) -> Contender:
    """Faster than `A @ B`, which zeroes its result first."""

    def run() -> Any:
        C = B.new_empty(A.shape[0], B.shape[1])
        return torch.addmm(C, A, B, beta=0, out=C)

    return run


def _sddmm(S: Any, A: Any, B: Any) -> Contender:
    def run() -> Any:
        C = torch.sparse.sampled_addmm(S, A, B.T, beta=0)
        C.values().mul_(S.values())
        return C

    return run


def _add(A: Any, B: Any) -> Contender:
    return lambda: A + B


def _conjugate_gradient(A: Any, b: Any, steps: int) -> Contender:
    def run() -> Any:
        x, r, p, Ap = torch.zeros_like(b), b.clone(), b.clone(), torch.empty_like(b)
        rr = start = float(b @ b)
        for _ in range(steps):
            live_rr = unless_converged(rr, start)
            alpha = ratio(live_rr, float(p @ torch.mv(A, p, out=Ap)))
            x.add_(p, alpha=alpha)
            r.sub_(Ap, alpha=alpha)
            rr = float(r @ r)
            torch.add(r, p, alpha=ratio(rr, live_rr), out=p)
        return x

    return run


KERNELS = {
    "spmv": _product,
    "spmm": _spmm,
    "sddmm": _sddmm,
    "spgemm-unsorted": _product,
    "add": _add,
    "cg": _conjugate_gradient,
}
