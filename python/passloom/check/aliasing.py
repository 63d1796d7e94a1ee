"""In the worker: which memref arguments of a function a caller may give the same memory."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mlir import ir

from passloom.check.signatures import NarrowData, VectorData
from passloom.compiler.overlaps import find_conflicts
from passloom.runtime.signature import Signature
from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.traversal import body_of, users


class Overlap(NamedTuple):
    first: int
    second: int
    only_as_one: bool
    """Whether they may be the very same view, but not overlap in part."""


def overlaps_allowed(
    function: ir.Operation,
    signature: Signature,
    ops: Sequence[ir.Operation],
    functions: Mapping[str, ir.Operation],
) -> Iterator[Overlap]:
    """`ops` are the function's own, and those of what it calls."""
    names = {op.name for op in ops}
    if "gpu.memcpy" in names or any(_is_library_op(name) for name in names):
        return
    buffers = [
        each
        for each in signature.parameters
        if each.type.is_buffer
        and not isinstance(each.type, VectorData | NarrowData)
        and not _is_restrict(function, each.number)
    ]
    if len(buffers) < 2:
        return
    # A start within another buffer may not be aligned.
    is_aligned = any(
        op.name == "memref.assume_alignment"
        or op.name.startswith("gpu.subgroup_mma")
        or ("alignment" in op.attributes and op.name.endswith(("load", "store")))
        for op in ops
    )
    conflicts = {each[:2]: each for each in find_conflicts(function, functions)}
    for first, second in itertools.combinations(buffers, 2):
        conflict = conflicts.get((first.number, second.number))
        if first.type.dtype == second.type.dtype and (conflict is None or conflict.may_be_same):
            yield Overlap(first.number, second.number, is_aligned or conflict is not None)


def _is_library_op(name: str) -> bool:
    """A library reads and writes the buffers of its handles in any order."""
    return name.startswith(("loom.create_", "gpu.create_"))


def _is_restrict(function: ir.Operation, number: int) -> bool:
    if "arg_attrs" in function.attributes:
        attributes = ir.DictAttr(ir.ArrayAttr(function.attributes["arg_attrs"])[number])
        if "llvm.noalias" in attributes:
            return True
    views = dependents([body_of(function).arguments[number]], is_buffer)
    return any(
        "restrict" in op.attributes or op.name == "memref.distinct_objects"
        for view in views
        for op in users(view)
    )
