"""Compiles a lowered module, with its support code, into a bundle's shared library."""

import ctypes
import platform
from dataclasses import replace
from pathlib import Path

from mlir import ir

from passloom.compiler.c.functions import add_c_interface
from passloom.compiler.jit import CODEGEN_OPTIONS, declared_functions
from passloom.compiler.linking import link_library, pipe
from passloom.compiler.support import link_support, lowered_numbering, lowered_row_checks, resource
from passloom.compiler.wrapper import forward_imports
from passloom.devices.processor import cpu_features
from passloom.interrupts import holding_interrupts
from passloom.pipeline.contexts import new_context
from passloom.pipeline.toolchain import program
from passloom.runtime.abi import LIBRARY_FUNCTIONS
from passloom.runtime.cuda.code import CudaCode
from passloom.runtime.description import Description, PlanDescription, code_name, write_bundle
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import LAUNCH, NUMBER
from passloom_plugin.schedule.cpu.tasks import pool_source

# x86-64-v3: any x86 server since about 2015, not just this one.
_MODERN_X86 = ("avx2", "bmi2", "f16c", "fma", "movbe")
_SHARED_LAUNCH = "loom_shared_parallel"


def export_bundle(
    lowered: bytes, description: Description, directory: Path, kernels: CudaCode | None = None
) -> None:
    """With `kernels`, the module is their plan."""
    if kernels is not None:
        ptx = code_name(kernels.ptx, ".ptx")
        description = PlanDescription(**vars(description), ptx=ptx, kernels=kernels.kernels)
    features = _MODERN_X86 if cpu_features().issuperset(_MODERN_X86) else ()
    target = [
        f"-mtriple={platform.machine()}-unknown-linux-gnu",
        *["-mcpu=x86-64-v3"] * bool(features),
    ]
    data = pipe(
        [program("mlir-translate"), "--mlir-to-llvmir"], _self_contained(lowered, description)
    )
    data = pipe([program("opt"), "-O2", *target], data)
    flags = "-relocation-model=pic", "-filetype=obj", *CODEGEN_OPTIONS
    data = pipe([program("llc"), "-O2", *target, *flags], data)
    # Linking to a stand-in makes the bundle load libm, but not need this machine's version.
    libm = link_library(data, "-soname=libm.so.6")
    # dlclose must not unload the code that the pool's threads run.
    code = link_library(data, "-z", "nodelete", needed=libm)
    name = code_name(code, ".so")
    description = replace(description, code=name, machine=platform.machine(), cpu_features=features)
    write_bundle(directory, description, code, *([kernels.ptx] if kernels else []))


@holding_interrupts()
def _self_contained(lowered: bytes, description: Description) -> bytes:
    with new_context(), ir.Location.unknown():
        module = ir.Module.parse(lowered)
        texts = [resource("export.mlir")]
        if LAUNCH in declared_functions(module):
            ir.SymbolTable.replace_all_symbol_uses(LAUNCH, _SHARED_LAUNCH, module.operation)
            texts += [pool_source(), resource("shared_pool.mlir")]
        if NUMBER in declared_functions(module):
            texts.append(lowered_numbering())
        encodings = filter(None, (each.type.encoding for each in description.signature.parameters))
        if any(each.has_compressed_rows for each in encodings):
            texts += lowered_row_checks()
        forward_imports(module, LIBRARY_FUNCTIONS)
        link_support(module, texts)
        add_c_interface(module, description)
        system = ctypes.CDLL("libm.so.6")  # Through it, libc is searched too.
        if missing := sorted(n for n in declared_functions(module) if not hasattr(system, n)):
            raise PassloomError(f"cannot export a kernel that calls @{missing[0]}, which is MLIR's")
        return str(module).encode()
