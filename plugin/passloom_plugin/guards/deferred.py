"""A kernel cannot end the call. So its guards leave a note, which the host then reads."""

from functools import partial

from mlir import ir
from mlir.dialects.arith import AtomicRMWKind

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    create,
    emit,
    integer,
    integer_attr,
    is_nonzero,
)
from passloom_plugin.core.control import all_of, as_value, negate, when
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import apply_once
from passloom_plugin.core.traversal import ancestors, clone, move_here, ops_in, ops_of
from passloom_plugin.guards.failures import guard_assertion, guards_in
from passloom_plugin.schedule.loops import is_harmless


class DeferGuards(Pass, name="loom-defer-guards", anchor="builtin.module"):
    """Move the failure of each guard in a `gpu.launch` to the host, after the launch.

    The first thread to fail notes which guard it was, and its numbers. Each thread skips the op
    that the guard protects, and leaves its `scf.while` loops.
    """

    def run(self, root: ir.Operation) -> None:
        for launch in ops_in(root, "gpu.launch"):
            apply_once(launch, [guard_assertion.given("")])
            if guards := guards_in(launch):
                with launch.location:
                    _defer(launch, guards)


def _defer(launch: ir.Operation, guards: list[ir.Operation]) -> None:
    with ir.InsertionPoint(launch):
        has_failed, note = allocate([], integer(32)), allocate([3], ir.IndexType.get())
        create("memref.store", [constant(integer(32), 0), has_failed])

    def fail() -> None:
        which, *numbers = (ix.load(note, [at]) for at in range(3))
        for number, guard in enumerate(guards):
            when(ix.equal(which, number), partial(_call_with, guard, numbers))

    with ir.InsertionPoint.after(launch):
        when(is_nonzero(emit("memref.load", has_failed)), fail)
        create("memref.dealloc", [has_failed])
        create("memref.dealloc", [note])
    for test in ops_in(launch, "scf.condition"):
        with ir.InsertionPoint(test):
            is_well = negate(is_nonzero(emit("memref.load", has_failed)))
            test.operands[0] = as_value(all_of([test.operands[0], is_well]))
    for guard in guards:
        _skip_hazard(guard)
    for number, guard in enumerate(guards):
        with ir.InsertionPoint(guard):
            one, kind = constant(integer(32), 1), integer_attr(AtomicRMWKind.ori)
            before = emit("memref.atomic_rmw", one, has_failed, to=one.type, kind=kind)
            details = [ix.value(number), *list(guard.operands)[1:]]
            when(negate(is_nonzero(before)), partial(_write, note, details))
        guard.erase()


def _call_with(guard: ir.Operation, numbers: Values) -> None:
    operands = [ix.value(ix.known(guard.operands[0]) or 0), *numbers]
    call = clone(guard, {})
    for number, operand in enumerate(operands):
        call.operands[number] = operand


def _write(note: Value, details: Values) -> None:
    for at, each in enumerate(details):
        ix.store(each, note, [at])


def _skip_hazard(guard: ir.Operation) -> None:
    """That is the first op after the guard's branch that could fault, and is no guard itself."""
    test = next(ancestors(guard))
    *ops, _ = ops_of(test.block)
    later = (op for op in ops[ops.index(test) + 1 :] if not is_harmless(op))
    hazard = next((op for op in later if op.name != "scf.if" or not guards_in(op)), None)
    if test.name != "scf.if" or hazard is None or ops_in(hazard, "gpu.shuffle"):
        return
    results: Values = list(hazard.results)
    with ir.InsertionPoint(hazard):
        zeros = [constant(each.type, 0) for each in results]
        skipping = create("scf.if", [test.operands[0]], hazard.results.types, regions=2)
    for old, new in zip(results, skipping.results, strict=True):
        old.replace_all_uses_with(new)
    with ir.InsertionPoint(skipping.regions[0].blocks.append()):
        create("scf.yield", zeros)
    with ir.InsertionPoint(skipping.regions[1].blocks.append()):
        move_here(hazard)
        create("scf.yield", results)
