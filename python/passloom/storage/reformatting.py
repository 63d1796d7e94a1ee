"""Puts a tensor into a format that a user has named."""

from typing import Any

import numpy as np
import scipy.sparse

from passloom.storage.conversion import stored_as
from passloom.storage.scipy_formats import block_shape, scipy_format, to_blocks
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import CSR_LEVELS, Levels, bsr_levels, levels_named

Blocks = tuple[int, int]


def reformatted(tensor: Tensor, format: object, blocksize: Blocks | None) -> Tensor:
    """For one on the host. The result may share its memory."""
    if blocksize is not None and format != "bsr":
        raise PassloomError('blocksize goes with format="bsr"')
    is_blocked = format == "bsr" and tensor.ndim == 2
    levels = _blocked(tensor, blocksize) if is_blocked else levels_named(format, tensor.ndim)
    if levels == tensor._encoding.levels:
        return tensor
    width = 32 if max(*tensor.shape, tensor.nnz) < 2**31 else 64
    encoding = Encoding(levels, width, width)
    # A new one, as a tensor keeps each form that it has had.
    source = Tensor(tensor.shape, tensor._encoding, tensor._buffers)
    return stored_as(source, encoding, np.dtype(tensor.dtype.name))


def _blocked(tensor: Tensor, blocksize: Blocks | None) -> Levels:
    """Only blocks that entries fill can do without a mask."""
    if scipy_format(tensor._encoding) == "bsr" and blocksize in (
        None,
        block_shape(tensor._encoding),
    ):
        return tensor._encoding.levels
    csr = stored_as(tensor, Encoding(CSR_LEVELS), tensor.dtype)
    indptr, indices, _ = csr._buffers
    arrays = np.ones(csr.nnz, bool), indices.astype(np.int64), indptr.astype(np.int64)
    blocks = in_blocks(scipy.sparse.csr_array(arrays, shape=tensor.shape), blocksize)
    if 1 in blocks.blocksize:  # No encoding has such blocks.
        return CSR_LEVELS
    return bsr_levels(*blocks.blocksize, has_padding=blocks.nnz > csr.nnz)


def in_blocks(csr: Any, blocksize: Blocks | None) -> Any:
    """By default of the size that SciPy finds best."""
    if blocksize is not None:
        is_pair = isinstance(blocksize, tuple | list) and len(blocksize) == 2
        if not is_pair or not all(isinstance(n, int | np.integer) and n > 0 for n in blocksize):
            raise PassloomError(f"blocksize must be two positive integers, not {blocksize!r}")
        if any(size % block for size, block in zip(csr.shape, blocksize, strict=True)):
            raise PassloomError(f"blocks of {tuple(blocksize)} do not divide the shape {csr.shape}")
    return to_blocks(csr, blocksize and tuple(blocksize))
