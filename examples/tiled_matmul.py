"""Runs tiled_matmul.mlir against NumPy, as written and with its buffers widened."""

import argparse
from pathlib import Path

import numpy as np
from scipy.special import erf

import passloom

KERNEL = Path(__file__).with_suffix(".mlir")
BLOCK = 32  # The side of the square that a workgroup computes.


def source(tile: int, *, widen: bool) -> str:
    """The kernel for tiles of any size."""
    text = KERNEL.read_text().replace("#tile = 16", f"#tile = {tile}")
    text = text.replace("<16x16x", f"<{tile}x{tile}x")
    return str(passloom.Pipeline("loom-widen-tile-buffers").run(text)) if widen else text


def largest_error(kernel: passloom.Kernel, tile: int, *, widen: bool) -> float:
    rng = np.random.default_rng(0)
    A = rng.uniform(-1, 1, (64, 128)).astype(np.float16)
    B = rng.uniform(-1, 1, (128, 96)).astype(np.float16)
    bias = rng.uniform(-1, 1, 96).astype(np.float32)
    v = A.astype(np.float64) @ B.astype(np.float64) + bias
    expected = v / 2 * (1 + erf(v / np.sqrt(2)))

    # Widened, A and B hold vector<8xf16>: the same bytes in another shape.
    operands = [each.reshape(len(each), -1, 8) if widen else each for each in (A, B)]
    out = np.zeros((64, 96), np.float32)
    subgroups = (BLOCK // tile) ** 2
    grid = (96 // BLOCK, 64 // BLOCK)
    kernel(*operands, bias, out, grid=grid, block=subgroups * kernel.subgroup_size)
    return float(abs(out - expected).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cpu", "cuda", "vulkan"], default="cpu")
    parser.add_argument("--tile", type=int, choices=[8, 16], default=16, help="8 for lavapipe")
    flags = parser.parse_args()
    for widen in False, True:
        kernel = passloom.compile(source(flags.tile, widen=widen), target=flags.target)
        error = largest_error(kernel, flags.tile, widen=widen)
        print(f"{'widened' if widen else 'as written'}: differs from NumPy by at most {error:.1e}")


if __name__ == "__main__":
    main()
