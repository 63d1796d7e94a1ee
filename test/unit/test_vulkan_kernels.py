"""Whole kernels in SPIR-V are valid, and compute what NumPy does."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import passloom
from support import scalar_cases, tiles
from support.gpu_source import element_of, kernel_source
from support.shaders import compile_valid
from support.spirv import validate
from support.tile_kernels import DTYPES, LOAD, STORE, Case, tile

pytestmark = pytest.mark.vulkan

CASES = Path(__file__).parents[1] / "lit" / "tiles" / "cases"
PORTABLE = tiles.portable_cases(8, 8, 8)
TILE, SQUARE = tile(8, 8, "f32"), "memref<8x8xf32>"
WHOLE = "[%c0, %c0] {leadDimension = 8 : index}"


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)


@pytest.mark.parametrize("name", PORTABLE)
def test_every_tile_op_is_valid(name):
    validate(str(passloom.Pipeline("loom-tiles-to-spirv").run(PORTABLE[name].source)))


@pytest.mark.parametrize(
    "name", ["vector_stride", "workgroup_alloc", "workgroup_attribution", "workgroup_gpu_space"]
)
def test_a_tile_from_a_buffer_of_vectors(name):
    x, out = numbers(32, 2, 4), np.zeros((8, 8), np.float32)
    passloom.compile(CASES / f"spirv_{name}.mlir", target="vulkan")(x, out)
    assert_array_equal(out, x[:8].reshape(8, 8))


def test_a_signed_product():
    x, y, out = numbers(8, 8, dtype="i1"), -numbers(8, 8, dtype="i1"), np.zeros((8, 8), "i4")
    passloom.compile(CASES / "spirv_signed_muladd.mlir", target="vulkan")(x, y, out)
    assert_array_equal(out, x.astype(int) @ y)


@pytest.mark.parametrize(
    ("source", "target", "op", "conversion", "meaning"),
    [
        ("f32", "f16", "divf", "truncf %s : f32", np.divide),
        ("f16", "f32", "divf", "extf %s : f16", np.divide),
        ("i32", "f16", "muli", "sitofp %s : i32", np.multiply),
        ("f16", "i32", "cmpf olt,", "extui %s : i1", np.less),
    ],
)
def test_a_map_that_computes_and_converts(source, target, op, conversion, meaning):
    body = f"%s = arith.{op} %a, %b : {source}  %r = arith.{conversion} to {target}"
    case = Case(8, 8, target)
    A, B = numbers(2, 8, 8, dtype=DTYPES[source]) * 2 + 1
    given = tile(8, 8, source)
    found = case.emit(
        f'"loom.tile_map"({case.given(A, source)}, {case.given(B, source)}) '
        f"({{ ^bb0(%a: {source}, %b: {source}): {body} gpu.yield %r : {target} }}) "
        f": ({given}, {given}) -> {case.tile}"
    )
    case.expect("map", found, meaning(A, B))
    case.check_on("vulkan")


def test_tiles_through_branches_and_calls():
    twice = f"""func.func @twice(%t: {TILE}) -> {TILE} {{
      %sum = arith.addf %t, %t : {TILE}
      return %sum : {TILE}
    }}"""
    body = f"""
      %first = {LOAD} %x{WHOLE} : {SQUARE} -> {TILE}
      cf.br ^test(%first, %n : {TILE}, index)
    ^test(%t: {TILE}, %left: index):
      %done = arith.cmpi eq, %left, %c0 : index
      cf.cond_br %done, ^end, ^step
    ^step:
      %next = func.call @twice(%t) : ({TILE}) -> {TILE}
      %fewer = arith.subi %left, %c1 : index
      cf.br ^test(%next, %fewer : {TILE}, index)
    ^end:
      %picked = scf.index_switch %n -> {TILE}
        case 1 {{ scf.yield %first : {TILE} }}
        default {{ scf.yield %t : {TILE} }}
      {STORE} %picked, %x{WHOLE} : {TILE}, {SQUARE}"""
    kernel = compile_valid(kernel_source(f"%x: {SQUARE}, %n: index", body, beside=twice))
    for count, factor in (0, 1), (1, 1), (5, 32):
        x = numbers(8, 8)
        kernel(x, count)
        assert_array_equal(x, factor * numbers(8, 8))


@pytest.mark.parametrize(
    ("lanes", "dtype"), [(8, "f2"), (16, "i1"), (8, "i1"), (4, "f2"), (8, "f4"), (2, "f8")]
)
def test_buffers_of_vectors(lanes, dtype):
    x = numbers(8, lanes, dtype=dtype)
    scalar = element_of(x)
    vector = f"vector<{lanes}x{scalar}>"
    plain, shared = f"memref<8x{vector}>", f"memref<8x{vector}, 3>"
    steps = np.arange(lanes, dtype=dtype)
    body = f"""
      %t = gpu.thread_id x
      %c7 = arith.constant 7 : index
      %mirror = arith.subi %c7, %t : index
      %mine = memref.load %x[%t] : {plain}
      memref.store %mine, %shared[%t] : {shared}
      gpu.barrier
      %theirs = memref.load %shared[%mirror] : {shared}
      %steps = arith.constant dense<{steps.tolist()}> : {vector}
      %sum = arith.add{scalar[0]} %theirs, %steps : {vector}
      %first = vector.extract %mine[0] : {scalar} from {vector}
      %new = vector.insert %first, %sum[%c1] : {scalar} into {vector}
      memref.store %new, %x[%t] : {plain}"""
    expected = x[::-1] + steps
    expected[:, 1] = x[:, 0]
    source = kernel_source(f"%x: {plain}", body, attributions=f"workgroup(%shared: {shared})")
    compile_valid(source)(x, block=8)
    assert_array_equal(x, expected)


def test_vectors_from_buffers_of_scalars():
    body = """
      %halves = vector.load %x[%c0] : memref<8xf16>, vector<8xf16>
      %mixed = vector.shuffle %halves, %halves [7, 6, 5, 4, 8, 9, 10, 11]
        : vector<8xf16>, vector<8xf16>
      %bytes = vector.bitcast %mixed : vector<8xf16> to vector<16xi8>
      %some = vector.extract_strided_slice %bytes {offsets = [4], sizes = [8], strides = [1]}
        : vector<16xi8> to vector<8xi8>
      %moved = vector.insert_strided_slice %some, %bytes {offsets = [0], strides = [1]}
        : vector<8xi8> into vector<16xi8>
      %floats = vector.bitcast %moved : vector<16xi8> to vector<4xf32>
      vector.store %floats, %y[%c0] : memref<4xf32>, vector<4xf32>"""
    x, y = numbers(8, dtype="f2"), np.zeros(4, "f4")
    compile_valid(kernel_source("%x: memref<8xf16>, %y: memref<4xf32>", body))(x, y, block=1)
    assert_array_equal(y, x[[5, 4, 0, 1, 0, 1, 2, 3]].view("f4"))


def test_powers_in_f64():
    """Not among the cases for every target, as their PTX has a call, which is not simulated."""
    with np.errstate(all="ignore"):
        case = scalar_cases._powers(np.float64)
    case.check(compile_valid(case.source))


def test_scalar_arguments():
    given = {"i1": True, "i8": -5, "i16": -300, "i64": -(2**40), "index": -7}
    given |= {"f16": 1.5, "f32": -2.25, "f64": 1e100}
    parameters = ", ".join(f"%{of}: {of}, %to_{of}: memref<{of}>" for of in given)
    body = "\n".join(f"memref.store %{of}, %to_{of}[] : memref<{of}>" for of in given)
    outputs = [np.zeros((), each) for each in ("?", "i1", "i2", "i8", "i8", "f2", "f4", "f8")]
    arguments = [each for pair in zip(given.values(), outputs, strict=True) for each in pair]
    compile_valid(kernel_source(parameters, body))(*arguments, block=1)
    assert [each.item() for each in outputs] == list(given.values())


def test_strided_buffers_and_views():
    strided = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    row = "memref<?xf32, strided<[?], offset: ?>>"
    body = f"""
      %i = gpu.block_id x
      %n = memref.dim %x, %c1 : {strided}
      %row = memref.subview %x[%i, 0] [1, %n] [1, 1] : {strided} to {row}
      affine.for %j = 1 to %n {{
        %before = affine.load %row[%j - 1] : {row}
        %here = affine.load %row[%j] : {row}
        %sum = arith.addf %before, %here : f32
        affine.store %sum, %row[%j] : {row}
      }}"""
    kernel = compile_valid(kernel_source(f"%x: {strided}", body))
    x, expected, part = numbers(9, 12), numbers(9, 12), np.s_[7:1:-2, 2::3]
    kernel(x[part], grid=3, block=1)
    expected[part] = expected[part].cumsum(axis=1)
    assert_array_equal(x, expected)


def test_atomics_and_private_memory():
    body = """
      %own = memref.alloca() : memref<1xi32>
      %at = gpu.global_id x
      %number = arith.index_cast %at : index to i32
      memref.store %number, %own[%c0] : memref<1xi32>
      %mine = memref.load %own[%c0] : memref<1xi32>
      %sum = memref.atomic_rmw addi %mine, %out[%c0] : (i32, memref<2xi32>) -> i32
      %most = memref.atomic_rmw maxs %mine, %out[%c1] : (i32, memref<2xi32>) -> i32"""
    out = np.zeros(2, np.int32)
    compile_valid(kernel_source("%out: memref<2xi32>", body))(out, grid=5, block=20)
    assert out.tolist() == [4950, 99]


def test_exchanges_within_a_subgroup():
    x = numbers(2, 8)
    x[1, 3] = np.nan
    lane, pairs = np.arange(8), x.reshape(2, 4, 2)
    exchanges = {
        "shuffle xor %v, %two, %all : f32": x[:, lane ^ 2],
        "shuffle up %v, %two, %all : f32": x[:, np.where(lane < 2, lane, lane - 2)],
        "shuffle down %v, %two, %all : f32": x[:, np.where(lane < 6, lane + 2, lane)],
        "shuffle idx %v, %two, %all : f32": x[:, [2]],
        "subgroup_reduce add %v : (f32) -> f32": x.sum(1, keepdims=True),
        "subgroup_reduce maximumf %v : (f32) -> f32": x.max(1, keepdims=True),
        "subgroup_reduce minnumf %v : (f32) -> f32": np.nanmin(x, 1, keepdims=True),
        "subgroup_reduce mul %v cluster(size = 2) : (f32) -> f32": pairs.prod(2).repeat(2, 1),
    }
    body = """
      %t = gpu.thread_id x
      %v = memref.load %x[%t] : memref<16xf32>
      %two = arith.constant 2 : i32
      %all = arith.constant 8 : i32"""
    for n, each in enumerate(exchanges):
        body += f"""
          %r{n}:{1 + each.startswith("shuffle")} = gpu.{each}
          %at{n} = arith.constant {n} : index
          memref.store %r{n}#0, %out[%at{n}, %t] : memref<?x16xf32>"""
    out = np.zeros((len(exchanges), 16), np.float32)
    kernel = compile_valid(kernel_source("%x: memref<16xf32>, %out: memref<?x16xf32>", body))
    kernel(x.ravel(), out, block=16)
    assert_array_equal(out.reshape(-1, 2, 8), np.broadcast_arrays(*exchanges.values()))


