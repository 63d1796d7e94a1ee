"""Rewrites upstream's sparse library ops into the `loom` dialect."""

from typing import Any

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, constant, create
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    AnyOp,
    function_type,
    is_used,
    ops_in,
    symbol_name,
    values_defined_by,
)
from passloom_plugin.dialects.handle_types import HandleType, Kind, token_type
from passloom_plugin.dialects.loom import AsyncOp, check_version, stamp_version
from passloom_plugin.handles import builders
from passloom_plugin.handles.environment import Environments
from passloom_plugin.handles.inference import DENSE, SPARSE_CREATORS, Slot, is_untyped
from passloom_plugin.handles.specialization import Specializer

_PRODUCTS = [
    f"gpu.{name}{query}" for name in ("spmv", "spmm", "sddmm") for query in ("", "_buffer_size")
]
_SPGEMM_STEP = "gpu.spgemm_work_estimation_or_compute"
_RENAMED = {
    **{name: f"create_{format}" for name, format in SPARSE_CREATORS.items()},
    "gpu.spmat_get_size": "spmat_size",
    "gpu.set_csr_pointers": "set_csr_buffers",
}
_UNSUPPORTED = ("gpu.create_bsr", "gpu.create_coo_aos", "gpu.create_2to4_spmat")
_MODES = {"NON_TRANSPOSE": "none", "TRANSPOSE": "transpose", "CONJUGATE_TRANSPOSE": "conjugate"}


class RefineHandles(Pass, name="loom-refine-handles", anchor="builtin.module"):
    """Rewrite the gpu dialect's sparse library ops into typed `loom` ops.

    Each handle's kind, element type and format come from where it is created, or else from how it
    is used, through scf, cf and calls. Functions that need an environment get one, and a private
    function is copied for each type of handle that it is given.
    """

    def run(self, root: ir.Operation) -> None:
        check_version(root)
        if not _assign_types(root):
            return
        environments = Environments(root, ops_in(root, *_PRODUCTS, _SPGEMM_STEP, "gpu.spgemm_copy"))
        needing = (refine_product, refine_spgemm_step, refine_spgemm_copy)
        rules = [refine_create_dense, refine_destroy, refine_by_name, drop_descriptor_destruction]
        apply_once(root, [*rules, *(rule.given(environments) for rule in needing)])
        _erase_unused_descriptors(root)
        stamp_version(root)


def _assign_types(root: ir.Operation) -> bool:
    """Retypes every handle in place, and says whether there were any."""
    specializer = Specializer(root)
    inference, findings = specializer.infer()
    for op in ops_in(root, *_UNSUPPORTED):
        findings.add(op, f"'{op.name}' is not supported: the formats are CSR, CSC and COO")
    for op in ops_in(root, "gpu.spmm", "gpu.spmm_buffer_size"):
        if len(AsyncOp(op).operands) + len(AsyncOp(op).results) != 4:
            findings.add(op, f"'{op.name}' must have exactly one workspace")
    for op in ops_in(root, "func.call_indirect"):
        if any(is_untyped(value.type) for value in (*op.operands, *op.results)):
            findings.add(op, "cannot follow a handle through an indirect call")
    findings.raise_any()

    def inferred(holder: Value | Slot, old: ir.Type) -> ir.Type:
        if not is_untyped(old):
            return old
        # Nothing tells the type of a handle that is only passed on or destroyed, so any will do.
        kind, format = (Kind.DNVEC, None) if str(old) == DENSE else (Kind.SPMAT, "any")
        return (inference.type_of(holder) or HandleType(kind, ir.F64Type.get(), format)).get()

    handles = [v for op in ops_in(root) for v in values_defined_by(op) if is_untyped(v.type)]
    for value in handles:
        value.set_type(inferred(value, value.type))
    for function in ops_in(root, "func.func"):
        name, old = symbol_name(function), function_type(function)
        inputs = [inferred(Slot(name, False, n), of) for n, of in enumerate(old.inputs)]
        results = [inferred(Slot(name, True, n), of) for n, of in enumerate(old.results)]
        function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))
    specializer.merge_equal_copies()
    return bool(handles)


