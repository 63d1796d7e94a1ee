"""Packs a CSR array in one of our formats, several times as fast as a list of entries is packed."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from passloom.storage.arrays import Array, aligned_zeros
from passloom.storage.children import Children
from passloom.storage.narrowing import narrowed
from passloom.storage.packer import Packer
from passloom.storage.scipy_formats import scipy_format, to_blocks
from passloom_plugin.core import registry
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.levels import DENSE


def packs_by_rows(encoding: Encoding) -> bool:
    """Whether it is CSR or BSR but for its second level, or for the order of CSR's rows."""
    name, formats = scipy_format(encoding.plain), [level.format for level in encoding.levels]
    return (
        not encoding.is_upstreams
        and all(registry.is_ours(type(format)) for format in formats)
        and (name == "csr" or (name == "bsr" and {formats[0], *formats[2:]} == {DENSE}))
    )


def pack_rows(encoding: Encoding, csr: Any) -> list[Array]:
    """`csr` is canonical."""
    packer, values = Packer(csr.shape, encoding), narrowed(csr.data, encoding)
    block = [level.axis.block for level in encoding.levels[2:] if level.axis]
    rows = scipy.sparse.csr_array((values, csr.indices, csr.indptr), csr.shape)
    rows = to_blocks(rows, block) if block else rows
    counts = np.diff(rows.indptr)
    places = packer.add_level(0, np.array([len(counts)]), np.arange(len(counts)), counts)
    if encoding.levels[0].format != DENSE:
        rows = rows[Children.spread(np.arange(len(places)), places, len(places))]
    positions = packer.add_level(1, np.diff(rows.indptr), rows.indices)
    stored = aligned_zeros(packer.position_count * math.prod(block), values.dtype)
    stored.reshape(packer.position_count, *block)[positions] = rows.data
    return packer.finish(stored, csr.dtype)
