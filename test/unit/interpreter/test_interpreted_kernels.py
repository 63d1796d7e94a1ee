"""Kernels and tiles in the interpreter, against NumPy."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import erf

from passloom.check.interpreter import UndefinedBehaviourError
from support import thread_cases, tiles
from support.interpreting import program

ROOT = Path(__file__).parents[3]
CASES = tiles.portable_cases(8, 8, 8) | {
    "transfers-f64": tiles.transfers("f64", 8, 8),
    "transfers-si8": tiles.transfers("si8", 8, 8),
    "products-f64": tiles.products("f64", "f64", "f64", 8, 8, 4),
    "products-si8-ui8": tiles.products("si8", "ui8", "i32", 8, 32, 16),
}


def check(case, passes, entry="kernel", launch_sizes=()):
    def kernel(*arguments):
        arguments = [*launch_sizes, *arguments]
        outcome = program(case.source, passes).run(entry, arguments)
        arguments[-1][...] = outcome.buffers[len(arguments) - 1]

    case.check(kernel)


@pytest.mark.parametrize("name", CASES)
def test_every_tile_op_before_and_after_fusion(name):
    check(CASES[name], "")
    check(CASES[name], "loom-fuse-tile-ops")


@pytest.mark.parametrize("name", ["transfers-f16", "float_tests-f32", "products-si8-i32"])
def test_tiles_as_vectors(name):
    check(CASES[name], "loom-tiles-to-vector", "tiles.kernel", [1, 1, 1, 32, 1, 1])


@pytest.mark.parametrize("widens", [False, True])
def test_the_tiled_product(widens):
    random = np.random.default_rng(0)
    A, B = (random.uniform(-1, 1, shape).astype(np.float16) for shape in ((64, 128), (128, 96)))
    bias = random.uniform(-1, 1, 96).astype(np.float32)
    kernel = program(ROOT / "examples/tiled_matmul.mlir", "loom-widen-tile-buffers" * widens)
    operands = [each.reshape(len(each), -1, 8) if widens else each for each in (A, B)]
    arguments = [*operands, bias, np.zeros((64, 96), np.float32)]
    found = kernel.run("matmul_bias_gelu", arguments, block=128).buffers[3]
    v = A[:32].astype(float) @ B[:, :32].astype(float) + bias[:32]
    np.testing.assert_allclose(found[:32, :32], v / 2 * (1 + erf(v / np.sqrt(2))), atol=1e-4)
    assert not found[32:].any() and not found[:, 32:].any()  # Only one block ran.


def test_printf_and_the_order_of_threads():
    kernel = program(ROOT / "test/lit/tiles/cpu/printf.mlir")
    assert kernel.run("device::kernel", [1.5, -3], block=2).printed == (
        "thread 0 has 1.50 and -3\nthread 1 has 1.50 and -3\n100% done\n100% done\n"
    )


def kernel_of(body):
    return program(f"""!tile = !gpu.mma_matrix<8x8xf32, "COp">
    gpu.module @device {{
      gpu.func @kernel(%x: memref<?xi32>, %m: memref<8x16xf32>)
          workgroup(%shared: memref<64xi32, 3>) kernel {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %one = arith.constant 1 : i32
        %width = arith.constant 32 : i32
        %t = gpu.thread_id x
        %g = gpu.global_id x
        %mine = memref.load %x[%g] : memref<?xi32>
        {body}
        gpu.return
      }}
    }}""")


X, M = np.arange(128, dtype=np.int32) ** 2, np.zeros((8, 16), np.float32)
EXCHANGES = {
    "%r, %valid = gpu.shuffle xor %mine, %one, %width : i32": X.reshape(-1, 2)[:, ::-1].ravel(),
    """%next, %valid = gpu.shuffle down %mine, %one, %width : i32
    %r = arith.select %valid, %next, %mine : i32""": np.where(
        np.arange(128) % 32 == 31, X, np.roll(X, -1)
    ),
    "%r = gpu.subgroup_reduce add %mine : (i32) -> i32": X.reshape(4, 32).sum(1).repeat(32),
    "%r = gpu.subgroup_reduce maxsi %mine cluster(size = 4, stride = 2) : (i32) -> i32": np.tile(
        X.reshape(16, 4, 2).max(1), 4
    ).ravel(),
    "%r = gpu.all_reduce add %mine {} : (i32) -> i32": X.reshape(2, 64).sum(1).repeat(64),
    """memref.store %mine, %shared[%t] : memref<64xi32, 3>
    gpu.barrier
    %r = memref.load %shared[%c1] : memref<64xi32, 3>""": X[[1, 65]].repeat(64),
}


@pytest.mark.parametrize("body", EXCHANGES, ids=range(len(EXCHANGES)))
def test_threads_exchange_values(body):
    kernel = kernel_of(f"{body} \n memref.store %r, %x[%g] : memref<?xi32>")
    found = kernel.run("kernel", [X, M], grid=2, block=64).buffers[0]
    np.testing.assert_array_equal(found, EXCHANGES[body])


def test_a_shuffle_is_valid_where_it_is_on_every_target():
    case = thread_cases.Shuffles("f4")
    shuffles = program(case.source)

    def kernel(*arguments, block):
        arguments[-1][:] = shuffles.run("main", arguments, block=block).buffers[3]

    kernel.subgroup_size = 32
    case.check(kernel)


def load_at(row, column):
    return (
        f"%tile = gpu.subgroup_mma_load_matrix %m[{row}, {column}] {{leadDimension = 16 : index}}"
        " : memref<8x16xf32> -> !tile"
    )


FAULTS = {
    "only 1 of 32 threads reach it": "%is = arith.cmpi eq, %t, %c0 : index \n"
    "scf.if %is { gpu.barrier }",
    "an invalid shuffle of lane -1 to lane 0": "%r, %valid = gpu.shuffle up %mine, %one, %width"
    " : i32 \n memref.store %r, %x[%g] : memref<?xi32>",
    "different operands": load_at("%t", "%c0"),
    "misaligned": load_at("%c0", "%c1"),
    "goes outside its buffer": load_at("%c1", "%c0"),
    "uninitialised contents": "%r = memref.load %shared[%t] : memref<64xi32, 3> \n"
    "memref.store %r, %x[%g] : memref<?xi32>",
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_of_kernels(message):
    with pytest.raises(UndefinedBehaviourError, match=message):
        kernel_of(FAULTS[message]).run("kernel", [X, M])
