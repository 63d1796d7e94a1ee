"""The passes of each stage. Every way to compile takes them from here."""

from typing import Literal

from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass, PassGroup
from passloom_plugin.dialects.tasks import THREADS_HELP
from passloom_plugin.formats.buffers.lower import LowerStorage
from passloom_plugin.formats.specifier import SpecifierToLLVM
from passloom_plugin.guards.deferred import DeferGuards
from passloom_plugin.guards.failures import RUNTIME_HELP, GuardAssertions, LowerGuards
from passloom_plugin.guards.hazards import FindHazards, GuardHazards, LabelAccesses
from passloom_plugin.guards.overlaps import GuardOverlaps
from passloom_plugin.guards.rows import GuardRows, MarkRowLoops
from passloom_plugin.guards.shapes import GuardShapes
from passloom_plugin.guards.sparse_buffers import GuardSparseBuffers
from passloom_plugin.guards.stack import GuardStack
from passloom_plugin.handles.offload import SparseToHandles
from passloom_plugin.handles.refine import RefineHandles
from passloom_plugin.handles.to_llvm import HandlesToLLVM
from passloom_plugin.handles.verify import VerifyHandles
from passloom_plugin.lowering import cuda
from passloom_plugin.lowering.bools import WidenBools
from passloom_plugin.lowering.branches import StructureBranches
from passloom_plugin.lowering.checks import CheckLowered, CheckNoHandles
from passloom_plugin.lowering.complex_functions import ExpandComplex
from passloom_plugin.lowering.deallocation import FreeBuffers
from passloom_plugin.lowering.elementwise import ElementwiseToLinalg
from passloom_plugin.lowering.leftovers import SparsifyLeftovers
from passloom_plugin.lowering.plans import LaunchesToCalls, ReturnArguments, StowKernels
from passloom_plugin.lowering.reuse import ReuseBuffers
from passloom_plugin.lowering.scalars import ExpandScalars
from passloom_plugin.lowering.scripts import DropScripts
from passloom_plugin.lowering.stages import Stage, stages_through
from passloom_plugin.lowering.strides import ExpandStrides
from passloom_plugin.lowering.views import MarkViews
from passloom_plugin.schedule.cpu.freeing import FreeEarly
from passloom_plugin.schedule.cpu.interleave import Interleave
from passloom_plugin.schedule.cpu.losses import ExplainLosses
from passloom_plugin.schedule.cpu.parallelize import Parallelize
from passloom_plugin.schedule.cpu.prefetch import Prefetch
from passloom_plugin.schedule.cpu.slices import VectorizeSlices
from passloom_plugin.schedule.cpu.tasks import LINK_HELP, LaunchTasks
from passloom_plugin.schedule.cpu.unrolling import LimitUnrolling
from passloom_plugin.schedule.cpu.vectorize import Vectorize
from passloom_plugin.schedule.fusion import FuseLoops
from passloom_plugin.schedule.gpu.buffers import PlaceBuffers
from passloom_plugin.schedule.gpu.mapping import SUBGROUP_HELP, MapToGPU
from passloom_plugin.schedule.gpu.outlining import OutlineKernels
from passloom_plugin.sparse.iteration.collapse import SpaceCollapse
from passloom_plugin.sparse.iteration.to_scf import IterationToSCF
from passloom_plugin.sparse.sparsify.check_requests import CheckRequests
from passloom_plugin.sparse.sparsify.dense_loops import DenseLoops
from passloom_plugin.sparse.sparsify.sparsify import FALLBACK_HELP, REASSOCIATE_HELP, Sparsify
from passloom_plugin.sparse.streams.slice_types import PlainSlices
from passloom_plugin.tiles.cpu.to_vector import TilesToVector
from passloom_plugin.tiles.nvvm.lower import TilesToNVVM
from passloom_plugin.tiles.nvvm.shared_memory import CheckSharedMemory

# No CSE may run before this: merging two `to_buffer` ops hides the later read from its analysis.
_BUFFERIZE = (
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map"
    " unknown-type-conversion=identity-layout-map}"
)

