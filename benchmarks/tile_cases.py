"""Small kernels, one for each way in which tiles are lowered for CUDA, with NumPy's answers.

`scripts/gpu-check` runs them on a GPU, and the tests on a simulator.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from benchmarks import tile_product
from passloom.storage.arrays import Array

_DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "si8": "i1", "ui8": "u1", "i32": "i4"}
_STORED = {"float16": "f16", "float32": "f32", "float64": "f64", "int8": "i8", "int32": "i32"}
_SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
PRODUCTS = [
    *(("f16", sums, shape) for sums in ("f16", "f32") for shape in _SHAPES),
    *((element, "i32", shape) for element in ("si8", "ui8") for shape in _SHAPES),
    ("f32", "f32", (16, 16, 8)),
    ("f64", "f64", (8, 8, 4)),
]


@dataclass(frozen=True)
class Case:
    source: str
    inputs: list[Any]
    expected: Array
    """What the last argument, which follows the inputs, should become."""
    tolerance: float = 0
    block: tuple[int, ...] = (32,)

    def check(self, kernel: Callable[..., object]) -> None:
        result = np.full_like(self.expected, 77)
        kernel(*self.inputs, result, block=self.block)
        np.testing.assert_allclose(result, self.expected, rtol=0, atol=self.tolerance)


class Text:
    """Writes the kernel of a case. Its arguments are `%in0`, `%in1`, ... and `%out`."""

    def __init__(self, inputs: list[Array], expected: Array) -> None:
        inputs = [x.view(np.int8) if x.dtype == np.uint8 else x for x in inputs]  # As buffers are.
        self._inputs, self._expected = inputs, expected
        arrays = {f"%in{n}": each for n, each in enumerate(inputs)} | {"%out": expected}
        self.buffers = {
            name: f"memref<{'x'.join(map(str, each.shape))}x{_STORED[each.dtype.name]}>"
            for name, each in arrays.items()
        }
        self._lines = ["%z = arith.constant 0 : index"]
        self._types: dict[str, str] = {}

    def line(self, text: str) -> None:
        self._lines.append(text)

    def value(self, text: str, of: str) -> str:
        name = f"%v{len(self._types)}"
        self._types[name] = of
        self.line(f"{name} = {text}")
        return name

    def load(self, buffer: str, of: str, lead: int, flip: bool = False, at: str = "%z, %z") -> str:
        access = f"{buffer}[{at}] {_access(lead, flip)} : {self.buffers[buffer]}"
        return self.value(f"gpu.subgroup_mma_load_matrix {access} -> {of}", of)

    def store(self, held: str, lead: int, flip: bool = False, at: str = "%z, %z") -> None:
        types = f"{self._types[held]}, {self.buffers['%out']}"
        self.line(
            f"gpu.subgroup_mma_store_matrix {held}, %out[{at}] {_access(lead, flip)} : {types}"
        )

    def apply(self, op: str, *operands: str, to: str | None = None) -> str:
        of = self._types[operands[0]]
        return self.value(f"{op} {', '.join(operands)} : {of}{f' to {to}' if to else ''}", to or of)

    def multiply(self, a: str, b: str, c: str) -> str:
        left, right, sums = (self._types[each] for each in (a, b, c))
        return self.value(
            f"gpu.subgroup_mma_compute {a}, {b}, {c} : {left}, {right} -> {sums}", sums
        )

    def case(self, tolerance: float = 0, block: tuple[int, ...] = (32,)) -> Case:
        parameters = ", ".join(f"{name}: {of}" for name, of in self.buffers.items())
        body = "\n".join([*self._lines, "gpu.return"])
        source = f"gpu.module @tiles {{ gpu.func @check({parameters}) kernel {{\n{body}\n}} }}"
        return Case(source, self._inputs, self._expected, tolerance, block)


def tile(element: str, role: str, rows: int = 16, columns: int = 16) -> str:
    return f'!gpu.mma_matrix<{rows}x{columns}x{element}, "{role}Op">'


def numbers(element: str, *shape: int, seed: int = 0) -> Array:
    """Integers so small that sums of products are exact, but which use a byte's highest bit."""
    low, high = {"si8": (-128, 128), "ui8": (0, 256)}.get(element, (-4, 5))
    return np.random.default_rng(seed).integers(low, high, shape).astype(_DTYPES[element])


def cases() -> dict[str, Case]:
    return dict([*_products(), *_accesses(), *_conversions(), *_others(), *_limits()])


def _access(lead: int, flip: bool) -> str:
    return f"{{leadDimension = {lead} : index{', transpose' * flip}}}"


