"""Upstream's sparsifier as a peer. Its kernels are called through the same marshalling as ours."""

import functools

from mlir import ir
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

import passloom
from passloom.compiler.building import build
from passloom.compiler.compiler import kernel_of
from passloom.compiler.request import Options, Request
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import Source

# Which is best depends on the kernel and the matrix, so each race tries all of them.
VECTOR_LENGTHS = (0, 4, 8, 16)

# The `sparsifier` pipeline, with OpenMP added: it has no runtime for its parallel loops.
_PIPELINE = """
    func.func(linalg-generalize-named-ops,linalg-fuse-elementwise-ops),
    sparsification-and-bufferization{{vl={length} enable-simd-index32=true
                                      parallelization-strategy={strategy}}},
    sparse-storage-specifier-to-llvm,canonicalize,convert-linalg-to-loops,convert-vector-to-scf,
    convert-scf-to-openmp{{num-threads={threads}}},canonicalize,expand-strided-metadata,
    lower-affine,convert-vector-to-llvm{{reassociate-fp-reductions}},finalize-memref-to-llvm,
    convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts
"""


@functools.cache
def compile_tuned(text: str, threads: int, length: int) -> passloom.Kernel:
    strategy = "dense-outer-loop" if threads > 1 else "none"
    pipeline = _PIPELINE.format(length=length, strategy=strategy, threads=threads)
    request = Request(Source.of(text), Options(), threads)
    return kernel_of(request, build(request, {"llvm": [" ".join(pipeline.split())]})[0])


def compile_plainly(text: str, name: str) -> None:
    """From text to machine code with default flags and nothing of ours."""
    with new_context():
        module = ir.Module.parse(text)
        pipeline = "builtin.module(sparsifier{enable-runtime-library=false})"
        PassManager.parse(pipeline).run(module.operation)
        if not ExecutionEngine(module).raw_lookup(name):
            raise RuntimeError(f"upstream did not compile @{name}")
