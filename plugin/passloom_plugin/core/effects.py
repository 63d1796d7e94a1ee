"""Which ops have no side effects. The bindings cannot ask MLIR, so an unknown op has effects."""

import re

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


def is_pure(op: AnyOp) -> bool:
    """Whether `op` neither reads nor writes memory, and so may be repeated or dropped.

    It may still be undefined for some operands, as a division is: do not run it on a path where
    it did not run before.
    """
    return all(
        nested.name in _PURE_OPS or nested.name.startswith(_PURE_DIALECTS) for nested in ops_in(op)
    )


def is_speculatable(op: AnyOp) -> bool:
    """Whether `op` is pure, short, and defined for all operands, so that it may run anywhere."""
    name = op.operation.name
    return is_pure(op) and not len(op.regions) and not _MAY_FAULT.search(name)