def _operands(
    element: str, sums: str, shape: tuple[int, int, int]
) -> tuple[list[Array], list[str]]:
    m, n, k = shape
    parts = [(element, "A", m, k), (element, "B", k, n), (sums, "C", m, n)]
    arrays = [numbers(of, *sides, seed=seed) for seed, (of, _, *sides) in enumerate(parts)]
    return arrays, [tile(*part) for part in parts]


def _products() -> Iterator[tuple[str, Case]]:
    """With a map on each of the three fragments."""
    for (element, sums, shape), flip in product(PRODUCTS, (False, True)):
        (a, b, c), types = _operands(element, sums, shape)
        expected = ((a * a).astype(c.dtype) @ (b + b).astype(c.dtype) + c) * c
        stored = [np.ascontiguousarray(x.T if flip else x) for x in (a, b, c, expected)]
        text, kind = Text(stored[:3], stored[3]), "i" if sums == "i32" else "f"
        left, right, start = (
            text.load(f"%in{n}", types[n], stored[n].shape[1], flip) for n in range(3)
        )
        left = text.apply(f"arith.mul{kind}", left, left)
        right = text.apply(f"arith.add{kind}", right, right)
        total = text.apply(f"arith.mul{kind}", text.multiply(left, right, start), start)
        text.store(total, stored[3].shape[1], flip)
        name = f"product-{element}-{sums}-{'x'.join(map(str, shape))}" + "-transposed" * flip
        yield name, text.case()