@pattern("gpu.create_dn_tensor")
def refine_create_dense(op: ir.OpView) -> Rewrite:
    return _like(op, f"create_{_type_of(op.results[0]).kind.value}", AsyncOp(op).operands)


@pattern("gpu.destroy_dn_tensor", "gpu.destroy_sp_mat")
def refine_destroy(op: ir.OpView) -> Rewrite:
    (handle,) = AsyncOp(op).operands
    return _like(op, f"destroy_{_type_of(handle).kind.value}", [handle])


@pattern(*_RENAMED)
def refine_by_name(op: ir.OpView) -> Rewrite:
    return _like(op, _RENAMED[op.operation.name], AsyncOp(op).operands)


@pattern(*_PRODUCTS)
def refine_product(op: ir.OpView, environments: Environments) -> Rewrite:
    """Upstream's products always add to their result: alpha and beta are one."""
    a, b, c, *workspace = AsyncOp(op).operands
    one = constant(ir.TypeAttr(op.attributes["computeType"]).value, 1)
    operands = [environments.at(op), one, a, b, one, c, *workspace]
    return _like(op, op.operation.name.removeprefix("gpu."), operands, **_modes(op))


@pattern(_SPGEMM_STEP)
def refine_spgemm_step(op: ir.OpView, environments: Environments) -> Rewrite:
    """Upstream asks for workspaces in several steps. `loom.spgemm` finds its own."""
    _, a, b, c, size, _ = AsyncOp(op).operands
    if "COMPUTE" not in str(op.attributes["kind"]).split()[-1] or ix.known(size) == 0:
        return [ix.value(1), *_only_wait(op)]  # Not zero, which marks a size query.
    element = ir.TypeAttr(op.attributes["computeType"]).value
    operands = [environments.at(op), constant(element, 1), a, b, constant(element, 0), c]
    return [size, *builders.Product(*operands, **_modes(op)).spgemm(after=_after(op)).results]


@pattern("gpu.spgemm_copy")
def refine_spgemm_copy(op: ir.OpView, environments: Environments) -> Rewrite:
    return _like(op, "spgemm_copy", [environments.at(op), AsyncOp(op).operands[-1]])


@pattern("gpu.spgemm_destroy_descr")
def drop_descriptor_destruction(op: ir.OpView) -> Rewrite:
    return _only_wait(op)


def _erase_unused_descriptors(root: ir.Operation) -> None:
    for op in ops_in(root, "gpu.spgemm_create_descr"):
        descriptor, *token = op.results
        if not is_used(descriptor):
            with ir.InsertionPoint(op), op.location:
                for old, new in zip(token, _only_wait(op), strict=True):
                    old.replace_all_uses_with(new)
            op.erase()


def _like(op: AnyOp, name: str, operands: Values, **modes: str) -> ir.Operation:
    attributes = {key: ir.StringAttr.get(mode) for key, mode in modes.items()}
    operands, types = [*(_after(op) or ()), *operands], [result.type for result in op.results]
    return create(f"loom.{name}", operands, types, regions=0, **attributes)


def _after(op: AnyOp) -> Values | None:
    view = AsyncOp(op)
    if view.token is None and view.dependencies:
        create("gpu.wait", view.dependencies)
    return None if view.token is None else view.dependencies


def _only_wait(op: AnyOp) -> Values:
    """What is left of an op that does nothing: its place in the order."""
    after = _after(op)
    return [] if after is None else list(create("gpu.wait", after, [token_type()]).results)


def _modes(op: AnyOp) -> dict[str, Any]:
    return {
        key: _MODES[str(op.attributes[name]).removesuffix(">").split()[-1]]
        for key, name in (("transpose_a", "modeA"), ("transpose_b", "modeB"))
        if name in op.attributes
    }


def _type_of(handle: Value) -> HandleType:
    type = HandleType.of(handle.type)
    assert type is not None, "every handle has been retyped"
    return type
