"""Checks what the dialect's definition cannot say: buffers, element types and static shapes."""

import math

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.handles.dialect import named_operands
from passloom_plugin.handles.findings import Findings
from passloom_plugin.handles.interface import ELEMENTS
from passloom_plugin.handles.types import HandleType

_INDICES = ("i32", "i64", "index")


def check_buffers(op: ir.Operation, findings: Findings) -> None:
    operands = named_operands(op)
    handle = next(filter(None, (HandleType.of(v.type) for v in (*op.results, *op.operands))))
    for name, value in operands.items():
        if isinstance(buffer := value.type, ir.MemRefType):
            fault = _type_fault(name, buffer, handle) or _size_fault(op, name, buffer)
            if fault:
                findings.add(op, f"operand '{name}' of '{op.name}' {fault}")


def check_shapes(op: ir.Operation, creators: dict[str, ir.Operation], findings: Findings) -> None:
    """`creators` has the op that made each handle of the product `op`, where that is known."""
    first, second, result = (
        name for name in named_operands(op) if name in ("a", "b", "c", "x", "y")
    )

    def shape(name: str) -> list[int | None]:
        given = named_operands(creators[name]) if name in creators else {}
        sizes = [_known(given.get("rows") or given.get("size")), _known(given.get("columns"))]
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
                *((creators[name], f"'{name}' is created here") for name in (one, other)),
            )


def _type_fault(name: str, buffer: ir.MemRefType, handle: HandleType) -> str | None:
    element = buffer.element_type
    if name == "values" and str(element) not in ELEMENTS:
        return f"has the unsupported element type {element}: use one of {', '.join(ELEMENTS)}"
    if name == "values" and element != handle.element:
        return f"holds {element}, but the handle is of {handle.element}"
    if name not in ("values", "workspace") and str(element) not in _INDICES:
        return f"has the unsupported index type {element}: use one of {', '.join(_INDICES)}"
    if not is_contiguous(buffer):
        return f"is strided ({buffer.layout}), but the library reads its elements one after another"
    return None


def is_contiguous(buffer: ir.MemRefType) -> bool:
    """An offset is fine. A dynamic stride is not, as nothing proves it right."""
    if buffer == ir.MemRefType.get(buffer.shape, buffer.element_type, None, buffer.memory_space):
        return True
    if not isinstance(buffer.layout, ir.StridedLayoutAttr):
        return False
    for at, stride in enumerate(buffer.layout.strides):
        inner = range(at + 1, buffer.rank)
        is_known = not any(map(buffer.is_dynamic_dim, inner))
        if buffer.shape[at] != 1 and not (is_known and stride == math.prod(buffer.shape[at + 1 :])):
            return False
    return True


def _size_fault(op: ir.Operation, name: str, buffer: ir.MemRefType) -> str | None:
    sizes = {key: _known(value) for key, value in named_operands(op).items()}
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
    if needed is not None and buffer.has_static_shape and math.prod(buffer.shape) < needed:
        return f"has {math.prod(buffer.shape)} elements, but the handle needs {needed}"
    return None


def _known(size: Value | None) -> int | None:
    return ix.known(size) if size is not None and isinstance(size.type, ir.IndexType) else None
