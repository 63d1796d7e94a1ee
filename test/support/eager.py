"""Compiles small kernels as if their data were large."""

from passloom.compiler.functions import build_kernel
from passloom.pipeline.source import Source
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.schedule.cpu.interleave import Interleave
from passloom_plugin.schedule.cpu.parallelize import Parallelize
from passloom_plugin.schedule.cpu.prefetch import Prefetch
from passloom_plugin.sparse.sparsify.sparsify import Sparsify


def compile_eagerly(source, threads=3, collapse=True, accumulators=4):
    """With no fallback, and with threads and prefetches however small the data."""
    eager = {
        Sparsify: Sparsify(fallback=False, threads=threads, grain=1),
        Parallelize: Parallelize(threads=threads, grain=1),
        Interleave: Interleave(accumulators=accumulators),
        Prefetch: Prefetch(cached_bytes=0),
    }

    class EagerLower(Lower):
        def to_sparse_loops(self):
            return [eager.get(type(each), each) for each in super().to_sparse_loops()]

        def to_scheduled_loops(self):
            return [eager.get(type(each), each) for each in super().to_scheduled_loops()]

    lowering = EagerLower(fallback=False, collapse=collapse, link_pool=False)
    return build_kernel(Source.of(source), None, lowering)
