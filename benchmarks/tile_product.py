"""The product that `scripts/gpu-check` times, with and without its epilogue.

Each block of 8 warps makes 128x128 of the result, and each warp 64x32. The next slices of the
operands are fetched into registers while the tensor cores work on those in workgroup memory.
"""

import math
from itertools import product

import numpy as np

from passloom.storage.arrays import Array

SIDE, THREADS = 128, 256
_ROWS, _COLUMNS = range(4), range(2)  # A warp's tiles.
_TILES = list(product(_ROWS, _COLUMNS))
_COPIES = range(2)  # A thread's vectors of each slice.


def source(size: int, *, epilogue: bool) -> str:
    """`@product(a, b, bias, out)` on square matrices whose `size` is a multiple of `SIDE`."""
    sums = ", ".join(f"%sum{i}{j} = %zero" for i, j in _TILES)
    fetched = ", ".join(f"%{x}{n} = %first_{x}{n}" for x, n in product("ab", _COPIES))
    carried = ", ".join(["!C"] * len(_TILES) + ["vector<8xf16>"] * 4)
    following = [f"%sum{i}{j}_2" for i, j in _TILES]
    following += [f"%next_{x}{n}" for x, n in product("ab", _COPIES)]
    return f"""
!A = !gpu.mma_matrix<16x16xf16, "AOp">
!B = !gpu.mma_matrix<16x16xf16, "BOp">
!C = !gpu.mma_matrix<16x16xf32, "COp">
!in = memref<{size}x{size // 8}xvector<8xf16>>
!out = memref<{size}x{size}xf32>
// One vector of padding spreads the rows over the banks.
!a_slice = memref<128x5xvector<8xf16>, #gpu.address_space<workgroup>>
!b_slice = memref<32x17xvector<8xf16>, #gpu.address_space<workgroup>>
gpu.module @timed {{
  gpu.func @product(%a: !in, %b: !in, %bias: memref<{size}xf32>, %out: !out)
      workgroup(%a_slice: !a_slice, %b_slice: !b_slice)
      kernel attributes {{known_block_size = array<i32: {THREADS}, 1, 1>}} {{
    %start = arith.constant 0 : index
    %depth = arith.constant 32 : index
    %size = arith.constant {size} : index
    %thread = gpu.thread_id x
    %x = gpu.block_id x
    %y = gpu.block_id y
    %none = arith.constant 0.0 : f32
    %zero = gpu.subgroup_mma_constant_matrix %none : !C
    {_fetch("first", "%start", size)}
    %sums:12 = scf.for %k = %start to %size step %depth iter_args({sums}, {fetched})
        -> ({carried}) {{
      {_stage()}
      gpu.barrier
      %next = arith.addi %k, %depth : index
      {_fetch("next", "%next", size)}
      {_multiply(0)}
      {_multiply(1)}
      gpu.barrier
      scf.yield {", ".join(following)} : {carried}
    }}
    {"".join(_finish(i, j, size, epilogue) for i, j in _TILES)}
    gpu.return
  }}
}}"""


