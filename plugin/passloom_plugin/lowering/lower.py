"""The whole path from linalg on sparse tensors to the LLVM dialect."""

from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass, PassGroup
from passloom_plugin.dialects.tasks import THREADS_HELP
from passloom_plugin.formats.insertion.lower import LowerInsertions
from passloom_plugin.formats.inversion import InvertBlocks
from passloom_plugin.formats.specifier import SpecifierToLLVM
from passloom_plugin.handles.offload import SparseToHandles
from passloom_plugin.handles.refine import RefineHandles
from passloom_plugin.handles.to_llvm import HandlesToLLVM
from passloom_plugin.handles.verify import VerifyHandles
from passloom_plugin.lowering.bools import WidenBools
from passloom_plugin.lowering.branches import StructureBranches
from passloom_plugin.lowering.checks import CheckCodegen, CheckLowered
from passloom_plugin.lowering.deallocation import FreeBuffers
from passloom_plugin.lowering.elementwise import ElementwiseToLinalg
from passloom_plugin.lowering.reshapes import ExpandShapes
from passloom_plugin.lowering.reuse import ReuseBuffers
from passloom_plugin.lowering.scalars import ExpandScalars
from passloom_plugin.lowering.views import MarkViews
from passloom_plugin.schedule.cpu.interleave import Interleave
from passloom_plugin.schedule.cpu.parallelize import Parallelize
from passloom_plugin.schedule.cpu.prefetch import Prefetch
from passloom_plugin.schedule.cpu.tasks import LINK_HELP, LaunchTasks
from passloom_plugin.schedule.cpu.unrolling import LimitUnrolling
from passloom_plugin.schedule.cpu.vectorize import Vectorize
from passloom_plugin.schedule.fusion import FuseLoops
from passloom_plugin.sparse.iteration.collapse import SpaceCollapse
from passloom_plugin.sparse.iteration.to_scf import IterationToSCF
from passloom_plugin.sparse.sparsify.dense_loops import DenseLoops
from passloom_plugin.sparse.sparsify.sparsify import FALLBACK_HELP, REASSOCIATE_HELP, Sparsify
from passloom_plugin.tiles.cpu.to_vector import TilesToVector

# These two lists are the members of upstream's `sparsification-and-bufferization`, less its
# loop-invariant code motion, which hoists buffers that the loop writes. No CSE may run before
# bufferization either: merging two `to_buffer` ops hides the later read from the analysis.
_FALLBACK = [
    "func.func(linalg-generalize-named-ops)",
    "pre-sparsification-rewrite",
    "sparse-reinterpret-map",
    "sparsification{enable-runtime-library=false}",
]

_SPARSE_CODEGEN: list[str | Pass] = [
    "func.func(stage-sparse-ops)",
    InvertBlocks(),
    "lower-sparse-ops-to-foreach{enable-runtime-library=false}",
    "sparse-reinterpret-map{scope=except-generic}",
    InvertBlocks(),
    "func.func(lower-sparse-foreach-to-scf)",
    LowerInsertions(),
    "sparse-tensor-codegen",
    "sparse-buffer-rewrite",
]

_BUFFERIZATION = [
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map"
    " unknown-type-conversion=identity-layout-map}",
    "expand-realloc",
    "canonicalize",
]

_TO_LLVM: list[str | Pass] = [
    "func.func(lower-vector-multi-reduction,convert-vector-to-scf{full-unroll})",
    "memref-expand",
    "convert-math-to-funcs{min-width-of-fpowi-exponent=33}",
    ExpandShapes(),
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-complex-to-standard",
    "arith-expand",
    "convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm",
    "convert-complex-to-libm",
    "convert-vector-to-llvm{force-32bit-vector-indices=false}",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
    # Folds the memref descriptors away, which halves what is left to compile.
    "canonicalize{region-simplify=disabled}",
]

ELEMENTWISE: list[str | Pass] = [ElementwiseToLinalg(), "convert-elementwise-to-linalg"]


class Lower(PassGroup, name="loom-lower", anchor="builtin.module"):
    """Run the whole pipeline, down to LLVM-dialect IR that `mlir-runner` executes."""

    threads: int = option(1, THREADS_HELP, minimum=1)
    collapse: bool = option(True, "Run loom-space-collapse")
    fallback: bool = option(True, FALLBACK_HELP)
    reassociate: bool = option(True, REASSOCIATE_HELP)
    library: bool = option(False, "Run products, and any library handles, on a sparse library")
    link_pool: bool = option(True, LINK_HELP)

    def members(self) -> list[str | Pass]:
        loops = [*self.to_sparse_loops(), *self.to_scheduled_loops()]
        return [TilesToVector(), *ELEMENTWISE, *loops, *self.to_llvm()]

    def to_sparse_loops(self) -> list[str | Pass]:
        """Our own sparsifier. What it declines is still there afterwards."""
        # Inlining lets an upload leave a loop whose product is in another function.
        handles: list[str | Pass] = [
            "inline",
            RefineHandles(),
            SparseToHandles(),
            VerifyHandles(),
            HandlesToLLVM(),
        ]
        return [
            "lower-affine",
            *(handles if self.library else []),
            StructureBranches(),
            ReuseBuffers(),
            Sparsify(fallback=self.fallback, reassociate=self.reassociate, threads=self.threads),
            *([SpaceCollapse()] if self.collapse else []),
            IterationToSCF(),
            CheckCodegen(),
        ]

    def to_scheduled_loops(self) -> list[str | Pass]:
        """Upstream's sparsifier and codegen, bufferization, and the schedule."""
        return [
            *_FALLBACK,
            # Upstream leaves what it cannot sparsify in silence. It may have reordered the
            # operands so that we now can; if not, this gives the error.
            Sparsify(fallback=False, reassociate=self.reassociate),
            IterationToSCF(),
            *_SPARSE_CODEGEN,
            SpecifierToLLVM(),
            MarkViews(),
            *_BUFFERIZATION,
            FreeBuffers(),
            "convert-bufferization-to-memref",
            DenseLoops(reassociate=self.reassociate),
            "convert-linalg-to-loops",
            "lower-affine",
            "cse",
            FuseLoops(),
            "convert-complex-to-standard",
            Parallelize(threads=self.threads),
            WidenBools(),
            Vectorize(),
            Interleave(),
            Prefetch(),
            ExpandScalars(),
            LimitUnrolling(),
            "cse",
        ]

    def to_llvm(self) -> list[str | Pass]:
        return [*_TO_LLVM, CheckLowered(), LaunchTasks(link_pool=self.link_pool)]
