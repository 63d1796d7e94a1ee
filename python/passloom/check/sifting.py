"""In the worker: runs two programs on many inputs, until one makes them seem to differ.

To judge an input takes several calls of the worker. This spares all the others that cost.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from passloom.check.comparison import Observation, Tolerance, differences
from passloom.check.interpreter import AbortError, InterpreterError, LimitError, NotCoveredError
from passloom.check.interpreting import interpreter_for
from passloom.check.native.memory import FILLS, MalformedError
from passloom.check.native.running import NativeProgram, run_natively
from passloom.check.values import SparseValue, Value
from passloom.runtime.signature import Signature
from passloom.workers import note

_SLOWDOWN = 30  # How many times the steps of the original the new program may take.
_STEPS_TO_FAIL = 20


class Sifted(NamedTuple):
    suspect: int | None
    """The number of the input at which it stopped, if that one needs a closer look."""
    agreed: int = 0
    skipped: int = 0
    """Those on which the original takes too long. Those where it is undefined allow anything."""
    steps: int = 0


@dataclass(frozen=True)
class Sieve:
    original: bytes
    program: bytes
    signature: Signature
    tolerance: Tolerance
    native: NativeProgram | None
    """For the program to run as native code as well."""
    step_limit: int

    def sift(self, inputs: Sequence[Sequence[Value]], most_steps: int) -> Sifted:
        """Each note is the number of the input that is running."""
        old, new = (interpreter_for(each, self.signature) for each in (self.original, self.program))
        agreed = skipped = steps = 0
        for number, arguments in enumerate(inputs):
            if steps > most_steps:
                return Sifted(None, agreed, skipped + len(inputs) - number, steps)
            before, ties = old(arguments, self.step_limit)
            # What native code prints can be read only when the call has ended.
            if isinstance(before, LimitError | NotCoveredError) or (self.native and before.printed):
                skipped, steps = skipped + 1, steps + self.step_limit
                continue
            steps += before.steps if isinstance(before, Observation) else _STEPS_TO_FAIL
            if isinstance(before, Observation) or (
                isinstance(before, AbortError) and before.is_own
            ):
                after, new_ties = new(arguments, _SLOWDOWN * self.step_limit)
                if new_ties > ties or not self._agree(number, arguments, before, after):
                    return Sifted(number, agreed, skipped, steps)
                agreed += 1
        return Sifted(None, agreed, skipped, steps)

    def _agree(
        self,
        number: int,
        arguments: Sequence[Value],
        before: Observation | AbortError,
        after: Observation | InterpreterError,
    ) -> bool:
        is_beyond = self.native is not None and isinstance(after, LimitError | NotCoveredError)
        if isinstance(before, AbortError):
            return is_beyond or isinstance(after, AbortError)
        if not (is_beyond or (isinstance(after, Observation) and self._are_alike(before, after))):
            return False
        if self.native is None:
            return True
        try:
            begin = functools.partial(note, number)
            ran = run_natively(self.native, self.signature.name, arguments, FILLS[0], begin)
        except MalformedError:
            return False
        return self._are_alike(before, ran)

    def _are_alike(self, before: Observation, after: Observation) -> bool:
        if (bits := _bits(before)) is not None and bits == _bits(after):
            return True
        return not any(differences(before, after, self.signature, self.tolerance))


def _bits(run: Observation) -> list[object] | None:
    """To compare these is much quicker than to look for differences."""
    bits: list[object] = [run.printed, run.homes, run.unordered_lines]
    for each in (*run.results, *run.buffers.values(), *run.globals.values()):
        if isinstance(each, SparseValue):
            return None
        bits += each.shape, each.tobytes()
    return bits