def arguments(size: int) -> list[Array]:
    """The sums have a variance of 1, where GELU is far from linear."""
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((2, size, size // 8, 8)) / size**0.25).astype(np.float16)
    bias = random.standard_normal(size).astype(np.float32)
    return [a, b, bias, np.full((size, size), np.nan, np.float32)]


def expected(a: Array, b: Array, bias: Array, rows: Array, *, epilogue: bool) -> Array:
    """Those rows of the result."""
    left, right = (each.reshape(len(each), -1).astype(np.float32) for each in (a, b))
    result: Array = left[rows] @ right
    return gelu(result + bias) if epilogue else result


def gelu(x: Array) -> Array:
    result: Array = 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
    return result


def _index(name: str, expression: str, k: str = "%start") -> str:
    return (
        f"\n%{name} = affine.apply affine_map<(t, x, y, k) -> ({expression})>(%thread, %x, %y, {k})"
    )


def _fetch(name: str, k: str, size: int) -> str:
    """After the last slice comes the first again, which saves a branch."""
    text = ""
    for n in _COPIES:
        for x, row, column in (
            ("a", f"y * 128 + t floordiv 4 + {64 * n}", f"(k mod {size}) floordiv 8 + t mod 4"),
            ("b", f"k mod {size} + t floordiv 16 + {16 * n}", "x * 16 + t mod 16"),
        ):
            at = f"{name}_{x}{n}"
            text += _index(f"{at}_row", row, k) + _index(f"{at}_column", column, k)
            text += f"\n%{at} = memref.load %{x}[%{at}_row, %{at}_column] : !in"
    return text


def _stage() -> str:
    text = ""
    for (x, width), n in product((("a", 4), ("b", 16)), _COPIES):
        at = f"staged_{x}{n}"
        text += _index(f"{at}_row", f"t floordiv {width} + {THREADS // width * n}")
        text += _index(f"{at}_column", f"t mod {width}")
        text += f"\nmemref.store %{x}{n}, %{x}_slice[%{at}_row, %{at}_column] : !{x}_slice"
    return text


def _multiply(step: int) -> str:
    def load(x: str, number: int, row: str, column: str, lead: int) -> str:
        at = f"tile_{x}{number}_{step}"
        return f"""{_index(f"{at}_row", row)} {_index(f"{at}_column", column)}
          %{at} = gpu.subgroup_mma_load_matrix %{x}_slice[%{at}_row, %{at}_column]
              {{leadDimension = {lead} : index}} : !{x}_slice -> !{x.upper()}"""

    lines = [load("a", i, f"(t floordiv 128) * 64 + {16 * i}", f"{2 * step}", 5) for i in _ROWS]
    lines += [
        load("b", j, f"{16 * step}", f"((t floordiv 32) mod 4) * 4 + {2 * j}", 17) for j in _COLUMNS
    ]
    lines += [
        f"%sum{i}{j}_{step + 1} = gpu.subgroup_mma_compute %tile_a{i}_{step}, %tile_b{j}_{step}, "
        f"%sum{i}{j}{f'_{step}' if step else ''} : !A, !B -> !C"
        for i, j in _TILES
    ]
    return "\n".join(lines)


def _finish(i: int, j: int, size: int, epilogue: bool) -> str:
    n = _TILES.index((i, j))
    text = _index(f"row{n}", f"y * 128 + (t floordiv 128) * 64 + {16 * i}")
    text += _index(f"column{n}", f"x * 128 + ((t floordiv 32) mod 4) * 32 + {16 * j}")
    if epilogue:
        for name, number in ("half", 0.5), ("one", 1.0), ("scale", math.sqrt(0.5)):
            text += f"""
              %{name}{n}_scalar = arith.constant {number} : f32
              %{name}{n} = gpu.subgroup_mma_constant_matrix %{name}{n}_scalar : !C"""
        text += f"""
          %bias{n} = gpu.subgroup_mma_load_matrix %bias[%column{n}] {{leadDimension = 0 : index}}
              : memref<{size}xf32> -> !C
          %biased{n} = arith.addf %sums#{n}, %bias{n} : !C
          %scaled{n} = arith.mulf %biased{n}, %scale{n} : !C
          %erf{n} = math.erf %scaled{n} : !C
          %gate{n} = arith.addf %erf{n}, %one{n} : !C
          %halved{n} = arith.mulf %biased{n}, %half{n} : !C
          %gelu{n} = arith.mulf %halved{n}, %gate{n} : !C"""
    return f"""{text}
      gpu.subgroup_mma_store_matrix {f"%gelu{n}" if epilogue else f"%sums#{n}"},
          %out[%row{n}, %column{n}] {{leadDimension = {size} : index}} : !C, !out"""
