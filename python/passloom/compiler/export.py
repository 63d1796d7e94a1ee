"""Compiles a lowered module, with its support code, into a bundle's shared library."""

import ctypes
import platform
import shutil
import subprocess
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from mlir import ir

from passloom.compiler.support import support_source
from passloom.interrupts import holding_interrupts
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import Source
from passloom.pipeline.toolchain import program
from passloom.runtime.abi import POINTER_SUFFIX
from passloom.runtime.bundle import cpu_features
from passloom.runtime.description import Description, code_name, write_bundle
from passloom.scratch import scratch_folder
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.llvm import link
from passloom_plugin.core.traversal import has_body, ops_in, symbol_name
from passloom_plugin.dialects.runtime import LAUNCH
from passloom_plugin.handles.interface import PARAMETERS, PREFIX
from passloom_plugin.schedule.cpu.tasks import pool_source

# x86-64-v3: any x86 server since about 2015, not just this one.
_MODERN_X86 = ("avx2", "bmi2", "f16c", "fma", "movbe")
# LLVM calls it for some conversions and powers.
_COMPILER_RUNTIME = ("--as-needed", "-l:libgcc_s.so.1")
_SHARED_LAUNCH = "loom_shared_parallel"


def export_bundle(lowered: Source, description: Description, directory: Path) -> None:
    if (linker := shutil.which("ld")) is None:
        raise PassloomError("exporting needs the system's linker, ld: install binutils")
    features = _MODERN_X86 if cpu_features().issuperset(_MODERN_X86) else ()
    target = [
        f"-mtriple={platform.machine()}-unknown-linux-gnu",
        *["-mcpu=x86-64-v3"] * bool(features),
    ]
    data = _pipe([program("mlir-translate"), "--mlir-to-llvmir"], _self_contained(lowered))
    data = _pipe([program("opt"), "-O2", *target], data)
    data = _pipe([program("llc"), "-O2", *target, "-relocation-model=pic", "-filetype=obj"], data)
    with scratch_folder() as scratch:
        source, result = scratch / "kernel.o", scratch / "kernel.so"
        source.write_bytes(data)
        _pipe([linker, "-shared", "-Bsymbolic", "-o", result, source, *_COMPILER_RUNTIME], b"")
        try:
            ctypes.CDLL(str(result))
        except OSError as error:
            raise PassloomError(f"the exported code would not load: {error}") from None
        code = result.read_bytes()
    name = code_name(code, ".so")
    description = replace(description, code=name, machine=platform.machine(), cpu_features=features)
    write_bundle(directory, description, code)


@holding_interrupts()
def _self_contained(lowered: Source) -> bytes:
    context = new_context()
    with context, ir.Location.unknown():
        module = lowered.parse(context)
        declared = _declared(module)
        texts = [support_source(), _resource("export.mlir")]
        if LAUNCH in declared:
            ir.SymbolTable.replace_all_symbol_uses(LAUNCH, _SHARED_LAUNCH, module.operation)
            texts += [pool_source(), _resource("shared_pool.mlir")]
        texts += [_forwarder(name) for name in PARAMETERS if PREFIX + name in declared]
        with ir.InsertionPoint(module.body):
            for text in texts:
                link(module.operation, ir.Module.parse(text))
        # A destructor would stop the pool at exit, while other threads may still be calling.
        for op in ops_in(module.operation, "llvm.mlir.global_dtors"):
            op.erase()
        system = ctypes.CDLL("libm.so.6")  # Through it, libc is searched too.
        if missing := [name for name in _declared(module) if not hasattr(system, name)]:
            raise PassloomError(f"cannot export a kernel that calls @{missing[0]}, which is MLIR's")
        return str(module).encode()


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _declared(module: ir.Module) -> list[str]:
    functions = ops_in(module.operation, "llvm.func")
    return [symbol_name(op) for op in functions if not has_body(op)]


def _forwarder(name: str) -> str:
    symbol, words = PREFIX + name, [f"%{parameter}" for parameter in PARAMETERS[name]]
    return f"""
        llvm.mlir.global external @{symbol}{POINTER_SUFFIX}(0 : i64) : i64
        llvm.func internal @{symbol}({", ".join(f"{word}: i64" for word in words)}) -> i64 {{
          %_variable = llvm.mlir.addressof @{symbol}{POINTER_SUFFIX} : !llvm.ptr
          %_function = llvm.load %_variable : !llvm.ptr -> !llvm.ptr
          %_result = llvm.call %_function({", ".join(words)})
              : !llvm.ptr, ({", ".join(["i64"] * len(words))}) -> i64
          llvm.return %_result : i64
        }}"""


def _pipe(command: list[str | Path], data: bytes) -> bytes:
    run = subprocess.run(command, input=data, capture_output=True)
    if run.returncode:
        raise PassloomError(f"{Path(command[0]).name} failed: {run.stderr.decode().strip()}")
    return run.stdout
