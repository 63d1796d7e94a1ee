"""Loads machine code from bytes, so that no file has to stay as it is."""

import ctypes
import itertools
import weakref
from collections.abc import Mapping

from passloom.runtime.abi import LIBC, POINTER_SUFFIX, address_of
from passloom.scratch import memory_file

_loads = itertools.count()


class SharedLibrary:
    """The code is unloaded with this object."""

    def __init__(self, content: bytes) -> None:
        # The loader knows a library by its path, and descriptors repeat. So each load spells its
        # path differently: "/" and "./" change nothing, and stand for the digits of a count.
        detour = f"{next(_loads):b}".replace("0", "/").replace("1", "./")
        with memory_file(content) as file:
            self._code = ctypes.CDLL(f"/proc/self/fd/{detour}{file.fileno()}")
        weakref.finalize(self, LIBC.dlclose, ctypes.c_void_p(self._code._handle)).atexit = False

    def __contains__(self, name: str) -> bool:
        return hasattr(self._code, name)

    def address(self, name: str) -> int:
        return address_of(self._code[name])

    def supply(self, functions: Mapping[str, int]) -> None:
        """Gives the code the addresses of those that it calls."""
        for name, address in functions.items():
            if name + POINTER_SUFFIX in self:
                ctypes.c_void_p.from_address(self.address(name + POINTER_SUFFIX)).value = address
