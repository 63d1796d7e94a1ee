"""Joins neighbouring loops over the same vectors, so that memory is crossed once."""

import functools
from collections import Counter
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, is_contiguous
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.indices import Index
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import (
    ancestors,
    clone_block,
    defining_op,
    move_here,
    ops_in,
    ops_of,
    symbol_name,
    values_defined_by,
)
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.runtime import FAIL
from passloom_plugin.schedule.loops import For, address_of, effect_in

_ACCESSES = ("memref.load", "memref.store")
# A subview that is still contiguous begins where its source does.
_OWN_BUFFERS = ("memref.alloc", "memref.cast", "memref.subview", "scf.")


class FuseLoops(Pass, name="loom-fuse-loops"):
    """Fuse a run of parallel loops, and a reduction after them, that share a vector.

    An update and the norm of its result become one loop, as do a product and its dot product. The
    fused loop covers the shortest range; the others finish on their own.
    """

    def run(self, root: ir.Operation) -> None:
        for function in ops_in(root, "func.func"):
            loops = filter(facts.facts_of, ops_in(function, "scf.for"))
            nests = Counter(op.block for op in loops if not any(map(facts.facts_of, ancestors(op))))
            blocks = [block for block, count in nests.items() if count > 1]
            foreign = _foreign_buffers(function) if blocks else set()
            for run in [run for block in blocks for run in _runs(block, foreign)]:
                with ir.InsertionPoint(run[-1].loop.op), run[-1].loop.op.location:
                    _fuse([each.loop for each in run])


@dataclass(frozen=True)
class _Sweep:
    """A loop that writes only element i of any vector in its iteration i."""

    loop: For
    vectors: set[Value]
    """Those of which it touches element i."""
    writes: bool
    gathers: bool
    """Whether it also reads other elements."""

    @staticmethod
    def of(op: ir.Operation, foreign: set[Value]) -> "_Sweep | None":
        is_pure_sum = facts.combiner_of(op) and not ops_in(op, "memref.store")
        if op.name != "scf.for" or not (facts.is_parallel(op) or is_pure_sum):
            return None
        loop = For(op)
        if ix.known(loop.start) != 0 or loop.step != 1 or effect_in(loop.op, *_ACCESSES):
            return None
        if loop.has_threaded_loop:
            return None  # Another op's loop may want the threads elsewhere.
        loads, stores = (list(map(address_of, ops_in(op, name))) for name in _ACCESSES)

        def is_aligned(access: Values) -> bool:
            return access[1:] == [loop.counter] and is_contiguous(access[0])

        if not all(is_aligned(each) and each[0] not in foreign for each in stores):
            return None
        vectors = {access[0] for access in filter(is_aligned, loads + stores)}
        return _Sweep(loop, vectors, bool(stores), not all(map(is_aligned, loads)))

    def may_follow(self, run: list["_Sweep"]) -> bool:
        """A gather might read what another loop writes in a different iteration."""
        return (
            any(self.vectors & each.vectors for each in run)
            and not self.gathers
            and not (self.writes and any(each.gathers for each in run))
            and not run[-1].loop.initial
        )


def _runs(block: ir.Block, foreign: set[Value]) -> list[list[_Sweep]]:
    runs: list[list[_Sweep]] = [[]]
    for op in ops_of(block):
        sweep = _Sweep.of(op, foreign)
        if sweep and sweep.may_follow(runs[-1]):
            runs[-1].append(sweep)
        elif sweep or not _can_be_passed(op, runs[-1]):
            runs.append([sweep] if sweep else [])
    return [run for run in runs if len(run) > 1]


def _can_be_passed(op: ir.Operation, run: list[_Sweep]) -> bool:
    """Whether the loops may run after `op`: it allocates, checks a size, or sets up a scalar."""
    for each in ops_in(op):
        if each.name in _ACCESSES:
            buffer = address_of(each)[0]
            is_scalar = ir.ShapedType(buffer.type).rank == 0
            is_own = defining_op(buffer, "memref.alloc", "memref.get_global") is not None
            if not (is_scalar and is_own) or any(map(_reads_scalars, run)):
                return False
        elif each.name == "func.call":
            if symbol_name(each, "callee") != FAIL:
                return False
        elif each.name not in ("memref.alloc", "scf.if") and not is_pure(each):
            return False
    return True


def _reads_scalars(sweep: _Sweep) -> bool:
    return any(len(load.operands) == 1 for load in ops_in(sweep.loop.op, "memref.load"))


def _foreign_buffers(function: ir.Operation) -> set[Value]:
    """Those that do not come from an allocation here, and so may overlap others at an offset."""

    def is_buffer(value: Value) -> bool:
        return isinstance(value.type, ir.MemRefType)

    sources = (op for op in ops_in(function) if not op.name.startswith(_OWN_BUFFERS))
    return dependents(
        [each for op in sources for each in values_defined_by(op) if is_buffer(each)], is_buffer
    )


def _fuse(loops: list[For]) -> None:
    last = loops[-1]
    shortest = ix.value(functools.reduce(ix.minimum, list[Index]([loop.end() for loop in loops])))

    def body(counter: Value, carried: Values) -> Values:
        for loop in loops[:-1]:
            clone_block(loop.body, [counter])
        return clone_block(last.body, [counter, *carried])

    known = {name: fact for loop in loops for name, fact in facts.facts_of(loop.op).items()}
    known.pop(facts.ROWS, None)  # It may not have them all, and others now read beside it.
    results = for_loop(0, shortest, last.initial, body, attributes=known)
    for loop in loops:
        if loop is not last:
            move_here(loop.op)
        loop.op.operands[0] = shortest
        for nested in ops_in(loop.op):
            facts.forget(nested)  # What is left is almost always nothing, and needs no schedule.
    for number, result in enumerate(results):
        last.op.operands[3 + number] = result
