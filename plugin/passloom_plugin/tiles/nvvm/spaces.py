"""The address spaces of NVVM, and workgroup memory in the form that it takes."""

from mlir import ir

from passloom_plugin.core.building import Value, create, emit, integer_attr, read_integer
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import body_of, fresh_symbol, ops_in
from passloom_plugin.tiles.kernels import attributions_of, require_not_carried, require_static
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT

GENERIC, GLOBAL, SHARED, CONSTANT, LOCAL = 0, 1, 3, 4, 5

_PER_ATTRIBUTION = "workgroup_attrib_attrs"
_ALLOCATES_IN = {"memref.alloc": (GENERIC, GLOBAL), "memref.alloca": (GENERIC, LOCAL)}
_SPACES = {
    "#gpu.address_space<global>": GLOBAL,
    "#gpu.address_space<workgroup>": SHARED,
    "#gpu.address_space<private>": LOCAL,
    "#spirv.storage_class<StorageBuffer>": GENERIC,
    "#spirv.storage_class<PhysicalStorageBuffer>": GENERIC,
    "#spirv.storage_class<Workgroup>": SHARED,
    "#spirv.storage_class<Function>": GENERIC,
}


def address_space(of: ir.MemRefType) -> int:
    number = _number_of(of.memory_space)
    if number is None or number not in (GENERIC, GLOBAL, SHARED, CONSTANT, LOCAL):
        raise PassError(None, f"CUDA has no memory like that of {of}")
    return number


def is_global(of: ir.MemRefType) -> bool:
    """Whether it can lie in the memory that the host allocates."""
    return _number_of(of.memory_space) in (GENERIC, GLOBAL)


def lower_memory_spaces(scope: ir.Operation) -> None:
    """Makes each workgroup buffer an aligned attribution or global, in a space that NVVM knows."""
    convert_types(scope, _without_storage_class, retype=lambda _: True)
    apply_once(scope, [allocate_statically.given(scope), drop_deallocation])
    for op in ops_in(scope, "memref.global"):
        of = ir.TypeAttr(op.attributes["type"]).value
        op.attributes["type"] = ir.TypeAttr.get(_without_storage_class(of) or of)
        if "alignment" not in op.attributes:
            op.attributes["alignment"] = integer_attr(ALIGNMENT)
    for op in ops_in(scope, "gpu.func"):
        with op.location:
            for buffer in attributions_of(op):
                require_static(ir.MemRefType(buffer.type))
        if "workgroup_attributions" in op.attributes and _PER_ATTRIBUTION not in op.attributes:
            count = read_integer(op, "workgroup_attributions")
            aligned = ir.DictAttr.get({"llvm.align": integer_attr(ALIGNMENT)})
            op.attributes[_PER_ATTRIBUTION] = ir.ArrayAttr.get([aligned] * count)


def define_shared(scope: ir.Operation, stem: str, of: ir.Type) -> str:
    """The name of a new buffer in workgroup memory."""
    name = fresh_symbol(scope, stem)
    with ir.InsertionPoint.at_block_begin(body_of(scope)):
        create(
            "memref.global",
            sym_name=ir.StringAttr.get(name),
            sym_visibility=ir.StringAttr.get("private"),
            type=ir.TypeAttr.get(of),
            initial_value=ir.UnitAttr.get(),
            alignment=integer_attr(ALIGNMENT),
        )
    return name


def get_global(name: str, of: ir.Type) -> Value:
    return emit("memref.get_global", to=of, name=ir.FlatSymbolRefAttr.get(name))


@pattern("memref.alloc", "memref.alloca")
def allocate_statically(op: ir.OpView, scope: ir.Operation) -> Rewrite:
    of = ir.MemRefType(op.result.type)
    if address_space(of) in _ALLOCATES_IN[op.operation.name]:
        return None
    if address_space(of) != SHARED:
        raise PassError(op, f"on CUDA, '{op.operation.name}' cannot make a {of}")
    require_static(of)
    require_not_carried(op)
    return get_global(define_shared(scope, "loom_workgroup", of), of)


@pattern("memref.dealloc")
def drop_deallocation(op: ir.OpView) -> Rewrite:
    of = op.operands[0].type
    return ERASE if isinstance(of, ir.MemRefType) and address_space(of) == SHARED else None


def _number_of(space: ir.Attribute | None) -> int | None:
    if space is None:
        return GENERIC
    return space.value if isinstance(space, ir.IntegerAttr) else _SPACES.get(str(space))


def _without_storage_class(of: ir.Type) -> ir.Type | None:
    if not isinstance(of, ir.MemRefType):
        return None
    space = address_space(of)  # LLVM would abort on one that this refuses.
    if not str(of.memory_space).startswith("#spirv."):
        return None
    return ir.MemRefType.get(
        of.shape, of.element_type, of.layout, integer_attr(space) if space else None
    )
