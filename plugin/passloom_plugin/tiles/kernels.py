"""What all targets need to know about a `gpu.func` kernel and its buffers."""

import re

from mlir import ir

from passloom_plugin.core.building import Values
from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import (
    AnyOp,
    ancestors,
    attributes_of,
    body_of,
    function_type,
    ops_in,
)
from passloom_plugin.tiles.sizes import Triple

_WORKGROUP_SPACES = ("3", "#gpu.address_space<workgroup>", "#spirv.storage_class<Workgroup>")


def kernels_in(root: AnyOp) -> list[ir.Operation]:
    return list(filter(is_kernel, ops_in(root, "gpu.func")))


def is_kernel(op: AnyOp) -> bool:
    return "gpu.kernel" in op.attributes


def is_workgroup(buffer: ir.Type) -> bool:
    space = buffer.memory_space if isinstance(buffer, ir.MemRefType) else None
    return str(space.value if isinstance(space, ir.IntegerAttr) else space) in _WORKGROUP_SPACES


def attributions_of(kernel: AnyOp) -> Values:
    """Its workgroup buffers, then its private ones."""
    return list(body_of(kernel).arguments)[len(function_type(kernel).inputs) :]


def require_static(buffer: ir.MemRefType) -> None:
    if not (buffer.has_static_shape and is_plain(buffer)):
        rule = "a kernel's own buffer needs a static shape and no layout"
        raise PassError(None, f"{rule}, not {buffer}")


def require_not_carried(allocation: AnyOp) -> None:
    """For an op that gets the same memory each time: two of its buffers must not live at once."""
    views = dependents([allocation.result], lambda value: isinstance(value.type, ir.MemRefType))
    for op in ancestors(allocation):
        if op.name in ("scf.for", "scf.while") and not views.isdisjoint(body_of(op).arguments):
            raise PassError(allocation, "a loop carries this buffer: allocate it outside the loop")


def declared_grid(kernel: AnyOp) -> Triple | None:
    return _known(kernel, "known_grid_size")


def declared_block(kernel: AnyOp) -> Triple | None:
    # The bindings show SPIR-V's attribute only as text.
    interface = str(attributes_of(kernel).get("spirv.entry_point_abi"))
    match = re.search(r"workgroup_size = \[(\d+), (\d+), (\d+)\]", interface)
    stated = (int(match[1]), int(match[2]), int(match[3])) if match else None
    return _known(kernel, "known_block_size") or stated


def _known(kernel: AnyOp, name: str) -> Triple | None:
    if name not in kernel.attributes:
        return None
    x, y, z = ir.DenseI32ArrayAttr(kernel.attributes[name])
    return x, y, z
