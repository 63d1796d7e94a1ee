"""What loading asks of the process's memory, besides its result."""

import mmap
from contextlib import suppress

import numpy as np

_SMALL_FILE, _ROOM_FOR_BUFFERS = 2**18, 24 * 2**20
_ROOM_FOR_THREADS = 2**30


def prepare_heap(file_size: int) -> None:
    """Page faults in the buffers for text, SciPy's and ours, slow a first load by a quarter.

    Once glibc has freed so large an array, it takes the next one from its heap, and keeps that
    memory for reuse. NumPy asks for huge pages there. Neither array is touched.
    """
    if file_size > _SMALL_FILE:
        with suppress(MemoryError):
            for _ in range(2):
                np.empty(_ROOM_FOR_BUFFERS, np.uint8)


def has_room_for_threads(other_bytes: int = 0) -> bool:
    """Near the cap of `ulimit -v`, SciPy's threads and LLVM's would abort the process."""
    try:
        mmap.mmap(-1, _ROOM_FOR_THREADS + other_bytes, mmap.MAP_PRIVATE, prot=0).close()
    except OSError:
        return False
    return True
