"""How much memory this process holds."""

import ctypes
from pathlib import Path


def bytes_in_use():
    class Statistics(ctypes.Structure):
        _fields_ = [(f"field{number}", ctypes.c_size_t) for number in range(10)]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Statistics
    statistics = mallinfo()
    return statistics.field4 + statistics.field7  # In mappings, and on the heap.


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096
