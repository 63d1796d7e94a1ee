"""Compares what two runs of a function returned, left in its buffers, and printed."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from passloom.check.leeway import Leave, Leeway
from passloom.check.literals import spell
from passloom.check.sharing import moves
from passloom.check.values import Home, SparseValue, Value
from passloom.runtime.signature import Signature
from passloom.storage.arrays import Array

_MOST_SHOWN = 3
_PRINTED_PRECISION = 2e-5  # Floats print with six digits.
# Where a printed buffer lies, and how, is a lowering's choice.
LAYOUT = re.compile(r"(?<=base@ = )(0x[0-9a-f]+|0)|(?<=offset = )-?\d+|(?<=strides = )\[.*?\]")
_NUMBER = re.compile(r"(-?(?:\d+\.?\d*(?:e[-+]?\d+)?|\bnan\b|\binf\b))")


@dataclass(frozen=True)
class Tolerance:
    """Floats agree if |after - before| <= absolute + relative * |before|, or both are NaN."""

    relative: float
    absolute: float
    blurs_overflow: bool = False
    """Whether infinities and NaN all agree. Which one an overflow leaves depends on the order."""
    leeway: Leeway | None = None
    """If there is one, the tolerance holds only where it gives leave to round."""
    leave: Leave = Leave.ROUNDING

    def for_part(self, result: int | None = None) -> "Tolerance":
        """For one result, or else for the effects."""
        if self.leeway is None:
            return self
        leave = self.leeway.effects if result is None else self.leeway.results[result]
        return self if leave is Leave.ROUNDING else Tolerance(0, 0, leave=leave)

    def agree(self, before: Any, after: Any) -> Any:
        if self.leave is not Leave.ROUNDING:
            if np.iscomplexobj(before):
                return self.agree(before.real, after.real) & self.agree(before.imag, after.imag)
            is_alike = (np.signbit(before) == np.signbit(after)) | (self.leave is Leave.ZERO_SIGN)
            return (before == after) & is_alike | np.isnan(before) & np.isnan(after)
        with np.errstate(all="ignore"):
            wide = [np.asarray(each, np.result_type(each, np.float64)) for each in (before, after)]
            close = np.isclose(wide[1], wide[0], self.relative, self.absolute, equal_nan=True)
            return close | (self.blurs_overflow & ~np.isfinite(before) & ~np.isfinite(after))

    def __str__(self) -> str:
        parts = [self.leave]
        if self.leeway is not None:
            parts = sorted({*self.leeway.results} | {self.leeway.most})
        words = {
            Leave.NONE: "bit for bit",
            Leave.ZERO_SIGN: "exactly, but for the sign of zero",
            Leave.ROUNDING: f"with rtol {self.relative:g} and atol {self.absolute:g}",
        }
        return ", or where the original allows it ".join(words[each] for each in parts)


def default_tolerance(float_bits: int) -> Tolerance:
    """For a program whose narrowest float has this many bits."""
    if float_bits <= 16:
        return Tolerance(1e-2, 1e-2)
    return Tolerance(1e-4, 1e-5) if float_bits <= 32 else Tolerance(1e-10, 1e-12)


@dataclass(frozen=True)
class Observation:
    results: tuple[Value, ...]
    buffers: dict[int, Array]
    """The memref arguments afterwards, by their numbers."""
    globals: dict[str, Array]
    printed: str
    is_native: bool
    ties: int = 0
    """How often the interpreter chose between 0 and -0, where MLIR allows either."""
    steps: int = 0
    threads: int = 1
    """The most that shared a loop of native code."""
    homes: dict[int, Home] = field(default_factory=dict)
    unordered_lines: frozenset[int] = frozenset()
    """Only the interpreter knows these two, which are those of its `Outcome`."""

    def result_name(self, number: int) -> str:
        return "the result" if len(self.results) == 1 else f"result {number}"


@dataclass(frozen=True)
class Difference:
    cause: str
    effect: str
    """It follows the name of a pass: "changes what @f prints"."""
    details: tuple[str, ...]
    part: str = ""
    """Which of the things that a run leaves behind differs."""
    may_be_rounding: bool = False


def differences(
    before: Observation,
    after: Observation,
    signature: Signature,
    tolerance: Tolerance,
    arguments: Sequence[Value] = (),
) -> Iterator[Difference]:
    """One for each part. With the `arguments`, it can tell a lost write from a wrong one."""
    name = f"@{signature.name}"
    for number, pair in enumerate(zip(before.results, after.results, strict=True)):
        which, own = before.result_name(number), tolerance.for_part(number)
        if details := tuple(_unequal_values(*pair, which, own)):
            rounds = own.leave is Leave.ROUNDING
            yield Difference("result", f"changes {which} of {name}", details, which, rounds)
    for move in moves(before.homes, after.homes):
        if move.old != move.new and not move.is_copy:
            which = before.result_name(move.result)
            effect = f"changes what memory {which} of {name} shares"
            yield Difference("shared memory", effect, (f"{which} {move}",), which)
    tolerance = tolerance.for_part()
    rounds = tolerance.leave is Leave.ROUNDING
    for number, buffer in before.buffers.items():
        which = signature.parameters[number].name or f"argument {number}"
        now = after.buffers[number]
        if details := tuple(_unequal_values(buffer, now, which, tolerance)):
            is_right = tolerance.agree(buffer, now) if buffer.dtype.kind in "fc" else buffer == now
            is_lost = bool(arguments) and bool(np.all(is_right | (now == arguments[number])))
            cause = "lost write" if is_lost else "written buffer"
            yield Difference(
                cause, f"changes what {name} writes to {which}", details, which, rounds
            )
    for which, was, now in _common_globals(before, after):
        if details := tuple(_unequal_values(was, now, which, tolerance)):
            yield Difference(
                "global", f"changes what {name} leaves in {which}", details, which, rounds
            )
    if details := tuple(_unequal_output(before.printed, after.printed, tolerance)):
        old, new = before.printed.count("\n"), after.printed.count("\n")
        cause = "printed output" if old == new else "lost output" if new < old else "extra output"
        for part in ["the lines"] * (old != new) + ["the output"]:
            yield Difference(cause, f"changes what {name} prints", details, part, rounds)
    if (lines := after.unordered_lines - before.unordered_lines) and not before.is_native:
        details = (f"line {min(lines)} is now printed by one of several that may run at once",)
        yield Difference("order of output", f"lets {name} print in any order", details)


def copied_results(before: Observation, after: Observation) -> Iterator[str]:
    for move in moves(before.homes, after.homes):
        if move.is_copy:
            yield f"{before.result_name(move.result)} {move}"


def changed_patterns(before: Observation, after: Observation) -> Iterator[str]:
    """For each sparse result that stores other entries, one of them."""
    for number, (old, new) in enumerate(zip(before.results, after.results, strict=True)):
        if isinstance(old, SparseValue) and isinstance(new, SparseValue):
            had, has = (set(map(tuple, each.coordinates.tolist())) for each in (old, new))
            if at := min(had ^ has, default=None):
                how = "no longer" if at in had else "now"
                counts = f"entries: {len(had)} before, {len(has)} after"
                yield f"{before.result_name(number)} {how} stores {list(at)} ({counts})"


def _common_globals(before: Observation, after: Observation) -> Iterator[tuple[str, Array, Array]]:
    """Passes may drop a global that nothing uses, or give it another type."""
    for name, old in before.globals.items():
        new = after.globals.get(name)
        if new is not None and (new.size, new.dtype) == (old.size, old.dtype):
            yield f"@{name}", old, new.reshape(old.shape)


def _unequal_values(before: Value, after: Value, name: str, tolerance: Tolerance) -> Iterator[str]:
    if before.shape != after.shape:
        yield f"{name} had the shape {list(before.shape)}, and now has {list(after.shape)}"
        return
    places, old, new = _aligned(before, after)
    is_float = old.dtype.kind in "fc"
    wrong = np.flatnonzero(~(tolerance.agree(old, new) if is_float else old == new))
    if len(wrong) == 0:
        return
    if before.shape == ():
        yield f"{name} was {spell(old[0])}, and is now {spell(new[0])}"
    else:
        yield f"{name} differs in {len(wrong)} of {len(old)} places:"
        for each in wrong[:_MOST_SHOWN]:
            at = np.unravel_index(each, before.shape) if places is None else places[each]
            yield f"  {list(map(int, at))} was {spell(old[each])}, and is now {spell(new[each])}"
    if is_float:
        yield f"floats were compared {tolerance}"


def _aligned(before: Value, after: Value) -> tuple[Array | None, Array, Array]:
    """Both as flat arrays; if sparse, over the places that either stores, and with those places."""
    if not isinstance(before, SparseValue) and not isinstance(after, SparseValue):
        return None, np.ravel(before), np.ravel(after)
    old, new = (
        each if isinstance(each, SparseValue) else SparseValue.from_dense(each)
        for each in (before, after)
    )
    both = np.concatenate([old.coordinates, new.coordinates])
    places, slots = np.unique(both, axis=0, return_inverse=True)
    old_slots, new_slots = np.split(slots.reshape(-1, 1), [len(old.values)])
    return (
        places,
        SparseValue((len(places),), old_slots, old.values).toarray(),
        SparseValue((len(places),), new_slots, new.values).toarray(),
    )


def _unequal_output(before: str, after: str, tolerance: Tolerance) -> Iterator[str]:
    if before == after:
        return
    tolerance = replace(tolerance, relative=max(tolerance.relative, _PRINTED_PRECISION))
    old, new = (LAYOUT.sub("...", text).splitlines() for text in (before, after))
    for number, (old_line, new_line) in enumerate(itertools.zip_longest(old, new)):
        if old_line is None or new_line is None or not _lines_agree(old_line, new_line, tolerance):
            counts = "" if len(old) == len(new) else f" ({len(old)} lines before, {len(new)} after)"
            yield f"the output differs from line {number + 1} on{counts}:"
            yield f"  before: {_excerpt(old, number)}"
            yield f"  after:  {_excerpt(new, number)}"
            return


def _lines_agree(before: str, after: str, tolerance: Tolerance) -> bool:
    if before == after:
        return True
    old, new = _NUMBER.split(before), _NUMBER.split(after)
    return old[::2] == new[::2] and all(
        int(a) == int(b)
        if a.lstrip("-").isdigit() and b.lstrip("-").isdigit() and "-0" not in (a, b)
        else tolerance.agree(float(a), float(b))
        for a, b in zip(old[1::2], new[1::2], strict=True)
    )


def _excerpt(lines: list[str], first: int) -> str:
    shown = lines[first : first + 2 * _MOST_SHOWN]
    end = "..." if len(lines) > first + len(shown) else "(end)"
    return " | ".join([*(line if len(line) < 200 else f"{line[:200]}..." for line in shown), end])
