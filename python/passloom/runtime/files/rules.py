"""Runs a rule on bit strings: with NumPy at first, and as machine code once that is ready."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from passloom.runtime.files.bit_loops import compile_scan
from passloom.runtime.files.bit_strings import Characters, Scan
from passloom.runtime.files.llvm_jit import JitError
from passloom.runtime.files.memory import has_room_for_threads


class Rule:
    def __init__(self, tally: Callable[[Scan[Any]], Sequence[int]]) -> None:
        self._tally = tally
        self._compiled: Callable[[bytes], Sequence[int]] | None = None
        self.compiler: threading.Thread | None = None
        self.bytes_served = 0

    def __call__(self, characters: Characters) -> Sequence[int]:
        return self._compiled(characters.text) if self._compiled else self._tally(characters)

    def start_compiling(self) -> None:
        if self.compiler is None and has_room_for_threads():
            self.compiler = threading.Thread(target=self._compile, name="passloom-compile-rule")
            with suppress(RuntimeError):  # There is no thread to be had, and NumPy goes on.
                self.compiler.start()
                # A child must not inherit LLVM's locks while they are held.
                os.register_at_fork(before=self.compiler.join)

    def _compile(self) -> None:
        with suppress(JitError):  # Loading works without LLVM.
            self._compiled = compile_scan(self._tally)
