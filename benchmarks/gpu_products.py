"""The products that are timed on a GPU, the speed that each aims at, and what it must give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

import passloom
from benchmarks.gpu_operands import Periodic, download_part
from benchmarks.measure import EXAMPLES
from passloom.devices.memory import Device, DeviceArray
from passloom.storage.tensors import dense_encoding

_FUSED = """
!S = tensor<?x?xf32, #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>>
!D = tensor<?x?xf32>

func.func @fused(%S: !S, %U: !D, %V: !D, %W: !D) -> !D {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %S, %c0 : !S
  %columns = tensor.dim %W, %c1 : !D
  %empty = tensor.empty(%rows, %columns) : !D
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !D) -> !D
  %out = linalg.generic {
    indexing_maps = [affine_map<(i, j, k, c) -> (i, j)>, affine_map<(i, j, k, c) -> (i, k)>,
                     affine_map<(i, j, k, c) -> (j, k)>, affine_map<(i, j, k, c) -> (j, c)>,
                     affine_map<(i, j, k, c) -> (i, c)>],
    iterator_types = ["parallel", "reduction", "reduction", "parallel"]
  } ins(%S, %U, %V, %W : !S, !D, !D, !D) outs(%zeros : !D) {
  ^bb0(%s: f32, %u: f32, %v: f32, %w: f32, %sum: f32):
    %uv = arith.mulf %u, %v : f32
    %weight = arith.mulf %s, %uv : f32
    %term = arith.mulf %weight, %w : f32
    %more = arith.addf %sum, %term : f32
    linalg.yield %more : f32
  } -> !D
  return %out : !D
}"""
_CHECKED_ROWS = 100


@dataclass(frozen=True)
class Product:
    """Each is a part of out[i, c] += S[i, j] * U[i, k] * V[j, k] * W[j, c]."""

    name: str
    target: float
    """How many times as fast as cuSPARSE it should be on an H100."""
    dense: str
    """Which of U, V and W it takes."""
    widths: tuple[tuple[int, ...], ...] = ((32,), (128,))
    """For each timing, the shape of a dense operand's row."""

    @property
    def source(self) -> str:
        if self.name == "fused":
            return _FUSED
        return (EXAMPLES / f"{self.name}.mlir").read_text().replace("f64", "f32")


PRODUCTS = (
    Product("spmv", 1.1, "W", ((),)),
    Product("spmm", 1.3, "W"),
    Product("sddmm", 1.3, "UV"),
    Product("fused", 1.8, "UVW"),
)


class Problem:
    """A product's operands on the device. Its results are checked in some rows only."""

    def __init__(
        self, device: Device, product: Product, matrix: Any, resident: Any, width: tuple[int, ...]
    ) -> None:
        self.matrix, self.resident = matrix, resident
        self.label = " ".join([product.name, *map(str, width)])
        self.shape = (matrix.shape[0], *width)
        self.dense = {name: Periodic(device, self.shape, ord(name)) for name in product.dense}
        rows, longest = matrix.shape[0], np.diff(matrix.indptr).argmax()
        chosen = np.random.default_rng(0).integers(rows, size=_CHECKED_ROWS)
        self._rows = np.unique([0, rows - 1, longest, *chosen])

    @property
    def arguments(self) -> list[Any]:
        encoding = dense_encoding(len(self.shape))
        dense = (passloom.Tensor(self.shape, encoding, [x.array]) for x in self.dense.values())
        return [self.resident, *dense]

    def is_right(self, values: DeviceArray, *, scales: bool = True) -> bool:
        """cuSPARSE's SDDMM takes only the pattern of S, and does not scale by its values."""
        part, dense = self.matrix[self._rows], self.dense
        expected, bounds = part.data, self.matrix.indptr
        if "U" in dense:
            left = dense["U"][self._rows.repeat(np.diff(part.indptr))]
            expected = (left * dense["V"][part.indices]).sum(axis=1) * (expected if scales else 1)
        if "W" in dense:
            weights = scipy.sparse.csr_array((expected, np.arange(part.nnz), part.indptr))
            expected = weights @ dense["W"][part.indices]
            bounds = np.arange(self.shape[0] + 1) * expected[0].size
        found = [download_part(values, bounds[row], bounds[row + 1]) for row in self._rows]
        return np.array_equal(np.concatenate(found), expected.ravel())
