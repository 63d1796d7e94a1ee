"""Launching `gpu.func` kernels: what all targets check, and what the CPU does and catches."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mlir import ir

import passloom
from passloom.check.interpreter import interpret
from passloom.cli.run import main

TILE = '!gpu.mma_matrix<8x8xf32, "COp">'
SHARED = "#gpu.address_space<workgroup>"


def kernel_source(parameters, body, header="kernel", beside=""):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 8, 32))
    return f"""
        gpu.module @device {{
          {beside}
          gpu.func @kernel({parameters}) {header} {{
            {constants}
            %thread = gpu.thread_id x
            {body}
            gpu.return
          }}
        }}"""


def compiled(*parts, **named):
    return passloom.compile(kernel_source(*parts, **named))


SAXPY = kernel_source(
    "%a: f32, %x: memref<?xf32>, %y: memref<?xf32>",
    """%i = gpu.global_id x
    %old = memref.load %y[%i] : memref<?xf32>
    %term = memref.load %x[%i] : memref<?xf32>
    %new = math.fma %a, %term, %old : f32
    memref.store %new, %y[%i] : memref<?xf32>""",
)
HOST = f"""
    module attributes {{gpu.container_module}} {{
      {SAXPY}
      func.func @twice(%x: memref<?xf32>, %y: memref<?xf32>) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %a = arith.constant 2.0 : f32
        %n = memref.dim %x, %c0 : memref<?xf32>
        gpu.launch_func @device::@kernel blocks in (%c1, %c1, %c1) threads in (%n, %c1, %c1)
            args(%a : f32, %x : memref<?xf32>, %y : memref<?xf32>)
        return
      }}
    }}"""


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_launch_is_one_subgroup_by_default():
    kernel, y = passloom.compile(SAXPY), np.zeros(40, np.float32)
    assert kernel(0.5, floats(40), y) is None
    assert kernel.subgroup_size == 32
    assert y.tolist() == [*np.arange(32) / 2, *[0] * 8]


def with_subgroups_of(size):
    body = "memref.store %c1, %out[%thread] : memref<40xindex>"
    kernel = kernel_source("%out: memref<40xindex>", body)
    return f"module attributes {{loom.subgroup_size = {size}}} {{ {kernel} }}"


def test_the_default_launch_has_the_subgroup_size_of_the_module():
    kernel, out = passloom.compile(with_subgroups_of(4)), np.zeros(40, np.int64)
    with ir.Context():
        interpreted = interpret(ir.Module.parse(with_subgroups_of(4)), "kernel", [out]).buffers[0]
    kernel(out)
    assert kernel.subgroup_size == 4
    assert out.tolist() == interpreted.tolist() == [1] * 4 + [0] * 36


@pytest.mark.parametrize("target", ["cuda", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_a_gpu_refuses_kernels_for_other_subgroups(target):
    with pytest.raises(passloom.CompileError, match="is 2, but the target has subgroups of"):
        passloom.compile(with_subgroups_of(2), target=target)


def test_every_thread_knows_where_it_is():
    ids = [f"gpu.{name} {axis}" for name in ("block_id", "thread_id") for axis in "zyx"]
    others = [
        f"gpu.{name} {axis}" for name in ("grid_dim", "block_dim", "global_id") for axis in "xyz"
    ]
    others += [
        "gpu.lane_id",
        *(f"gpu.{n} : index" for n in ("subgroup_id", "num_subgroups", "subgroup_size")),
    ]
    of, at = "memref<?x?x?x?x?x?x13xindex>", ", ".join(f"%id{n}" for n in range(6))
    lines = [f"%id{n} = {op}" for n, op in enumerate(ids)]
    for n, op in enumerate(others):
        lines += [f"%v{n} = {op}", f"%n{n} = arith.constant {n} : index"]
        lines += [f"memref.store %v{n}, %out[{at}, %n{n}] : {of}"]
    grid, block = (2, 3, 4), (5, 4, 2)
    out = np.zeros((*grid[::-1], *block[::-1], 13), np.int64)
    compiled(f"%out: {of}", "\n".join(lines))(out, grid=grid, block=block)
    for place in np.ndindex(out.shape[:-1]):
        position = np.multiply(place[2::-1], block) + place[:2:-1]
        subgroup, lane = divmod(np.ravel_multi_index(place[3:], block[::-1]), 32)
        assert out[place].tolist() == [*grid, *block, *position, lane, subgroup, 2, 32]


@pytest.mark.parametrize("entry", ["kernel", "@device::@kernel", "device::kernel"])
def test_a_kernel_is_named_beside_a_host_function(entry):
    y = np.zeros(4, np.float32)
    passloom.compile(HOST, entry)(3, floats(4), y, block=4)
    assert y.tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize(
    "target", ["cpu", "cuda", pytest.param("vulkan", marks=pytest.mark.vulkan)]
)
def test_only_the_kernel_and_what_it_uses_are_compiled(target):
    unfit = """
        gpu.func @other(%half: f16) kernel {
          func.call @unused() : () -> ()
          %wrong = gpu.subgroup_mma_constant_matrix %half : !gpu.mma_matrix<1x1xf16, "COp">
          gpu.return }
        func.func @unused() { gpu.barrier  func.call @unused() : () -> ()  return }"""
    private = 'kernel attributes {sym_visibility = "private"}'
    source = kernel_source("", "", private, unfit)
    assert passloom.compile(source, "kernel", target=target).subgroup_size > 1
    with pytest.raises(passloom.CompileError):
        passloom.compile(source, "other", target=target)


def test_a_host_function_launches_and_exports(tmp_path):
    passloom.compile(HOST).export(tmp_path)
    for host in passloom.compile(HOST), passloom.load_kernel(tmp_path):
        y = np.ones(3, np.float32)
        host(floats(3), y)
        assert y.tolist() == [1, 3, 5]
        with pytest.raises(passloom.PassloomError, match="from 1 to 1024 threads"):
            host(floats(2000), floats(2000))
        with pytest.raises(passloom.PassloomError, match="takes no grid or block"):
            host(y, y, grid=2)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SAXPY + SAXPY.replace("@device", "@other"), {}, "@device::kernel, @other::kernel"),
        (SAXPY, {"entry": "saxpy"}, "there is no kernel or function @saxpy"),
        (SAXPY, {"library": "host"}, "a library serves functions"),
        (HOST, {"target": "vulkan"}, "launches kernels, but the target 'vulkan' runs"),
        ("func.func @f() { return }", {"target": "cuda", "library": "host"}, "cannot run on"),
        (kernel_source("%x: tensor<4xf32>", ""), {}, "takes memrefs and scalars"),
        (kernel_source("%x: memref<4xf32, 3>", ""), {}, "is in workgroup memory"),
        (kernel_source("%x: memref<4xvector<3xf32>>", ""), {}, "pads or packs"),
        (kernel_source(f"%x: {TILE}", ""), {}, "which NumPy cannot hold"),
    ],
)
def test_bad_requests(source, options, message):
    with pytest.raises(passloom.PassloomError, match=message):
        passloom.compile(source, **options)


X = floats(64)


@pytest.mark.parametrize(
    ("arguments", "sizes", "message"),
    [
        ((1, X), {}, r"takes 3 argument\(s\), got 2"),
        ((1, X, np.zeros(64)), {}, r"argument 2 \(%y\).*not dtype float64"),
        ((1, X, floats(8, 8)), {}, r"argument 2 \(%y\).*got shape \(8, 8\)"),
        ((1, X, floats(128)[::2]), {}, r"argument 2 \(%y\).*strides"),
        ((1, X[:40], X[20:]), {}, r"argument 2 \(%y\): it overlaps argument 1"),
        (("one", X, X), {}, r"argument 0 \(%a\): expected numbers"),
        ((1, X, X), {"grid": (1, 1, 1, 1)}, "grid must be one to three integers"),
        ((1, X, X), {"grid": 1.5}, "grid must be one to three integers"),
        ((1, X, X), {"block": (4, 0)}, "each side of block must be from 1"),
        ((1, X, X), {"block": (64, 32)}, "has 2048 threads"),
    ],
)
def test_bad_calls(arguments, sizes, message):
    with pytest.raises(passloom.PassloomError, match=message):
        passloom.compile(SAXPY)(*arguments, **sizes)


def test_one_array_may_be_passed_twice():
    x = floats(32)
    passloom.compile(SAXPY)(2, x, x[:])
    assert x.tolist() == (3 * floats(32)).tolist()


def test_a_declared_block_is_the_default_and_a_requirement():
    declared = "kernel attributes {known_block_size = array<i32: 3, 1, 1>}"
    body = "memref.store %thread, %out[%thread] : memref<4xindex>"
    kernel, out = compiled("%out: memref<4xindex>", body, declared), np.zeros(4, np.int64)
    kernel(out)
    assert out.tolist() == [0, 1, 2, 0]
    with pytest.raises(
        passloom.PassloomError, match=r"declares block \(3, 1, 1\), not \(4, 1, 1\)"
    ):
        kernel(out, block=4)


def test_a_buffer_of_vectors_needs_no_alignment():
    of = "memref<?xvector<8xf32>, #gpu.address_space<global>>"
    body = f"""%old = memref.load %x[%thread] : {of}
        %new = arith.addf %old, %old : vector<8xf32>
        memref.store %new, %x[%thread] : {of}"""
    x = floats(33)[1:].reshape(4, 8)
    compiled(f"%x: {of}", body)(x, block=4)
    assert x.ravel().tolist() == list(range(2, 66, 2))


def test_a_kernel_pickles_and_serves_many_threads():
    kernel = pickle.loads(pickle.dumps(passloom.compile(SAXPY)))
    results = np.zeros((8, 4096), np.float32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda a: kernel(a, floats(4096), results[a], grid=128), range(8)))
    assert np.array_equal(results, np.outer(range(8), floats(4096)))


def test_the_kernel_class_needs_no_mlir():
    code = "import sys, passloom.runtime.launching; assert 'mlir' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command(tmp_path, capfd):
    (path := tmp_path / "saxpy.mlir").write_text(SAXPY)
    assert main([str(path), "5", "ones:6", "zeros:6", "--grid=2", "--block=2,1"]) == 0
    assert np.loadtxt(capfd.readouterr().out.splitlines())[-6:].tolist() == [5, 5, 5, 5, 0, 0]
    assert main([str(path), "5", "ones:6", "zeros:6"]) == 1
    assert f"{path}:12:12: assertion failed: 'memref.load'" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("buffer", "beside"),
    [
        (f"memref.alloc() : memref<64xi1, {SHARED}>", ""),
        ("memref.alloc() : memref<64xi1, 3>", ""),
        (
            "memref.get_global @flags : memref<64xi1, 3>",
            'memref.global "private" @flags : memref<64xi1, 3>',
        ),
    ],
)
def test_device_functions_share_workgroup_memory(buffer, beside):
    of = buffer.partition(": ")[2]
    beside += f"""
        func.func @is_odd(%n: index) -> i1 {{
          %odd = arith.index_cast %n : index to i1
          return %odd : i1
        }}
        func.func @swap(%mine: i1, %other: index) -> i1 {{
          %flags = {buffer}
          %thread = gpu.thread_id x
          memref.store %mine, %flags[%thread] : {of}
          gpu.barrier
          %theirs = memref.load %flags[%other] : {of}
          return %theirs : i1
        }}
        func.func @ask(%other: index) -> i1 {{
          %thread = gpu.thread_id x
          %mine = func.call @is_odd(%thread) : (index) -> i1
          %theirs = func.call @swap(%mine, %other) : (i1, index) -> i1
          return %theirs : i1
        }}"""
    body = """%other = memref.load %others[%thread] : memref<64xindex>
        %odd = func.call @ask(%other) : (index) -> i1
        memref.store %odd, %out[%thread] : memref<64xi1>"""
    others, out = np.random.default_rng(0).permutation(64), np.zeros(64, bool)
    compiled("%others: memref<64xindex>, %out: memref<64xi1>", body, beside=beside)(
        others, out, block=64
    )
    assert out.tolist() == (others % 2 == 1).tolist()


def test_workgroup_memory_does_not_outlive_its_block():
    body = f"""%block = gpu.block_id x
        %found = memref.load %shared[] : memref<f32, {SHARED}>
        memref.store %found, %out[%block] : memref<2xf32>
        %one = arith.constant 1.0 : f32
        memref.store %one, %shared[] : memref<f32, {SHARED}>"""
    header, out = f"workgroup(%shared: memref<f32, {SHARED}>) kernel", floats(2)
    compiled("%out: memref<2xf32>", body, header)(out, grid=2, block=1)
    assert np.isnan(out).all()


def test_views_vectors_and_tiles_wait_at_a_barrier():
    view = "memref<8x8xf32, strided<[8, 1], offset: ?>>"
    body = f"""%subgroup = gpu.subgroup_id : index
        %row = memref.load %rows[%subgroup] : memref<2xindex>
        %view = memref.subview %x[%row, 0] [8, 8] [1, 1] : memref<16x8xf32> to {view}
        %tile = gpu.subgroup_mma_load_matrix %view[%c0, %c0] {{leadDimension = 8 : index}}
            : {view} -> {TILE}
        %start = vector.load %view[%c0, %c0] : {view}, vector<4xf32>
        %limit = arith.constant dense<2.0> : vector<4xf32>
        %small = arith.cmpf olt, %start, %limit : vector<4xf32>
        gpu.barrier
        %other = arith.subi %c8, %row : index
        gpu.subgroup_mma_store_matrix %tile, %x[%other, %c0] {{leadDimension = 8 : index}}
            : {TILE}, memref<16x8xf32>
        gpu.barrier
        %chosen = arith.select %small, %limit, %start : vector<4xi1>, vector<4xf32>
        vector.store %chosen, %view[%c0, %c0] : {view}, vector<4xf32>"""
    x, expected = floats(16, 8), np.roll(floats(16, 8), 8, axis=0)
    expected[0, :4], expected[8, :4] = np.maximum(x[0, :4], 2), x[8, :4]
    compiled("%x: memref<16x8xf32>, %rows: memref<2xindex>", body)(x, np.array([8, 0]), block=64)
    assert x.tolist() == expected.tolist()


def test_reductions_and_shuffles():
    x = np.random.default_rng(0).integers(-99, 99, 64, np.int32)
    lanes, lane = x.reshape(2, 32), np.arange(64) % 32
    added = "{ ^bb(%a: i32, %b: i32): %s = arith.addi %a, %b : i32 gpu.yield %s : i32 }"
    expected = {
        "gpu.subgroup_reduce add %v : (i32) -> i32": lanes.sum(1).repeat(32),
        "gpu.subgroup_reduce maxsi %v cluster(size = 4, stride = 2) : (i32) -> i32": (
            x.reshape(8, 4, 2).max(1, keepdims=True).repeat(4, 1).ravel()
        ),
        "gpu.all_reduce minsi %v {} : (i32) -> i32": [x.min()] * 64,
        f"gpu.all_reduce %v {added} : (i32) -> i32": [x.sum()] * 64,
        "gpu.shuffle up %v, %two, %all : i32": np.where(lane >= 2, np.roll(x, 2), x),
        "gpu.shuffle down %v, %two, %all : i32": np.where(lane < 30, np.roll(x, -2), x),
        "gpu.shuffle idx %v, %two, %all : i32": lanes[:, 2].repeat(32),
    }
    lines = ["%v = memref.load %x[%thread] : memref<64xi32>"]
    lines += ["%two = arith.constant 2 : i32", "%all = arith.constant 32 : i32"]
    for n, op in enumerate(expected):
        lines += [f"%r{n}:{1 + ('shuffle' in op)} = {op}", f"%n{n} = arith.constant {n} : index"]
        lines += [f"memref.store %r{n}#0, %out[%n{n}, %thread] : memref<7x64xi32>"]
    out = np.zeros((7, 64), np.int32)
    compiled("%x: memref<64xi32>, %out: memref<7x64xi32>", "\n".join(lines))(x, out, block=64)
    assert out.tolist() == np.array(list(expected.values())).tolist()


def load(at):
    place = f"%x[{at}] {{leadDimension = 8 : index}}"
    return f"%t = gpu.subgroup_mma_load_matrix {place} : memref<?x8xf32> -> {TILE}"


def below(limit, body):
    return f"%is = arith.cmpi ult, %thread, {limit} : index\nscf.if %is {{ {body} }}"


@pytest.mark.parametrize(
    ("body", "block", "message"),
    [
        (load("%c2, %c0"), 32, "load_matrix' goes outside its buffer"),
        (load("%n, %c0"), 32, "load_matrix' goes outside its buffer"),
        ("%i = arith.muli %n, %n : index\n" + load("%c0, %i"), 32, "not a multiple of 16 bytes"),
        (load("%thread, %c0"), 32, "needs the same operands in all threads of a subgroup"),
        (load("%c0, %c0"), 40, "whole subgroups of 32 threads"),
        (below("%c8", load("%c0, %c0")), 32, "only some threads of a subgroup reach 'gpu.subgroup"),
        (below("%c8", "gpu.barrier"), 32, "only some threads of a subgroup reach 'gpu.barrier'"),
        (below("%c32", "gpu.barrier"), 64, "only some threads of a block reach 'gpu.barrier'"),
        ("scf.for %i = %thread to %c8 step %c8 { gpu.barrier }", 9, "only some threads"),
        (
            "%is = arith.cmpi eq, %thread, %c1 : index\n"
            "cf.cond_br %is, ^early, ^late\n^early: gpu.return\n^late: gpu.barrier",
            2,
            "only some threads",
        ),
        (
            load("%c0, %c0")
            + f"\n%e = gpu.subgroup_mma_extract_thread_local %t[%c2] : {TILE} -> f32",
            32,
            "outside the thread's part of the tile",
        ),
        ("%zero = arith.addi %n, %c1 : index\n%q = arith.remui %c8, %zero : index", 1, "by zero"),
        ("%v = vector.load %x[%c8, %c2] : memref<?x8xf32>, vector<8xf32>", 1, "goes outside"),
    ],
)
def test_the_cpu_catches_what_a_gpu_leaves_undefined(body, block, message):
    kernel = compiled("%x: memref<?x8xf32>, %n: index", body)
    with pytest.raises(passloom.PassloomError, match=rf"<string>:\d+:\d+: .*{message}"):
        kernel(floats(9, 8), -1, block=block)
