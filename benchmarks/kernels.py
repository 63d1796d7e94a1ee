"""The kernels of the benchmark, each described once for all suites."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import baselines, matrices, workloads
from benchmarks.measure import EXAMPLES, Contender

Operands = tuple[Any, ...]

_COLUMNS = 32
_STEPS = 200


def _entries(first: Any, *_: Any) -> int:
    return int(first.nnz)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    name: str
    title: str
    example: str
    """The stem of its file in examples/."""
    example_into: str | None = None
    """The same kernel, writing into one more argument."""
    format: str | None = None
    """In which passloom gets the first operand."""
    family: workloads.Family = workloads.MATRICES
    operands: Callable[[Any], Operands]
    """All arguments, as SciPy and NumPy arrays, given a member of the family."""
    baseline: Callable[..., Contender]
    baseline_title: str = "SciPy"
    target: tuple[float, float]
    """The speed-up over the baseline that we aim at, on one thread and on two."""
    work: Callable[..., int] = _entries
    """What a call's cost should be proportional to, given the operands."""
    grown: str
    """The member of the family that fits in memory at ten times its size."""
    is_sorted: bool = True
    """Whether a sparse result must have its entries in order."""
    tolerance: float = 1e4
    """The largest error, in units of the last place of the largest value."""
    share_of_rounds: float = 1
    """Short calls can afford more turns, and long ones need fewer."""

    @property
    def formula(self) -> str:
        """The name under which the peers know it."""
        return self.name.removesuffix(f"-{self.format}")

    @property
    def source(self) -> str:
        return (EXAMPLES / f"{self.example}.mlir").read_text()


def _dense(like: Any, *shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).random(shape).astype(like.dtype, copy=False)


def _with_vector(A: Any) -> Operands:
    return A, _dense(A, A.shape[1])


def with_columns(A: Any, columns: int = _COLUMNS) -> Operands:
    return A, _dense(A, A.shape[1], columns)


def _with_factors(S: Any) -> Operands:
    """A dense factor for each of the last two dimensions."""
    return S, _dense(S, S.shape[-2], _COLUMNS), _dense(S, S.shape[-1], _COLUMNS, seed=1)


def _with_itself(A: Any) -> Operands:
    return A, A if A.shape[0] == A.shape[1] else A.T.asformat(A.format)


def _with_itself_and_pattern(A: Any) -> Operands:
    A, B = _with_itself(A)
    # An earlier result, from other values. They are all 1, as SciPy drops sums that come to 0.
    ones = [type(M)((np.ones_like(M.data), M.indices, M.indptr), M.shape) for M in (A, B)]
    return A, B, baselines.sorted_product(*ones)()


def _multiplications(A: Any, B: Any, *_: Any) -> int:
    return int(np.diff(B.indptr)[A.indices].sum())


SPMV = Kernel(
    name="spmv",
    title="SpMV",
    example="spmv",
    example_into="spmv_into",
    operands=_with_vector,
    baseline=baselines.product,
    target=(1.25, 2.3),
    grown="poisson",
    share_of_rounds=2,
)
SPMV_AUTO = replace(
    SPMV,
    name="spmv-auto",
    title="SpMV, auto",
    format="auto",
    family=workloads.FOR_AUTO,
    target=(1.9, 3.3),
)
SPMV_CSC = Kernel(
    name="spmv-csc",
    title="SpMV, CSC",
    example="spmv_csc",
    operands=lambda A: _with_vector(A.tocsc()),
    baseline=baselines.product,
    target=(1.0, 1.45),
    grown="poisson",
    share_of_rounds=2,
)
SPMM = Kernel(
    name="spmm",
    title="SpMM",
    example="spmm",
    example_into="spmm_into",
    operands=with_columns,
    baseline=baselines.product,
    target=(2.6, 4.8),
    grown="fem",
)
SDDMM = Kernel(
    name="sddmm",
    title="SDDMM",
    example="sddmm",
    operands=_with_factors,
    baseline=baselines.sddmm,
    baseline_title="chunked NumPy",
    target=(5.5, 10),
    grown="fem",
)
_spgemm = partial(
    Kernel, family=workloads.FACTORS, work=_multiplications, grown="power-law", share_of_rounds=0.5
)
SPGEMM_UNSORTED = _spgemm(
    name="spgemm-unsorted",
    title="SpGEMM, unsorted",
    example="spgemm_unsorted",
    operands=_with_itself,
    baseline=baselines.product,
    target=(1.4, 2.0),
    is_sorted=False,
)
SPGEMM_SORTED = _spgemm(
    name="spgemm-sorted",
    title="SpGEMM, sorted",
    example="spgemm",
    operands=_with_itself,
    baseline=baselines.sorted_product,
    baseline_title="SciPy and sort_indices",
    target=(1.3, 2.0),
)
SPGEMM_REUSED = _spgemm(
    name="spgemm-reused",
    title="SpGEMM, pattern reused",
    example="spgemm_reused",
    operands=_with_itself_and_pattern,
    baseline=lambda A, B, _: baselines.product(A, B),
    target=(2.5, 4.5),
    is_sorted=False,
)
ADD = Kernel(
    name="add",
    title="Add",
    example="add",
    operands=lambda A: (A, matrices.partly_moved(A)),
    baseline=baselines.add,
    target=(1.15, 1.8),
    work=lambda A, B: A.nnz + B.nnz,
    grown="poisson",
)
TRANSPOSE = Kernel(
    name="transpose",
    title="Transpose",
    example="transpose",
    operands=lambda A: (A,),
    baseline=baselines.transpose,
    target=(1.0, 1.45),
    grown="poisson",
)
MTTKRP = Kernel(
    name="mttkrp",
    title="MTTKRP",
    example="mttkrp",
    family=workloads.TENSORS,
    operands=_with_factors,
    baseline=baselines.mttkrp,
    baseline_title="a SciPy composition",
    target=(3, 5),
    grown="fibres",
)
CG = Kernel(
    name="cg",
    title="Conjugate gradient",
    example="conjugate_gradient",
    family=workloads.POSITIVE_DEFINITE,
    operands=lambda A: (*_with_vector(A), _STEPS),
    baseline=baselines.conjugate_gradient,
    baseline_title="SciPy and NumPy",
    target=(1.4, 2.6),
    grown="poisson",
    tolerance=1e7,  # Each step feeds its rounding errors to the next.
    share_of_rounds=0.2,
)
CG_AUTO = replace(CG, name="cg-auto", title="CG, auto", format="auto", target=(2.3, 4.5))

KERNELS = (
    *(SPMV_AUTO, SPMV, SPMV_CSC, SPMM, SDDMM, SPGEMM_UNSORTED, SPGEMM_SORTED, SPGEMM_REUSED),
    *(ADD, TRANSPOSE, MTTKRP, CG, CG_AUTO),
)