_TO_LLVM: list[str | Pass] = [
    "func.func(lower-vector-multi-reduction,convert-vector-to-scf{full-unroll})",
    "memref-expand",
    "convert-math-to-funcs{min-width-of-fpowi-exponent=33}",
    ExpandStrides(),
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

_TRUST, _DISTRUST = LabelAccesses(guarded=False), LabelAccesses(guarded=True)

INLINE = "inline{default-pipeline=}"
SHOW_SIZES: list[str | Pass] = [
    INLINE,
    ElementwiseToLinalg(),
    "convert-elementwise-to-linalg",
]
"""These lay bare what the sizes of a function's arguments must satisfy."""


class Lower(PassGroup, name="loom-lower", anchor="builtin.module"):
    """Run the stages of `compile`, down to LLVM-dialect IR that `mlir-runner` executes."""

    threads: int = option(1, THREADS_HELP, minimum=1)
    collapse: bool = option(True, "Run loom-space-collapse")
    fallback: bool = option(True, FALLBACK_HELP)
    reassociate: bool = option(True, REASSOCIATE_HELP)
    library: bool = option(False, "Run products, and any library handles, on a sparse library")
    link_pool: bool = option(True, LINK_HELP)
    runtime: bool = option(False, RUNTIME_HELP)
    raw: bool = option(False, "With `runtime`: take matrices unsorted and unchecked, where it can")
    target: Literal["cpu", "cuda", "vulkan"] = option("cpu", "Where the loops will run")
    has_kernels: bool = option(False, "For cuda: the module brings its kernels, and needs no more")
    subgroup_size: int = option(32, SUBGROUP_HELP, minimum=1)
    until: Stage = option("llvm", "The last stage to run")

    def members(self) -> list[str | Pass]:
        stages = self.stages()
        return [member for stage in stages_through(self.until) for member in stages[stage]]

    def stages(self) -> dict[Stage, list[str | Pass]]:
        if self.target == "cuda" and self.has_kernels:
            return self._for_given_kernels()
        return self._to_loops() | (self._on_cpu() if self.target == "cpu" else self._on_gpu())

    def _to_loops(self) -> dict[Stage, list[str | Pass]]:
        gpu = self.target != "cpu"
        sparsify = Sparsify(
            fallback=self.fallback,
            reassociate=self.reassociate,
            threads=self.threads,
            gpu=gpu,
            runtime=self.runtime,
            demands=self.raw,
        )
        return {
            "tensors": [
                TilesToVector(),
                *SHOW_SIZES,
                GuardAssertions(),
                GuardShapes(),
                *([GuardOverlaps()] if gpu else []),
                *([GuardStack()] if self.runtime else []),
            ],
            "iteration": [
                DropScripts(),
                "lower-affine",
                FindHazards(),
                GuardSparseBuffers(),
                *self._handles(),
                StructureBranches(),
                CheckRequests(threads=self.threads),
                ReuseBuffers(),
                sparsify,
                *([SpaceCollapse()] if self.collapse else []),
                *([MarkRowLoops()] if self.raw else []),
                _TRUST,
            ],
            "loops": [
                _DISTRUST,
                SparsifyLeftovers(fallback=self.fallback, reassociate=self.reassociate, gpu=gpu),
                IterationToSCF(),
                LowerStorage(),
                "func.func(linalg-generalize-named-ops)",
                "sparse-buffer-rewrite",  # For `sort` and `push_back`.
                SpecifierToLLVM(),
                MarkViews(),
                _TRUST,
                _BUFFERIZE,
                _DISTRUST,
                "expand-realloc",
                "canonicalize",
                FreeBuffers(stack=not gpu),
                *([ReturnArguments()] if gpu and self.runtime else []),
                "convert-bufferization-to-memref",
                DenseLoops(reassociate=self.reassociate, gpu=gpu),
                "convert-linalg-to-parallel-loops" if gpu else "convert-linalg-to-loops",
                "lower-affine",
                "cse",
                _TRUST,
            ],
        }

    def _handles(self) -> list[str | Pass]:
        """On CUDA an SpGEMM always goes to the library, as no generated kernel makes a pattern."""
        offload = SparseToHandles(resident=self.target != "cpu", only_spgemm=not self.library)
        lower: list[str | Pass] = [offload, VerifyHandles(), HandlesToLLVM()]
        if self.library:
            # Inlining brings canonicalization.
            return [PlainSlices(), "inline", RefineHandles(), *lower]
        return [CheckNoHandles(), *(lower if self.target == "cuda" else [])]

    def _on_cpu(self) -> dict[Stage, list[str | Pass]]:
        return {
            "scheduled": [
                _DISTRUST,
                FuseLoops(),
                FreeEarly(),
                ExpandComplex(),
                "convert-complex-to-standard",
                ExplainLosses(threads=self.threads),
                VectorizeSlices(),
                Parallelize(threads=self.threads),
                WidenBools(),
                Vectorize(),
                Interleave(),
                Prefetch(),
                ExpandScalars(),
                LimitUnrolling(),
                "cse",
                GuardHazards(),
                *([GuardRows()] if self.raw else []),
            ],
            "llvm": [
                LowerGuards(runtime=self.runtime),
                *_TO_LLVM,
                CheckLowered(),
                LaunchTasks(link_pool=self.link_pool and not self.runtime),
            ],
        }

    def _on_gpu(self) -> dict[Stage, list[str | Pass]]:
        return {
            "scheduled": [
                _DISTRUST,
                MapToGPU(subgroup_size=self.subgroup_size),
                "canonicalize",
                "cse",
                GuardHazards(),
                DeferGuards(),
                "memref-expand",  # A reshape's reads of its shape become loads.
                PlaceBuffers(),
                OutlineKernels(),
            ],
            "llvm": self._plan_to_llvm(),
        }

    def _for_given_kernels(self) -> dict[Stage, list[str | Pass]]:
        """Kernels come as loops already, and so does the code that launches them."""
        return {
            "tensors": [
                cuda.CheckHostBuffers(),
                "gpu-launch-sink-index-computations",
                "gpu-kernel-outlining",
                GuardAssertions(),
                GuardShapes(),
            ],
            "iteration": [],
            "loops": [],
            "scheduled": [TilesToNVVM(), CheckSharedMemory()],
            "llvm": [LowerGuards(runtime=self.runtime), *cuda.to_llvm(), CheckLowered()],
        }

    def _plan_to_llvm(self) -> list[str | Pass]:
        """The plan is compiled like any function. It reaches the device through the library."""
        for_cuda: list[str | Pass] = [TilesToNVVM(), *cuda.kernels_to_nvvm(), cuda.RelaxKernels()]
        return [
            WidenBools(),
            LaunchesToCalls(),
            *(for_cuda if self.target == "cuda" else [StowKernels()]),
            ExpandComplex(),
            ExpandScalars(),
            HandlesToLLVM(),
            LowerGuards(runtime=self.runtime),
            *_TO_LLVM,
            CheckLowered(),
        ]
