"""Serialises a `spirv.module`."""

from mlir import ir
from mlir.passmanager import PassManager

from passloom.compiler.modules import code_in
from passloom_plugin.core.building import create
from passloom_plugin.core.traversal import ops_in


def serialize(spirv_module: ir.Operation) -> bytes:
    """The bindings reach MLIR's serialiser only through a `gpu.module` with a SPIR-V target."""
    version = spirv_module.attributes["vce_triple"]
    target = ir.Attribute.parse(f"#spirv.target_env<{version}, #spirv.resource_limits<>>")
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        holder = create(
            "gpu.module",
            regions=1,
            sym_name=ir.StringAttr.get("holder"),
            targets=ir.ArrayAttr.get([target]),
        )
    with ir.InsertionPoint(holder.regions[0].blocks.append()):
        spirv_module.clone()
    PassManager.parse("builtin.module(gpu-module-to-binary)").run(module.operation)
    (binary,) = ops_in(module.operation, "gpu.binary")
    return code_in(binary)
