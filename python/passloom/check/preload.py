"""What the checker's workers inherit. Native code spoils a worker, so each check forks a new one.

Without this, each would load the runner's libraries and start LLVM: a sixth of a check's time.
"""

import importlib

from mlir import ir

from passloom.check.programs import CONTEXT
from passloom.compiler.jit import NativeCode

importlib.import_module("passloom.check.checker")
# The bindings import a dialect's classes when they first meet one of its ops.
for dialect in ("bufferization", "cf", "llvm", "memref", "scf", "tensor", "vector"):
    importlib.import_module(f"mlir.dialects.{dialect}")

_CALLER = "llvm.func @printNewline() llvm.func @f() { llvm.return }"
NativeCode(ir.Module.parse(_CALLER, CONTEXT), ["f"])
