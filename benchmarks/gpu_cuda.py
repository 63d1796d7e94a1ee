"""The part of `scripts/gpu-check` that runs tile kernels through CUDA."""

import importlib
import importlib.util
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import passloom
from benchmarks import tile_product
from benchmarks.measure import EXAMPLES, print_table
from benchmarks.tile_cases import cases
from passloom.devices.cuda import driver as cuda
from passloom.runtime.cuda.launcher import CudaLauncher
from passloom.runtime.launching import LaunchedKernel
from passloom.storage.arrays import Array
from support import scalar_cases, thread_cases, tile_example, tiles

_SIZES = (1024, 4096)
_JUDGED_SIZE, _MOST_OVERHEAD = 4096, 0.10
_VARIANTS = {"product": False, "fused": True}


def _cases() -> dict[str, Any]:
    """One for each way in which tiles are lowered, those that try every op, and the example."""
    ops = {f"ops-{name}": case for name, case in tiles.cuda_cases().items()}
    return {
        **cases(),
        **ops,
        **tile_example.ON_A_GPU,
        **scalar_cases.cases(),
        **thread_cases.cases(),
    }


def build(directory: Path) -> None:
    for name, case in _cases().items():
        passloom.compile(case.source, target="cuda").export(directory / name)
    for size in _SIZES:
        build_timed(directory, size)


def build_timed(directory: Path, size: int) -> None:
    for name, epilogue in _VARIANTS.items():
        source = tile_product.source(size, epilogue=epilogue)
        passloom.compile(source, target="cuda").export(directory / f"{name}-{size}")


def checks(directory: Path) -> dict[str, Callable[[], object]]:
    found: dict[str, Callable[[], object]] = {"device": _describe}
    found |= {name: partial(_check_case, directory / name, case) for name, case in _cases().items()}
    found |= {f"time-{size}": partial(time_product, directory, size) for size in _SIZES}
    return found | ({"host-code": check_host_code} if importlib.util.find_spec("mlir") else {})


def _describe() -> None:
    print(f"On {cuda.the_driver().device_name}")


def check_host_code() -> None:
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 5, (2, 16, 16)).astype(np.float16)
    c = np.ones((16, 16), np.float32)
    passloom.compile(EXAMPLES / "cuda_host.mlir", target="cuda")(a, b, c)
    np.testing.assert_array_equal(c, np.maximum(a @ b + 1, 0))


def time_product(directory: Path, size: int, rounds: int = 10, launches: int = 10) -> None:
    """With resident data, between events on the device. The contenders take turns."""
    driver, (a, b, bias, blank) = cuda.the_driver(), tile_product.arguments(size)
    grid, block = (size // tile_product.SIDE,) * 2 + (1,), (tile_product.THREADS, 1, 1)
    results = {name: blank.copy() for name in _VARIANTS}
    with ExitStack() as held:
        contenders = {
            name: held.enter_context(
                _launcher(directory / f"{name}-{size}").resident([a, b, bias, out], grid, block)
            )
            for name, out in results.items()
        }
        contenders |= _torch(a, b, bias)
        best = dict.fromkeys(contenders, math.inf)
        for _ in range(rounds):
            for name, enqueue in contenders.items():
                enqueue()  # The GPU is then busy while the timed launches are enqueued.
                seconds = driver.seconds_of(partial(_repeat, enqueue, launches))
                best[name] = min(best[name], seconds / launches)
    rows = np.random.default_rng(0).choice(size, 128, replace=False)
    for name, epilogue in _VARIANTS.items():
        expected = tile_product.expected(a, b, bias, rows, epilogue=epilogue)
        np.testing.assert_allclose(results[name][rows], expected, atol=2e-3, err_msg=name)
        assert np.isfinite(results[name]).all(), f"'{name}' leaves part of its result unwritten"
    _report(size, best)


def _report(size: int, seconds: dict[str, float]) -> None:
    rows = [
        [name, f"{each * 1e6:.1f}", f"{2 * size**3 / each / 1e12:.1f}"]
        for name, each in seconds.items()
    ]
    print_table(f"f16 matrices of {size}x{size}", ["", "microseconds", "TFLOP/s"], rows)
    overhead = seconds["fused"] / seconds["product"] - 1
    print(f"\nFused bias + GELU costs {overhead:+.1%} over the product alone\n")
    if size == _JUDGED_SIZE and overhead > _MOST_OVERHEAD:
        raise passloom.PassloomError(f"the epilogue should cost at most {_MOST_OVERHEAD:.0%}")


def _check_case(bundle: Path, case: Any) -> None:
    case.check(passloom.load_kernel(bundle))


def _launcher(bundle: Path) -> CudaLauncher:
    kernel = passloom.load_kernel(bundle)
    assert isinstance(kernel, LaunchedKernel)
    assert isinstance(kernel.launcher, CudaLauncher)
    return kernel.launcher


def _repeat(enqueue: Callable[[], object], count: int) -> None:
    for _ in range(count):
        enqueue()


def _torch(a: Array, b: Array, bias: Array) -> dict[str, Callable[[], None]]:
    """It shares our context and stream. Its results are f16, so it writes half as much."""
    try:
        torch = importlib.import_module("torch")
        if not torch.cuda.is_available():
            raise RuntimeError("it sees no GPU")
        left, right = (torch.from_numpy(each.reshape(len(each), -1)).cuda() for each in (a, b))
        shift = torch.from_numpy(bias).half().cuda()
        contenders: dict[str, Callable[[], None]] = {
            "torch product": lambda: torch.mm(left, right),
            "torch addmm + gelu": lambda: torch.nn.functional.gelu(torch.addmm(shift, left, right)),
        }
        for run in contenders.values():
            run()
    except Exception as error:  # Our own times are still worth having.
        print(f"torch is left out: {error}")
        return {}
    return contenders
