"""The part of `scripts/gpu-check` that runs every tile op through Vulkan.

A Vulkan kernel has no bundle, so its shader travels as a pickle that only this checkout reads.
"""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import passloom
from passloom.runtime.launching import LaunchedKernel
from passloom.runtime.vulkan.launcher import VulkanLauncher
from passloom.runtime.vulkan.process import DRIVER
from passloom.runtime.vulkan.support import first_lack
from support import scalar_cases, thread_cases, tile_example, tiles


def _cases() -> dict[str, Any]:
    ops = tiles.portable_cases(16, 16, 16, bytes_k=32)  # NVIDIA's shapes.
    return {**ops, **tile_example.ON_A_GPU, **scalar_cases.cases(), **thread_cases.cases()}


def build(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, case in _cases().items():
        (directory / name).write_bytes(pickle.dumps(_compile(case.source)))


def checks(directory: Path) -> dict[str, Callable[[], object]]:
    cases = {name: partial(_check, directory / name, case) for name, case in _cases().items()}
    return {"device": _describe, **cases}


def _compile(text: str) -> tuple[Any, ...]:
    # Only this step has MLIR.
    from mlir import ir

    from passloom.compiler.kernel_entry import find_kernel, kernel_signature
    from passloom.compiler.vulkan.building import compile_shader
    from passloom.pipeline.contexts import new_context
    from passloom.pipeline.source import Source

    source, context = Source.of(text), new_context()
    with source.raising(context), context, ir.Location.unknown():
        module = source.parse(context)
        kernel = find_kernel(module, None)
        assert kernel is not None
        return kernel_signature(kernel, source), *compile_shader(module, kernel)


def _describe() -> None:
    device = DRIVER.describe()
    print(f"On {device.name}, with subgroups of {device.subgroup_size}")
    for m, n, k, a, b, c in device.products:
        print(f"  {m}x{n}x{k}: {a} * {b} + {c}")


def _check(shader: Path, case: Any) -> None:
    signature, binary, interface = pickle.loads(shader.read_bytes())
    device = DRIVER.describe()
    if lack := first_lack(interface, device):
        raise passloom.PassloomError(lack.message)
    case.check(LaunchedKernel(signature, VulkanLauncher(signature, binary, interface, device)))