def _accesses() -> Iterator[tuple[str, Case]]:
    """Those that `wmma.load` and `wmma.store` leave undefined."""
    for element, sums, shape in PRODUCTS[:: len(_SHAPES)]:
        (a, b, c), types = _operands(element, sums, shape)
        repeated = np.broadcast_to(a[0], a.shape), np.broadcast_to(b[0, : len(b), None], b.shape)
        expected = repeated[0].astype(c.dtype) @ repeated[1].astype(c.dtype) + c[0]
        text = Text([a, b, c], expected)
        loaded = (text.load(f"%in{n}", types[n], 0, flip=n == 1) for n in range(3))
        text.store(text.multiply(*loaded), shape[1])
        yield f"repeated-lines-{element}-{sums}", text.case()

    x, expected = numbers("f32", 16, 24), np.full((16, 24), 77, np.float32)
    expected[:, 4:20] = x[:, 4:20]
    text = Text([x], expected)
    text.line("%four = arith.constant 4 : index")
    text.store(text.load("%in0", tile("f32", "C"), 24, at="%z, %four"), 24, at="%z, %four")
    yield "half-aligned", text.case()

    for element, sums, shape in PRODUCTS[:: len(_SHAPES)]:
        # CUDA C++ allows any stride of 16 bytes, though PTX's manual asks for a whole fragment.
        arrays, types = _operands(element, sums, shape)
        a, b, c = (np.pad(x, [(0, 0), (0, 48 // x.itemsize)]) for x in arrays)
        expected = np.full_like(c, 77)
        expected[:, : shape[1]] = arrays[0].astype(c.dtype) @ arrays[1].astype(c.dtype) + arrays[2]
        text = Text([a, b, c], expected)
        loaded = (text.load(f"%in{n}", types[n], x.shape[1]) for n, x in enumerate((a, b, c)))
        text.store(text.multiply(*loaded), c.shape[1])
        yield f"padded-lines-{element}-{sums}", text.case()

    (a, b, c), types = _operands("f16", "f32", _SHAPES[0])
    text = Text([a, b, c], (a + a.T) @ b + a @ b.T + c)
    left, flipped = (text.load("%in0", types[0], 16, flip) for flip in (False, True))
    rights = [text.load("%in1", types[1], 16, flip) for flip in (False, True)]
    total = text.load("%in2", types[2], 16)
    total = text.multiply(text.apply("arith.addf", left, flipped), rights[0], total)
    text.store(text.multiply(left, rights[1], total), 16)
    yield "both-orders", text.case()

    text = Text([a, b, c], a @ b + c)
    text.buffers |= {"%in0": "memref<16x2xvector<4xi32>>", "%in1": "memref<16x2xvector<8xf16>>"}
    loaded = (text.load(f"%in{n}", types[n], lead) for n, lead in enumerate([2, 2, 16]))
    text.store(text.multiply(*loaded), 16)
    inputs = [a.view(np.int32).reshape(16, 2, 4), b.reshape(16, 2, 8), c]
    yield "vector-buffers", Case(text.case().source, inputs, a @ b + c)


def _conversions() -> Iterator[tuple[str, Case]]:
    """Each of four warps converts a tile of its own."""
    for op, source, target in (
        ("truncf", "f32", "f16"),
        ("extf", "f16", "f32"),
        ("sitofp", "i32", "f32"),
        ("fptosi", "f16", "i32"),
    ):
        x = numbers(source, 4, 256)
        text = Text([x], x.astype(_DTYPES[target]))
        text.line("%warp = gpu.subgroup_id : index")
        loaded = text.load("%in0", tile(source, "C"), 16, at="%warp, %z")
        text.store(text.apply(f"arith.{op}", loaded, to=tile(target, "C")), 16, at="%warp, %z")
        yield f"convert-{source}-{target}", text.case(block=(16, 4, 2))

    a, b, c = numbers("si8", 16, 16), numbers("f16", 16, 16), numbers("f32", 16, 16)
    text = Text([a, b, c], a.astype(np.float32) @ b + c)
    left = text.apply("arith.sitofp", text.load("%in0", tile("si8", "A"), 16), to=tile("f16", "A"))
    right, start = text.load("%in1", tile("f16", "B"), 16), text.load("%in2", tile("f32", "C"), 16)
    text.store(text.multiply(left, right, start), 16)
    yield "convert-multiplicand", text.case()

    (a, b, c), types = _operands("f16", "f32", _SHAPES[0])
    (p, q, _), more = _operands("f32", "f32", (16, 16, 8))
    text = Text([a, b, c, p, q], a @ b + p @ q + c)
    total = text.multiply(*(text.load(f"%in{n}", types[n], 16) for n in range(3)))
    total = text.multiply(text.load("%in3", more[0], 8), text.load("%in4", more[1], 16), total)
    text.store(total, 16)
    yield "f16-then-tf32", text.case()


def _others() -> Iterator[tuple[str, Case]]:
    for role, element in ("C", "f32"), ("A", "f16"):
        (a, b, c), types = _operands("f16", "f32", _SHAPES[0])
        text = Text([a, b, c], a @ b + c * c if role == "C" else (a * a) @ b + c)
        tiles = dict(
            zip("ABC", (text.load(f"%in{n}", types[n], 16) for n in range(3)), strict=True)
        )
        of, old = tile(element, role), tiles[role]
        text.line("%one = arith.constant 1 : index\n%share = arith.constant 8 : index")
        tiles[role] = text.value(
            f"""scf.for %i = %z to %share step %one iter_args(%new = {old}) -> {of} {{
              %x = gpu.subgroup_mma_extract_thread_local {old}[%i] : {of} -> {element}
              %y = arith.mulf %x, %x : {element}
              %next = gpu.subgroup_mma_insert_thread_local %y, %new[%i] : {element}, {of} -> {of}
              scf.yield %next : {of}
            }}""",
            of,
        )
        text.store(text.multiply(*tiles.values()), 16)
        yield f"thread-local-{role}", text.case()

    a, b, bias, _ = tile_product.arguments(tile_product.SIDE)
    expected = tile_product.expected(a, b, bias, np.arange(len(a)), epilogue=True)
    source = tile_product.source(len(a), epilogue=True)
    block = (tile_product.THREADS,)
    yield "bias-gelu", Case(source, [a, b, bias], expected.astype(np.float32), 1e-3, block)


def _limits() -> Iterator[tuple[str, Case]]:
    """All the workgroup memory that CUDA allows, under names that PTX reserves."""
    small, large = "memref<1xf32, 3>", "memref<12280xf32, 3>"
    source = f"""gpu.module @limits {{
      memref.global "private" @WARP_SZ : {small}
      memref.global "private" @inlined_at : {large}
      gpu.func @function_name(%x: memref<32xf32>, %out: memref<32xf32>) kernel {{
        %z = arith.constant 0 : index
        %t = gpu.thread_id x
        %near_end = affine.apply affine_map<(t) -> (12248 + t)>(%t)
        %opposite = affine.apply affine_map<(t) -> (12279 - t)>(%t)
        %small = memref.get_global @WARP_SZ : {small}
        %large = memref.get_global @inlined_at : {large}
        %mine = memref.load %x[%t] : memref<32xf32>
        %first = memref.load %x[%z] : memref<32xf32>
        memref.store %first, %small[%z] : {small}
        memref.store %mine, %large[%near_end] : {large}
        gpu.barrier
        %theirs = memref.load %large[%opposite] : {large}
        %shift = memref.load %small[%z] : {small}
        %sum = arith.addf %theirs, %shift : f32
        memref.store %sum, %out[%t] : memref<32xf32>
        gpu.return
      }} }}"""
    x = numbers("f32", 32)
    yield "limits", Case(source, [x], x[::-1] + x[0])
