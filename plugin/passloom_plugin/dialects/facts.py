"""What is known about a loop, kept as attributes so that the schedule need not prove it again.

`loom-sparsify` states the facts, `loom-iteration-to-scf` hands them on, the schedule uses them.
An `scf.for` carries its own. Those of `iterate` and `coiterate` stand on the op that extracts the
(first) space, because MLIR's printer drops the attributes of these loops.
"""

from mlir import ir

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import AnyOp, defining_op
from passloom_plugin.dialects.combiners import combines, is_combiner
from passloom_plugin.dialects.requests import REQUESTS, THREAD_LOOP, refusal

PARALLEL = "loom.parallel"
"""No iteration touches memory that another one writes."""

REDUCE = "loom.reduce"
"""Each carried value is only combined with others, in any order, by the op of this name."""

SCATTER = "loom.scatter"
"""Iterations share only elements that they load, combine with terms by this op, and store."""

WORKERS = "loom.workers"
"""Each iteration of this parallel loop is worth a thread of its own."""

THREADED = "loom.threaded"
"""This loop must get the threads of its nest, however deep it is and however little it does."""

STREAMS = "loom.streams"
"""A dense reduction whose inner loops are each too short to share among threads."""

SAME_SIZE = "loom.same_size"
"""The spaces of this `coiterate` have equal sizes."""

WALKS = "loom.walks"
"""The loop runs over a level of a sparse tensor."""

CONSECUTIVE = "loom.consecutive"
"""The loop runs over stored positions, and ends where it will begin for the next parent."""

ROWS = "loom.rows"
"""Iteration i is the first to read row i of the argument with this number, and reads no other."""

SLICE = "loom.slice"
"""The loop runs over the slots of a slice of so many rows, and ends where the next slice begins.

The `scf.if` in it only leaves out padding, whose value and coordinate may be read all the same.
"""

SLICE_HEIGHTS = (2, 4, 8, 16, 32, 64)

_NAMES = (
    *(PARALLEL, REDUCE, SCATTER, WORKERS, THREADED, STREAMS),
    *(SAME_SIZE, WALKS, CONSECUTIVE, ROWS, SLICE),
)

GUARDED = "loom.guarded"
"""On a load or a store: whether it will get a guard."""

SUBGROUP_SIZE = "loom.subgroup_size"
"""On a module: its launches work only with subgroups of this many threads."""

ANNOTATION = "loop_annotation"

BEARERS = ("scf.for", "scf.while", "sparse_tensor.extract_iteration_space")

Facts = dict[str, ir.Attribute]


def parallel() -> Facts:
    return {PARALLEL: ir.UnitAttr.get()}


def workers() -> Facts:
    return parallel() | {WORKERS: ir.UnitAttr.get()}


def keep_as_scheduled() -> dict[str, ir.Attribute]:
    """Stops LLVM from unrolling a loop again, or vectorizing it with gathers, which are slower."""
    annotation = "#llvm.loop_annotation<vectorize = <disable = true>, unroll = <disable = true>>"
    return {ANNOTATION: ir.Attribute.parse(annotation)}


def is_guarded(access: AnyOp) -> bool:
    return GUARDED in access.attributes and access.attributes[GUARDED] == ir.BoolAttr.get(True)


def subgroup_size(module: AnyOp, default: int) -> int:
    if SUBGROUP_SIZE not in module.attributes:
        return default
    stated = module.attributes[SUBGROUP_SIZE]
    if not (isinstance(stated, ir.IntegerAttr) and stated.value > 0):
        raise PassError(module, f"{SUBGROUP_SIZE} must be a positive integer, not {stated}")
    return int(stated.value)


def require_subgroup_size(module: AnyOp, size: int) -> None:
    if (stated := subgroup_size(module, size)) != size:
        raise PassError(
            module,
            f"{SUBGROUP_SIZE} is {stated}, but the target has subgroups of {size} threads: "
            "schedule the kernels with that subgroup-size",
        )


def facts_of(loop: AnyOp) -> Facts:
    attributes = _bearer(loop).attributes
    return {name: attributes[name] for name in _NAMES if name in attributes}


def verify(op: ir.Operation) -> None:
    """Checks that the facts are well formed. Whether they are true is their author's word."""
    for name in (each for each in op.attributes if each.startswith("loom.")):
        fact = op.attributes[name]
        if name in REQUESTS:
            continue  # `loom-check-requests` says where these belong.
        if name not in _NAMES:
            raise PassError(op, f"unknown fact '{name}': expected {', '.join(_NAMES)}")
        if name in (REDUCE, SCATTER):
            _verify_combiner(op, name, fact)
        elif name == ROWS:
            if not isinstance(fact, ir.IntegerAttr):
                raise PassError(op, f"{name} must be the number of an argument, not {fact}")
        elif name == SLICE:
            if not (isinstance(fact, ir.IntegerAttr) and fact.value in SLICE_HEIGHTS):
                raise PassError(op, f"{name} must be a power of two from 2 to 64, not {fact}")
        elif fact == ir.BoolAttr.get(False):
            raise PassError(op, f"{name} cannot be false: leave it out")
        elif fact not in (ir.UnitAttr.get(), ir.BoolAttr.get(True)):
            raise PassError(op, f"{name} takes no value, but has {fact}")


def _verify_combiner(op: ir.Operation, name: str, fact: ir.Attribute) -> None:
    if not (isinstance(fact, ir.StringAttr) and is_combiner(fact.value)):
        raise PassError(op, f"{name} must name an associative and commutative op, not {fact}")
    for carried in op.results if name == REDUCE and op.name == "scf.for" else ():
        if not combines(fact.value, carried.type):
            raise PassError(op, f"{name} is {fact}, which cannot combine values of {carried.type}")


def order_free(facts: Facts) -> Facts:
    """Those of `facts` that still hold for a loop that must run in order."""
    if THREADED in facts:
        reason = "the loop merges sparse levels or sums runs of repeated coordinates, step by step"
        raise refusal(None, THREAD_LOOP, reason)
    return {name: attribute for name, attribute in facts.items() if name == WALKS}


def state(loop: AnyOp, facts: Facts) -> None:
    for name, attribute in facts.items():
        _bearer(loop).attributes[name] = attribute


def forget(loop: AnyOp) -> None:
    for name in facts_of(loop):
        del _bearer(loop).attributes[name]


def is_parallel(loop: AnyOp) -> bool:
    return PARALLEL in _bearer(loop).attributes and not len(loop.results)


def combiner_of(loop: AnyOp) -> str | None:
    """The op with which a counted loop reduces its only result."""
    return shared_combiner_of(loop) if len(loop.results) == 1 else None


def shared_combiner_of(loop: AnyOp) -> str | None:
    """The op with which a counted loop reduces each of its results."""
    if REDUCE not in loop.attributes:
        return None
    _verify_combiner(loop.operation, REDUCE, loop.attributes[REDUCE])  # No one else may have.
    return ir.StringAttr(loop.attributes[REDUCE]).value


def _bearer(loop: AnyOp) -> AnyOp:
    if loop.operation.name in ("sparse_tensor.iterate", "sparse_tensor.coiterate"):
        window = defining_op(loop.operands[0], "loom.window")
        return defining_op((window or loop).operands[0]) or loop
    return loop
