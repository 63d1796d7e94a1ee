"""What an op does besides computing its results. The bindings cannot ask MLIR for that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.faults import may_fault
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.pure_ops import PURE_DIALECTS, PURE_OPS, TERMINATORS, names
from passloom_plugin.core.traversal import AnyOp, body_of, is_used, ops_in


@dataclass(frozen=True)
class Effects:
    """What an op does besides computing its results. `Effects()` is nothing at all."""

    reads: Sequence[Value] = ()
    writes: Sequence[Value] = ()
    allocates: Sequence[Value] = ()
    frees: Sequence[Value] = ()
    unknown: bool = False
    """It may do anything else: print, wait, or touch memory that the lists do not name."""
    may_fault: bool = False
    """It is undefined for some operands, as a division is, or it may never end."""

    @property
    def only_reads(self) -> bool:
        """Whether it changes nothing. It need not read anything."""
        return not (self.writes or self.allocates or self.frees or self.unknown)


_declared: dict[str, Callable[[ir.Operation], Effects]] = {}


def declare_effects(name: str, effects: Callable[[ir.Operation], Effects]) -> None:
    """States the effects of the ops with this name, apart from those of the ops in them."""
    _declared[name] = effects


def effects_of(op: AnyOp) -> Effects:
    """The effects of `op` and of the ops in it. An op that nothing describes has `unknown` ones."""
    parts = list(map(own_effects, ops_in(op)))
    return Effects(
        reads=_union(part.reads for part in parts),
        writes=_union(part.writes for part in parts),
        allocates=_union(part.allocates for part in parts),
        frees=_union(part.frees for part in parts),
        unknown=any(part.unknown for part in parts),
        may_fault=any(part.may_fault or part.unknown for part in parts),
    )


def is_pure(op: AnyOp) -> bool:
    """Whether `op` and the ops in it have no effect, so that it may be repeated or dropped.

    It may still be undefined for some operands, as a division is: see `is_speculatable`.
    """
    return all(map(is_itself_pure, ops_in(op)))


def is_speculatable(op: AnyOp) -> bool:
    """Whether `op` may run where it did not before: it is pure, cannot fault, and ends."""
    return op.operation.name not in TERMINATORS and all(
        is_itself_pure(nested) and not own_effects(nested).may_fault for nested in ops_in(op)
    )


def is_itself_pure(op: ir.Operation) -> bool:
    """Like `is_pure`, but blind to the ops in `op`."""
    if _is_listed_as_pure(op):
        return True
    effects = own_effects(op)
    return effects.only_reads and not effects.reads


def own_effects(op: ir.Operation) -> Effects:
    """Like `effects_of`, but blind to the ops in `op`."""
    if declared := _declared.get(op.name):
        return declared(op)
    effects = Effects() if _is_listed_as_pure(op) else _accesses(op)
    return replace(effects, may_fault=True) if effects.unknown or may_fault(op) else effects


def _is_listed_as_pure(op: ir.Operation) -> bool:
    name = op.name
    return name.startswith(PURE_DIALECTS) or name in PURE_OPS


_READERS = names(
    affine="load vector_load",
    bufferization="to_tensor",
    memref="load reshape",
    vector="expandload load maskedload transfer_read",
)
_WRITERS = names(
    affine="store vector_store",
    memref="store",
    vector="compressstore maskedstore store transfer_write",
)
_UPDATERS = names(
    bufferization="materialize_in_destination", memref="atomic_rmw generic_atomic_rmw"
)


def _accesses(op: ir.Operation) -> Effects:
    name = op.name
    if name.startswith("linalg."):
        return _linalg_accesses(op)
    operands: Values = list(op.operands)
    results: Values = list(op.results)
    buffer = list(filter(is_buffer, operands))[-1:]  # Empty if the op works on a tensor.
    match name:
        case "vector.gather":  # Upstream counts these two as accesses even of a tensor.
            return Effects(reads=operands[:1])
        case "vector.scatter":
            return Effects(writes=operands[:1])
        case _ if name in _READERS:
            return Effects(reads=buffer)
        case _ if name in _WRITERS:
            return Effects(writes=buffer)
        case _ if name in _UPDATERS:
            return Effects(reads=buffer, writes=buffer)
        case "memref.copy":
            return Effects(reads=operands[:1], writes=buffer)
        case "sparse_tensor.sort":
            return Effects(reads=operands[1:], writes=operands[1:])
        case "memref.alloc" | "memref.alloca" | "llvm.alloca":
            return Effects(allocates=results)
        case "bufferization.clone":
            return Effects(reads=buffer, writes=results, allocates=results)
        case "memref.realloc":
            return Effects(reads=buffer, writes=results, allocates=results, frees=buffer)
        case "memref.dealloc":
            return Effects(frees=buffer)
        case "llvm.load" if _is_plain_access(op):
            return Effects(reads=operands)
        case "llvm.store" if _is_plain_access(op):
            return Effects(writes=operands[1:])
    return Effects(unknown=True)


def _is_plain_access(op: ir.Operation) -> bool:
    """Neither volatile nor atomic."""
    is_atomic = "ordering" in op.attributes and ir.IntegerAttr(op.attributes["ordering"]).value != 0
    return not (is_atomic or "volatile_" in op.attributes)


def _linalg_accesses(op: ir.Operation) -> Effects:
    """An output counts as read only if the body uses its element."""
    operands: Values = list(op.operands)
    if "operandSegmentSizes" in op.attributes:
        inputs = ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])[0]
    else:
        inputs = len(operands) // 2 if op.name == "linalg.reduce" else len(operands) - 1
    elements = body_of(op).arguments if len(op.regions) else ()
    unread = [at for at in range(inputs, len(elements)) if not is_used(elements[at])]
    return Effects(
        reads=[each for at, each in enumerate(operands) if is_buffer(each) and at not in unread],
        writes=list(filter(is_buffer, operands[inputs:])),
    )


def _union(groups: Iterable[Sequence[Value]]) -> tuple[Value, ...]:
    return tuple(dict.fromkeys(value for group in groups for value in group))
