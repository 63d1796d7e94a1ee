"""A loop that copies element by element, and the proof that it could copy vectors."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import body_of, defining_op, is_defined_outside, ops_of, users
from passloom_plugin.tiles.multiples import Congruence, congruence
from passloom_plugin.tiles.ops import LOAD
from passloom_plugin.tiles.widening.refusal import UnprovenError
from passloom_plugin.tiles.widening.teams import Team

_READS = ("memref.load", "memref.dim", LOAD)


def buffer_number(access: ir.Operation) -> int:
    """The operand that is the buffer of a load or a store. The indices follow it."""
    return int("store" in access.name)


def buffer_of(access: ir.Operation) -> Value:
    return access.operands[buffer_number(access)]


def indices_of(access: ir.Operation) -> Values:
    return list(access.operands)[buffer_number(access) + 1 :]


@dataclass(frozen=True)
class CopyLoop:
    """An `scf.for` that computes indices, and stores what it loads."""

    loop: ir.Operation
    loads: list[ir.Operation]
    stores: list[ir.Operation]

    @staticmethod
    def of(loop: ir.Operation) -> "CopyLoop | None":
        effects = [op for op in ops_of(body_of(loop)) if not is_pure(op)]
        loads = [op for op in effects if op.name == "memref.load"]
        stores = [op for op in effects if op.name == "memref.store"]
        is_copy = (
            len(loop.results) == 0
            and isinstance(loop.operands[0].type, ir.IndexType)
            and 0 < len(effects) == 2 * len(loads) == 2 * len(stores)
            and {op.operands[0] for op in stores} == {op.result for op in loads}
            and all(len(users(op.result)) == 1 for op in loads)
        )
        return CopyLoop(loop, loads, stores) if is_copy else None

    @property
    def accesses(self) -> list[ir.Operation]:
        return [*self.loads, *self.stores]

    @property
    def buffers(self) -> Values:
        return [buffer_of(op) for op in self.accesses]

    def check(self, lanes: int) -> None:
        """Raises unless each run of `lanes` iterations copies one aligned vector."""
        start, stop, step = self.loop.operands
        written = [buffer_of(op) for op in self.stores]
        if any(self.buffers.count(buffer) > 1 for buffer in written):
            raise UnprovenError(self.loop, "the copy uses a buffer that it writes twice over")
        if team := Team.of(self.loop):
            self._check_team(team, written)
        elif ix.known(step) != 1:
            raise UnprovenError(
                self.loop,
                "the copy must step by 1, or run from a thread's number by the number of threads",
            )
        for bound in [stop] if team else [start, stop]:
            if not congruence(bound).is_multiple_of(lanes):
                raise UnprovenError(self.loop, f"the copy's bounds may not be multiples of {lanes}")
        run = _Run(self.loop, lanes)
        for access in self.accesses:
            *outer, last = indices_of(access)
            if not (all(map(run.is_fixed, outer)) and run.is_vector(last)):
                reason = f"{lanes} iterations may not cover an aligned run of {lanes} elements"
                raise UnprovenError(access, reason)

    def widen(self, lanes: int) -> None:
        """Keeps the first iteration of each run. The buffers' indices are left to the caller."""
        with ir.InsertionPoint(self.loop), self.loop.location:
            for number in (0, 2) if Team.of(self.loop) else (2,):
                operand = self.loop.operands[number]
                self.loop.operands[number] = ix.value(ix.mul(ix.known(operand) or operand, lanes))
        for load in self.loads:
            load.result.set_type(ir.VectorType.get([lanes], load.result.type))

    def _check_team(self, team: Team, written: Values) -> None:
        indices = [index for access in self.accesses for index in indices_of(access)]
        if not (team.runs_together() and all(map(team.agrees_on, indices))):
            raise UnprovenError(self.loop, "the threads that share the copy may not agree on it")

        def conflicts(op: ir.Operation) -> bool:
            guarded = written if op.name in _READS else self.buffers
            return any(operand in guarded for operand in op.operands)

        if not team.is_fenced(conflicts, [indices_of(store)[:-1] for store in self.stores]):
            reason = "no barrier parts the shared copy from another use of its buffers"
            raise UnprovenError(self.loop, reason)


@dataclass(frozen=True)
class _Run:
    """How indices move while a loop's counter goes from a multiple of `lanes` to the next."""

    loop: ir.Operation
    lanes: int

    def is_fixed(self, index: Value) -> bool:
        if is_defined_outside(index, self.loop):
            return True
        op = defining_op(index)
        if op is None or len(op.regions):
            return False
        if op.name in ("arith.divui", "arith.divsi", "arith.shrui") and self._cuts_between_runs(op):
            return True
        return all(map(self.is_fixed, op.operands))

    def is_vector(self, index: Value) -> bool:
        """Whether it counts up by one from a multiple of `lanes`."""
        if index == self._counter:
            return True
        op = defining_op(index)
        if op is None or is_defined_outside(index, self.loop):
            return False
        if op.name in ("arith.remui", "arith.remsi", "arith.andi"):
            return self._cuts_between_runs(op)
        if op.name == "arith.addi":
            a, b = op.operands
            return self._is_shifted(a, b) or self._is_shifted(b, a)
        return op.name == "arith.subi" and self._is_shifted(*op.operands)

    @property
    def _counter(self) -> Value:
        return body_of(self.loop).arguments[0]

    def _is_shifted(self, vector: Value, shift: Value) -> bool:
        first = {self._counter: Congruence(0, self.lanes)}
        return (
            self.is_vector(vector)
            and self.is_fixed(shift)
            and congruence(shift, first).is_multiple_of(self.lanes)
        )

    def _cuts_between_runs(self, division: ir.Operation) -> bool:
        dividend, number = division.operands[0], ix.known(division.operands[1])
        if number is None or number <= 0:
            return False
        if division.name == "arith.shrui":
            number = 1 << min(number, 64)
        elif division.name == "arith.andi":
            number = number + 1 if (number + 1).bit_count() == 1 else 1
        elif division.name.endswith("si") and not self._is_natural(dividend):
            return False
        return number % self.lanes == 0 and self.is_vector(dividend)

    def _is_natural(self, index: Value) -> bool:
        starts_at_zero = ix.known(self.loop.operands[0]) == 0
        return index == self._counter and (starts_at_zero or Team.of(self.loop) is not None)
