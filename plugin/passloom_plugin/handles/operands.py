"""Checks what the dialect's definition cannot say: buffers, element types and static shapes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.findings import Findings, Note
from passloom_plugin.core.memrefs import has_no_gaps
from passloom_plugin.dialects.handle_types import HandleType
from passloom_plugin.dialects.loom import named_operands
from passloom_plugin.handles.interface import ELEMENTS

_INDICES = ("i32", "i64", "index")

Sizes = Mapping[str, int | None]


@dataclass(frozen=True)
class Described:
    """What one path knows of a handle. A borrowed one has no creator and an empty shape."""

    creator: ir.Operation | None
    shape: tuple[int | None, ...]


def check_buffers(op: ir.Operation, findings: Findings) -> None:
    operands = named_operands(op)
    handle = next(filter(None, (HandleType.of(v.type) for v in (*op.results, *op.operands))))
    for name, value in operands.items():
        buffer = value.type
        if isinstance(buffer, ir.MemRefType) and (fault := _type_fault(name, buffer, handle)):
            findings.add(op, f"operand '{name}' of '{op.name}' {fault}")


def check_capacity(
    op: ir.Operation,
    sizes: Sizes,
    origins: Mapping[str, Value],
    findings: Findings,
    notes: Sequence[Note],
) -> None:
    """`origins` has, for each buffer of the creating op, the memory of which it is a view."""
    for name, origin in origins.items():
        buffer, whole = ir.MemRefType(named_operands(op)[name].type), ir.ShapedType(origin.type)
        is_bounded = not buffer.has_static_shape and whole.element_type == buffer.element_type
        if fault := _size_fault(op, name, sizes, buffer, whole if is_bounded else buffer):
            findings.add(op, f"operand '{name}' of '{op.name}' {fault}", *notes)


def check_shapes(
    op: ir.Operation, handles: Mapping[str, Described], findings: Findings, notes: Sequence[Note]
) -> None:
    first, second, result = (
        name for name in named_operands(op) if name in ("a", "b", "c", "x", "y")
    )

    def shape(name: str) -> list[int | None]:
        sizes = [*handles[name].shape, None, None][:2]
        mode = f"transpose_{name}"
        is_transposed = mode in op.attributes and ir.StringAttr(op.attributes[mode]).value != "none"
        return sizes[::-1] if is_transposed else sizes

    for (one, i), (other, j) in (
        ((first, 1), (second, 0)),
        ((first, 0), (result, 0)),
        ((second, 1), (result, 1)),
    ):
        sizes = shape(one)[i], shape(other)[j]
        if None not in sizes and sizes[0] != sizes[1]:
            findings.add(
                op,
                f"operands '{one}' and '{other}' of '{op.name}' have mismatched shapes: "
                f"{sizes[0]} against {sizes[1]}",
                *((handles[name].creator, f"'{name}' is created here") for name in (one, other)),
                *notes,
            )


def _type_fault(name: str, buffer: ir.MemRefType, handle: HandleType) -> str | None:
    element = buffer.element_type
    if name == "values" and str(element) not in ELEMENTS:
        return f"has the unsupported element type {element}: use one of {', '.join(ELEMENTS)}"
    if name == "values" and element != handle.element:
        return f"holds {element}, but the handle is of {handle.element}"
    if name not in ("values", "workspace") and str(element) not in _INDICES:
        return f"has the unsupported index type {element}: use one of {', '.join(_INDICES)}"
    if not has_no_gaps(buffer):
        return f"is strided ({buffer.layout}), but the library reads its elements one after another"
    return None


def _size_fault(
    op: ir.Operation, name: str, sizes: Sizes, buffer: ir.MemRefType, memory: ir.ShapedType
) -> str | None:
    needed = sizes.get("entries", sizes.get("size"))
    if name == "positions":
        major = sizes.get("columns" if op.name == "loom.create_csc" else "rows")
        needed = None if major is None else major + 1
    elif op.name == "loom.create_dnmat":
        rows, columns = sizes["rows"], sizes["columns"]
        needed = None if rows is None or columns is None else rows * columns
        if (
            buffer.rank == 2
            and not buffer.is_dynamic_dim(1)
            and columns not in (None, buffer.shape[1])
        ):
            return f"has rows of {buffer.shape[1]} elements, but the handle has {columns} columns"
    if needed is not None and memory.has_static_shape and math.prod(memory.shape) < needed:
        return f"has {math.prod(memory.shape)} elements, but the handle needs {needed}"
    return None
