"""Convolution, pooling and argmax on sparse operands, on one thread, beside SciPy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.signal
import scipy.sparse

import passloom
from benchmarks.measure import EXAMPLES, Contender, print_table, race

_LEVELS = {
    "vector": "(i) -> (i : compressed)",
    "csr": "(i, j) -> (i : dense, j : compressed)",
    "coo": "(i, j) -> (i : compressed(nonunique), j : singleton(soa))",
    "csf": "(n, h, w, c) -> (n : compressed, h : compressed, w : compressed, c : compressed)",
}
_STRIDES = "{strides = dense<2> : tensor<2xi64>}"


def run(rounds: int, scale: float) -> None:
    rows = []
    for title, ours, scipys in _contests(scale):
        seconds = race({"ours": ours, "SciPy": scipys}, max(rounds // 5, 1))
        rows.append([title, *(f"{1e3 * each:.1f}" for each in seconds.values())])
    print_table("Milliseconds on one thread", ["", "passloom", "SciPy"], rows)


def _contests(scale: float) -> Iterator[tuple[str, Contender, Contender]]:
    """SciPy gets dense arrays, but for the argmax."""
    random, length = np.random.default_rng(0), int(10**6 * scale)
    side = 2 * int(1000 * scale**0.5)

    def sparse(density: float, *shape: int) -> Any:
        return scipy.sparse.random_array(shape, density=density, rng=random)

    signal, taps = sparse(0.0005, 2 * length), sparse(0.001, length)
    fourier = partial(scipy.signal.correlate, signal.toarray(), taps.toarray(), "valid")
    for result in (None, "vector"):
        title = f"Two sparse signals, {result or 'dense'} result"
        ours = _named("conv_1d", ("vector", "vector", result), signal, taps, (length + 1,))
        yield title, ours, fourier
    for density, width, formats in [
        (0.01, 3, ("csr", None, None)),
        (0.01, 3, ("csr", None, "csr")),
        (0.01, 3, ("coo", None, "coo")),
        (0.1, 7, ("csr", None, None)),
    ]:
        image, weights = sparse(density, side, side), random.random((width, width))
        yield (
            f"{width}x{width} on {density:.0%} {formats[0]}, {formats[2] or 'dense'} result",
            _named("conv_2d", formats, image, weights, (side - width + 1,) * 2),
            partial(scipy.ndimage.correlate, image.toarray(), weights),
        )
    images, half = sparse(0.01, 1, side // 4, side // 4, 16), side // 8
    pooling, shape = f"pooling_nhwc_max {_STRIDES}", (1, half, half, 16)
    windows = images.toarray()[:, : 2 * half, : 2 * half].reshape(half, 2, half, 2, 16)
    yield (
        "2x2 max pooling of 1% csf",
        _named(pooling, ("csf", None, None), images, np.ones((2, 2)), shape),
        partial(windows.max, axis=(1, 3)),
    )
    matrix = sparse(min(100 / length, 1), length // 10, length // 10).tocsr()
    argmax = passloom.compile(EXAMPLES / "argmax.mlir", threads=1, fallback=False)
    yield "Argmax of rows", partial(argmax, passloom.tensor(matrix)), partial(matrix.argmax, axis=1)


def _named(
    op: str, formats: tuple[str | None, ...], x: Any, w: Any, shape: tuple[int, ...]
) -> Contender:
    y = scipy.sparse.coo_array(shape) if formats[2] else np.zeros(shape)
    a, b, c = (_type(each.ndim, name) for each, name in zip((x, w, y), formats, strict=True))
    source = f"""func.func @f(%x: {a}, %w: {b}, %y: {c}) -> {c} {{
      %z = linalg.{op} ins(%x, %w : {a}, {b}) outs(%y : {c}) -> {c}
      return %z : {c}
    }}"""
    operands = (
        passloom.tensor(each, format="csf" if name == "vector" else name) if name else each
        for each, name in zip((x, w, y), formats, strict=True)
    )
    return partial(passloom.compile(source, threads=1, fallback=False), *operands)


def _type(rank: int, name: str | None) -> str:
    widths = "posWidth = 32, crdWidth = 32"
    encoding = f", #sparse_tensor.encoding<{{map = {_LEVELS[name]}, {widths}}}>" if name else ""
    return f"tensor<{'?x' * rank}f64{encoding}>"
