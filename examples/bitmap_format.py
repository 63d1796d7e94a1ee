"""A storage format of one's own: a bit for each element, and values only where a bit is set."""

from typing import Any

import numpy as np
import scipy.sparse

import passloom
from passloom_plugin import POSITIONS, LevelFormat, Packed


class Bitmap(LevelFormat, name="bitmap"):
    """A slot is the number of a bit. `before` counts the bits that are set before each word."""

    buffers = {"words": 32, "before": POSITIONS}

    def first_slot(self, level: Any, parent: Any) -> Any:
        return parent * level.size

    def coordinate(self, level: Any, parent: Any, slot: Any) -> Any:
        return slot - parent * level.size

    def locate(self, level: Any, parent: Any, coordinate: Any) -> Any:
        return parent * level.size + coordinate

    def is_entry(self, level: Any, parent: Any, slot: Any) -> Any:
        return (level.words[slot // 32] >> slot % 32) & 1 == 1

    def position(self, level: Any, parent: Any, slot: Any) -> Any:
        lower_bits = level.words[slot // 32] & ((1 << slot % 32) - 1)
        return level.before[slot // 32] + level.popcount(lower_bits)

    def pack(self, children: Any) -> Packed:
        slots = children.parents * children.size + children.coordinates
        words = np.zeros(children.parent_count * children.size // 32 + 1, np.int64)
        np.bitwise_or.at(words, slots // 32, 1 << slots % 32)
        before = np.searchsorted(slots, 32 * np.arange(len(words)))
        return Packed({"words": words, "before": before}, np.arange(len(slots)), len(slots))


ADD = """
#bitmap = #loom.format<{map = "(i, j) -> (i : dense, j : bitmap)", posWidth = 32}>
#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @add(%A: tensor<300x200xf64, #bitmap>, %B: tensor<300x200xf64, #csr>)
    -> tensor<300x200xf64, #bitmap> {
  %empty = tensor.empty() : tensor<300x200xf64, #bitmap>
  %sum = linalg.add ins(%A, %B : tensor<300x200xf64, #bitmap>, tensor<300x200xf64, #csr>)
      outs(%empty : tensor<300x200xf64, #bitmap>) -> tensor<300x200xf64, #bitmap>
  return %sum : tensor<300x200xf64, #bitmap>
}"""


def main() -> None:
    A, B = (scipy.sparse.random_array((300, 200), density=0.3, format="csr", rng=n) for n in (0, 1))
    x = np.random.default_rng(2).random(200)
    bitmap = passloom.tensor(A, format=Bitmap)
    assert np.allclose(passloom.einsum("ij,j->i", bitmap, x), A @ x)

    total = passloom.compile(ADD, fallback=False)(bitmap, B)
    assert total.nnz == (A + B).nnz and np.array_equal(total.toarray(), (A + B).toarray())
    print(f"SpMV and an add match SciPy. The sum is {total}")


if __name__ == "__main__":
    main()
