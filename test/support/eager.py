"""Compiles with other passes than `compile` has."""

from passloom.compiler.building import build
from passloom.compiler.compiler import kernel_of
from passloom.compiler.request import Options, Request
from passloom.pipeline.source import Source
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.schedule.cpu.interleave import Interleave
from passloom_plugin.schedule.cpu.parallelize import Parallelize
from passloom_plugin.schedule.cpu.prefetch import Prefetch
from passloom_plugin.sparse.sparsify.sparsify import Sparsify


def compile_with(source, passes):
    """In this process, with these passes in place of all the stages."""
    request = Request(Source.of(source), Options(), threads=1)
    return kernel_of(request, build(request, {"llvm": passes})[0])


def compile_eagerly(source, threads=3, collapse=True, accumulators=4):
    """With no fallback, and with threads and prefetches however small the data."""
    eager = {
        Sparsify: Sparsify(fallback=False, threads=threads, grain=1, slack=1, demands=True),
        Parallelize: Parallelize(threads=threads, grain=1),
        Interleave: Interleave(accumulators=accumulators),
        Prefetch: Prefetch(cached_bytes=0),
    }
    members = Lower(fallback=False, collapse=collapse, runtime=True, raw=True).members()
    return compile_with(source, [eager.get(type(each), each) for each in members])
