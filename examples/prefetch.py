r"""A pass of your own inside the compiler: it prefetches what SpMV will read from x.

Run this file, or:

    passloom-run examples/spmv.mlir random:6x6 ones \
        --load-pass-plugin examples/prefetch.py --after loops=prefetch-gathers
"""

from pathlib import Path

import numpy as np
import scipy.sparse
from mlir import ir
from mlir.dialects import arith, memref

import passloom
from passloom_plugin import MODIFIED, Pass, Rewrite, apply_once, option, pattern


class PrefetchGathers(Pass, name="prefetch-gathers"):
    """Before a load of x[columns[p]], prefetch x[columns[p + distance]]."""

    distance: int = option(16, "How many entries to look ahead", minimum=1)

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [prefetch_gather.given(self.distance)])


@pattern(memref.LoadOp)
def prefetch_gather(load: memref.LoadOp, distance: int) -> Rewrite:
    cast = load.indices[0].owner if len(load.indices) == 1 else None
    lookup = cast.operands[0].owner if isinstance(cast, arith.IndexCastUIOp) else None
    if not isinstance(lookup, memref.LoadOp) or len(lookup.indices) != 1:
        return None
    columns, index = lookup.memref, ir.IndexType.get()
    zero, one, step = (arith.constant(index, n) for n in (0, 1, distance))  # type: ignore[call-arg]
    # The look ahead is a real load, so it must stay inside the buffer.
    last = arith.subi(memref.dim(columns, zero), one)
    ahead = arith.minui(arith.addi(lookup.indices[0], step), last)
    column = arith.index_castui(index, memref.load(columns, [ahead]))
    memref.prefetch(load.memref, [column], is_write=False, locality_hint=3, is_data_cache=True)
    return MODIFIED


def main() -> None:
    source = Path(__file__).with_name("spmv.mlir")
    spmv = passloom.compile(source, passes={"loops": [PrefetchGathers(distance=32), "cse"]})
    print(spmv.ir("loops"))

    A = scipy.sparse.random_array((20_000, 20_000), density=0.001, format="csr", rng=0)
    x = np.linspace(0, 1, 20_000)
    print("The largest difference from SciPy:", abs(spmv(A, x) - A @ x).max())


if __name__ == "__main__":
    main()
