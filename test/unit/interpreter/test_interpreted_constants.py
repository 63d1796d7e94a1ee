"""Constants in each spelling that MLIR prints, and the runner's print functions."""

import re
import subprocess

import numpy as np
import pytest

import passloom
from passloom.pipeline import toolchain
from support.formats import ELEMENTS, random_array
from support.interpreting import program


def spelled(array):
    if array.ndim:
        return f"[{', '.join(map(spelled, array))}]"
    return f"({array.real}, {array.imag})" if array.dtype.kind == "c" else str(array).lower()


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("size", [0, 3, 120])  # A long list is printed as bytes.
def test_dense_splat_and_sparse_constants(element, size):
    array = random_array(np.random.default_rng(0), [size, 2], element)
    one, of = np.ones((), array.dtype), f"tensor<{size}x2x{element}>"
    at = np.argwhere(array)
    constants = {
        f"dense<{spelled(array) if size else ''}>": array,
        f"dense<{spelled(one)}>": np.ones_like(array),
        f"sparse<{f'{at.tolist()}, {spelled(array[array != 0])}' if size else ''}>": array,
    }
    for text, expected in constants.items():
        source = (
            f"func.func @main() -> {of} {{ %c = arith.constant {text} : {of} return %c : {of} }}"
        )
        np.testing.assert_array_equal(program(source).run().results[0], expected, strict=True)


@pytest.mark.parametrize(
    ("text", "of", "expected"),
    [
        ("-170141183460469231731687303715884105728", "i128", -(2**127)),
        ("dense<[-8, 7]>", "tensor<2xi4>", [-8, 7]),
        ("dense<[0.1, 0x7F80]>", "tensor<2xbf16>", [0.10009765625, np.inf]),
        ("sparse<1, 2.5>", "tensor<2x2xf32>", [[0, 0], [0, 2.5]]),
        ("sparse<[[0], [2]], 7>", "tensor<3xi8>", [7, 0, 7]),
    ],
)
def test_unusual_constants(text, of, expected):
    source = f"func.func @main() -> {of} {{ %c = arith.constant {text} : {of} return %c : {of} }}"
    np.testing.assert_array_equal(program(source).run().results[0], expected)


def test_the_runners_functions():
    calls = []
    for n, (name, element, shape) in enumerate(
        [
            ("F32", "f32", [2, 3, 2]),
            ("I32", "i32", [3, 1]),
            ("F64", "f64", []),
            ("C32", "complex<f32>", [3]),
        ]
    ):
        of = f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"
        array = random_array(np.random.default_rng(n), shape, element)
        calls.append(f"""%t{n} = arith.constant dense<{spelled(array)}> : {of}
          %b{n} = bufferization.to_buffer %t{n} read_only : {of} to {of.replace("tensor", "memref")}
          %u{n} = memref.cast %b{n} : {of.replace("tensor", "memref")} to memref<*x{element}>
          func.call @printMemref{name}(%u{n}) : (memref<*x{element}>) -> ()""")
    source = """
    func.func private @printMemrefF32(memref<*xf32>)
    func.func private @printMemrefI32(memref<*xi32>)
    func.func private @printMemrefF64(memref<*xf64>)
    func.func private @printMemrefC32(memref<*xcomplex<f32>>)
    func.func private @printU64(i64)
    func.func private @printF32(f32)
    func.func private @printComma()
    func.func @main() {
      CALLS
      %n = arith.constant -2 : i64
      %x = arith.constant 0.3333333 : f32
      func.call @printU64(%n) : (i64) -> ()
      func.call @printComma() : () -> ()
      func.call @printF32(%x) : (f32) -> ()
      return
    }""".replace("CALLS", "\n".join(calls))
    libraries = ",".join(map(str, toolchain.runner_libraries()))
    native = subprocess.run(
        [
            toolchain.program("mlir-runner"),
            "--entry-point-result=void",
            f"--shared-libs={libraries}",
        ],
        input=str(passloom.Pipeline("loom-lower").run(source)),
        capture_output=True,
        text=True,
        check=True,
    )
    assert program(source).run().printed == re.sub(r"0x\w+", "0x0", native.stdout)
