"""The part of `scripts/gpu-check` that runs every tile op through Vulkan.

A Vulkan kernel has no bundle, so its shader travels as a pickle that only this checkout reads.
"""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from passloom.compiler import compiler
from passloom.compiler.request import Options, Request
from passloom.pipeline.source import Source
from passloom.runtime.vulkan.process import the_device
from support import scalar_cases, thread_cases, tile_example, tiles


def _cases() -> dict[str, Any]:
    ops = tiles.portable_cases(16, 16, 16, bytes_k=32)  # NVIDIA's shapes.
    return {**ops, **tile_example.ON_A_GPU, **scalar_cases.cases(), **thread_cases.cases()}


def build(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, case in _cases().items():
        (directory / name).write_bytes(pickle.dumps(compiler.build(_request(case))))


def checks(directory: Path) -> dict[str, Callable[[], object]]:
    cases = {name: partial(_check, directory / name, case) for name, case in _cases().items()}
    return {"device": _describe, **cases}


def _request(case: Any) -> Request:
    return Request(Source.of(case.source), Options(target="vulkan"), threads=1)


def _describe() -> None:
    device = the_device().traits
    print(f"On {device.name}, with subgroups of {device.subgroup_size}")
    for m, n, k, a, b, c in device.products:
        print(f"  {m}x{n}x{k}: {a} * {b} + {c}")


def _check(shader: Path, case: Any) -> None:
    case.check(compiler.kernel_of(_request(case), pickle.loads(shader.read_bytes())))