def test_copies_through_a_global_in_workgroup_memory():
    shared, plain = "memref<3x5xf32, 3>", "memref<3x5xf32>"
    body = f"""
      %first = memref.get_global @shared : {shared}
      memref.copy %x, %first : {plain} to {shared}
      func.call @drain(%y) : ({plain}) -> ()"""
    beside = f"""memref.global "private" @shared : {shared} = uninitialized
      func.func @drain(%y: {plain}) {{
        %again = memref.get_global @shared : {shared}
        memref.copy %again, %y : {shared} to {plain}
        return
      }}"""
    x, y = numbers(3, 5), np.zeros((3, 5), np.float32)
    compile_valid(kernel_source(f"%x: {plain}, %y: {plain}", body, beside=beside))(x, y, block=1)
    assert_array_equal(y, x)


def test_an_early_return():
    body = """
      %t = gpu.thread_id x
      %n = memref.dim %x, %c0 : memref<?xindex>
      %inside = arith.cmpi ult, %t, %n : index
      cf.cond_br %inside, ^work, ^leave
    ^leave:
      gpu.return
    ^work:
      memref.store %t, %x[%t] : memref<?xindex>"""
    kernel = compile_valid(kernel_source("%x: memref<?xindex>", body))
    for count in 0, 5:
        x = np.full(count, -1)
        kernel(x)
        assert_array_equal(x, np.arange(count))


def test_one_array_as_two_arguments():
    body = f"""
      %t = {LOAD} %x{WHOLE} : {SQUARE} -> {TILE}
      %negated = arith.negf %t : {TILE}
      {STORE} %negated, %y{WHOLE} : {TILE}, {SQUARE}"""
    x = numbers(8, 8)
    compile_valid(kernel_source(f"%x: {SQUARE}, %y: {SQUARE}", body))(x, x)
    assert_array_equal(x, -numbers(8, 8))


def test_a_long_loop():
    body = """
      %first = memref.load %x[] : memref<i32>
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%v = %first) -> i32 {
        %three = arith.constant 3 : i32
        %next = arith.muli %v, %three : i32
        scf.yield %next : i32
      }
      memref.store %last, %x[] : memref<i32>"""
    x = np.ones((), np.int32)
    compile_valid(kernel_source("%x: memref<i32>, %n: index", body))(x, 100_000, block=1)
    assert x.view(np.uint32) == pow(3, 100_000, 2**32)
