"""`examples/tiled_matmul.py` as a case: the staged product with bias and GELU."""

from dataclasses import dataclass

from examples import tiled_matmul


@dataclass(frozen=True)
class Example:
    tile: int
    widen: bool

    @property
    def source(self):
        return tiled_matmul.source(self.tile, widen=self.widen)

    def check(self, kernel):
        error = tiled_matmul.largest_error(kernel, self.tile, widen=self.widen)
        assert error < 1e-4, f"it differs from NumPy by {error}"


ON_A_GPU = {"example": Example(16, widen=False), "example-widened": Example(16, widen=True)}
