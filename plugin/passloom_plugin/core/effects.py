"""Which ops have no side effects. The bindings cannot ask MLIR, so an unknown op has effects."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.traversal import AnyOp, ops_in

_PURE_DIALECTS = ("arith.", "complex.", "index.", "math.")
_MAY_FAULT = re.compile(r"(div|rem)[su]|ipowi|yield|extract_value|^tensor\.extract|^affine")

# An op with regions is listed if it adds no effect to those of its contents.
_PURE_OPS = frozenset(
    """
    affine.apply affine.max affine.min
    builtin.unrealized_conversion_cast
    llvm.extractvalue
    memref.cast memref.dim memref.get_global memref.rank memref.subview
    scf.for scf.if scf.index_switch scf.yield
    sparse_tensor.coiterate sparse_tensor.coordinates sparse_tensor.coordinates_buffer
    sparse_tensor.crd_translate sparse_tensor.extract_iteration_space sparse_tensor.extract_value
    sparse_tensor.iterate sparse_tensor.lvl sparse_tensor.number_of_entries
    sparse_tensor.positions sparse_tensor.values sparse_tensor.yield
    tensor.cast tensor.dim tensor.extract tensor.extract_slice tensor.from_elements tensor.rank
    tensor.splat
    vector.bitcast vector.broadcast vector.extract vector.fma vector.from_elements vector.insert
    vector.reduction vector.shape_cast vector.shuffle vector.step vector.to_elements
    """.split()  # noqa: SIM905
)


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


_declared: dict[str, Callable[[ir.Operation], Effects]] = {}


def declare_effects(name: str, effects: Callable[[ir.Operation], Effects]) -> None:
    """States the effects of the ops with this name, apart from those of the ops in them."""
    _declared[name] = effects


def effects_of(op: AnyOp) -> Effects:
    """The effects of `op` and of the ops in it."""
    parts = [_own_effects(nested) for nested in ops_in(op)]
    return Effects(
        reads=tuple(dict.fromkeys(value for part in parts for value in part.reads)),
        writes=tuple(dict.fromkeys(value for part in parts for value in part.writes)),
        allocates=tuple(dict.fromkeys(value for part in parts for value in part.allocates)),
        frees=tuple(dict.fromkeys(value for part in parts for value in part.frees)),
        unknown=any(part.unknown for part in parts),
        may_fault=any(part.may_fault for part in parts),
    )


def _own_effects(op: ir.Operation) -> Effects:
    if op.name in _declared:
        return _declared[op.name](op)
    if op.name in _PURE_OPS or op.name.startswith(_PURE_DIALECTS):
        return Effects(may_fault=bool(len(op.regions) or _MAY_FAULT.search(op.name)))
    return Effects(unknown=True, may_fault=True)


def is_pure(op: AnyOp) -> bool:
    """Whether `op` neither reads nor writes memory, and so may be repeated or dropped.

    It may still be undefined for some operands, as a division is: do not run it on a path where
    it did not run before.
    """
    all_ = effects_of(op)
    return not (all_.reads or all_.writes or all_.allocates or all_.frees or all_.unknown)


def is_speculatable(op: AnyOp) -> bool:
    """Whether `op` is pure and defined for all operands, so that it may run anywhere."""
    return is_pure(op) and not effects_of(op).may_fault
