"""`passloom.tensor`."""

from collections.abc import Sequence

import numpy as np

from passloom.runtime.data.arrays import Array, address_of
from passloom.runtime.data.conversion import as_tensor
from passloom.runtime.data.tensors import Tensor
from passloom_plugin.sparse.encoding import Encoding


def tensor(data: object) -> Tensor:
    """An immutable, validated copy of a sparse array, or of anything that NumPy can read.

    Passing it to a kernel again checks and copies nothing. Later changes to `data` do not reach it.
    """
    view = as_tensor(data)
    return view if view is data else frozen_copy(view.shape, view._encoding, view._buffers)


def frozen_copy(shape: tuple[int, ...], encoding: Encoding, buffers: Sequence[Array]) -> Tensor:
    """Also unpickles a tensor: someone else may hold the out-of-band buffers of a pickle."""
    return Tensor(shape, encoding, list(map(aligned_copy, buffers)))._freeze()


def aligned_copy(buffer: Array) -> Array:
    """Starts on a cache line, as NumPy's own arrays do not: vector loads then straddle none."""
    memory = np.empty(buffer.nbytes + 64, np.uint8)
    dtype = buffer.dtype.newbyteorder("=")
    copy: Array = np.ndarray(buffer.shape, dtype, memory, -address_of(memory) % 64)
    copy[...] = buffer
    return copy
