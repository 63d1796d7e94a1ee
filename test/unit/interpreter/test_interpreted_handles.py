"""Library handles in the interpreter, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

import passloom
from passloom.check.interpreter import Program, UndefinedBehaviourError
from support.formats import random_array
from support.interpreting import densely, program
from support.products import (
    INTO_DENSE,
    INTO_SPARSE,
    LAYOUTS,
    into_empty,
    problem,
    with_empty_rows,
)

CASES = Path(__file__).parents[2] / "lit/handles/cases"


def offloaded(source):
    module = passloom.Pipeline("loom-sparse-to-handles").run(source)
    assert "loom.create_env" in str(module)
    return Program(module)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("subscripts", "element"), INTO_DENSE)
def test_products_with_a_dense_result(layout, subscripts, element):
    source, _, (A, B, C) = problem(subscripts, [layout, None, None], element)
    (result,) = offloaded(source).run("kernel", [A, B, C]).results
    np.testing.assert_array_equal(result, C + np.einsum(subscripts, A, B), strict=True)


@pytest.mark.parametrize(("subscripts", "formats"), INTO_SPARSE)
def test_products_with_a_sparse_result(subscripts, formats):
    source, types, (*inputs, unused) = problem(subscripts, formats, "complex<f32>")
    kernel = offloaded(into_empty(source, types))
    for given in with_empty_rows(inputs[0]):
        (result,) = kernel.run("kernel", [given, *inputs[1:], unused]).results
        np.testing.assert_array_equal(result.toarray(), np.einsum(subscripts, given, *inputs[1:]))


@pytest.mark.parametrize("refinement", ["", ",loom-refine-handles"])
def test_upstreams_library_calls(refinement):
    passes = (
        "linalg-generalize-named-ops,sparse-gpu-codegen{num-threads=0 enable-runtime-library=0}"
    )
    kernels = program(CASES / "sparse_codegen_kernels.mlir", passes + refinement)
    random = np.random.default_rng(0)
    S, T = (random_array(random, (8, 8), "f64", "csr") for _ in range(2))
    A, B = (random_array(random, (8, 8)) for _ in range(2))
    for entry, arguments, expected in (
        ("spmv", (S, A[0], B[0]), B[0] + S @ A[0]),
        ("spmm", (S, A, B), B + S @ A),
        ("spgemm", (S, T), S @ T),
        ("sddmm", (S, A, B), S + (S != 0) * (A @ B)),
    ):
        np.testing.assert_array_equal(densely(kernels.run(entry, arguments).results[0]), expected)


def product(before="", x="%device", size="%c2", workspace="%bytes"):
    """Doubles a vector in place, as the product with an empty matrix and a beta of 2."""
    index, matrix, vector = "memref<?xi32>", '!loom.spmat<f32, "coo">', "!loom.dnvec<f32>"
    operands = f"!loom.env, f32, {matrix}, {vector}, f32, {vector}"
    return program(f"""func.func @main(%host: memref<?xf32>) {{
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %two = arith.constant 2.0 : f32
      %none = gpu.alloc(%c0) : {index}
      %device = gpu.alloc(%c3) : memref<?xf32>
      gpu.memcpy %device, %host : memref<?xf32>, memref<?xf32>
      %env = "loom.create_env"() : () -> !loom.env
      %a = "loom.create_coo"(%c2, %c2, %c0, %none, %none, %device)
          : (index, index, index, {index}, {index}, memref<?xf32>) -> {matrix}
      %x = "loom.create_dnvec"({x}, {size}) : (memref<?xf32>, index) -> {vector}
      %bytes = "loom.spmv_buffer_size"(%env, %two, %a, %x, %two, %x) {{transpose_a = "none"}}
          : ({operands}) -> index
      %workspace = gpu.alloc({workspace}) : memref<?xi8>
      {before}
      "loom.spmv"(%env, %two, %a, %x, %two, %x, %workspace) {{transpose_a = "none"}}
          : ({operands}, memref<?xi8>) -> ()
      gpu.memcpy %host, %device : memref<?xf32>, memref<?xf32>
      return
    }}""")


def test_beta_scales_the_result():
    assert product().run("main", [np.float32([1, 2, 3])]).buffers[0].tolist() == [2, 4, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"before": '"loom.destroy_env"(%env) : (!loom.env) -> ()'}, "after it was destroyed"),
        ({"before": "gpu.dealloc %device : memref<?xf32>"}, "used after 'gpu.dealloc'"),
        ({"x": "%host"}, "not device memory"),
        ({"size": "%c3"}, "cannot multiply"),
        ({"workspace": "%c0"}, "has 0 elements"),
    ],
)
def test_misuse(change, message):
    with pytest.raises(UndefinedBehaviourError, match=message):
        product(**change).run("main", [np.float32([1, 2, 3])])
