"""The PTX of tile kernels: its values on a simulator, and what `ptxas` makes of it."""

import re
from pathlib import Path

import numpy as np
import pytest

import passloom
from benchmarks import tile_product
from benchmarks.tile_cases import cases
from support import tiles
from support.cuda.driver import StandIn, assemble, needs_ptxas
from support.tile_kernels import LOAD, STORE, tile

EXAMPLE = Path(__file__).parents[2] / "examples" / "tiled_matmul.mlir"
LOWERINGS = cases()
OPS = tiles.cuda_cases()
C = tile(16, 16, "f32")
BUFFER = "memref<16x16xf32>"
ACCESS = "%x[%z, %z] {leadDimension = 16 : index}"


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    return StandIn().install(monkeypatch)


def kernel_of(body, functions="", parameters=""):
    """A kernel that turns the tile `%old` of its argument into `%new`."""
    source = f"""gpu.module @tiles {{ {functions}
      gpu.func @kernel(%x: {BUFFER}{parameters}) kernel {{
        %z = arith.constant 0 : index
        %old = {LOAD} {ACCESS} : {BUFFER} -> {C}
        {body}
        {STORE} %new, {ACCESS} : {C}, {BUFFER}
        gpu.return
      }} }}"""
    return passloom.compile(source, target="cuda")


@pytest.mark.parametrize("name", LOWERINGS)
def test_each_lowering(name):
    LOWERINGS[name].check(passloom.compile(LOWERINGS[name].source, target="cuda"))


# Some of libdevice's f64 functions make calls, which the simulator lacks.
@pytest.mark.parametrize(
    "name", [name for name in OPS if name not in ("float_maps-f64", "float_functions-f64")]
)
def test_each_op(name):
    OPS[name].check_on("cuda")


@needs_ptxas
@pytest.mark.parametrize("name", [*LOWERINGS, *OPS])
def test_ptxas_accepts(name, tmp_path):
    kernel = passloom.compile((LOWERINGS | OPS)[name].source, target="cuda")
    assert "registers" in assemble(kernel, tmp_path)


@needs_ptxas
@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
@pytest.mark.parametrize("source", [EXAMPLE, tile_product.source(4096, epilogue=True)], ids=type)
def test_bias_and_gelu_stay_in_registers(source, chip, tmp_path):
    report = assemble(passloom.compile(source, target="cuda"), tmp_path, chip)
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    ptx = next(tmp_path.glob("*.ptx")).read_text()
    assert "st.shared" not in ptx[ptx.rindex("wmma.mma") :] and "ld.shared" not in ptx


@pytest.mark.parametrize("passes", ["canonicalize", "loom-widen-tile-buffers"])
def test_the_example_agrees_with_the_cpu(passes):
    module, random = passloom.Pipeline(passes).run(EXAMPLE), np.random.default_rng(0)
    found = {}
    inputs = [
        (random.standard_normal(shape) / 3).astype(dtype)
        for shape, dtype in (((64, 128), "f2"), ((128, 96), "f2"), (96, "f4"))
    ]
    for target in "cpu", "cuda":
        kernel, found[target] = passloom.compile(module, target=target), np.zeros((64, 96), "f4")
        shapes = (each.type.shape for each in kernel.signature.parameters)
        kernel(*map(np.reshape, [*inputs, found[target]], shapes), grid=(3, 2), block=64)
    assert found["cpu"].any()
    np.testing.assert_allclose(found["cuda"], found["cpu"], atol=1e-4)


@pytest.mark.parametrize("turns", [0, 3])
def test_tiles_pass_through_calls_and_blocks(turns):
    double = f"""func.func @double.it(%t: {C}) -> {C} {{
      %sum = arith.addf %t, %t : {C}
      return %sum : {C} }}"""
    body = f"""cf.br ^test(%old, %z : {C}, index)
    ^test(%new: {C}, %done: index):
      %more = arith.cmpi ult, %done, %turns : index
      cf.cond_br %more, ^turn, ^end
    ^turn:
      %one = arith.constant 1 : index
      %next = arith.addi %done, %one : index
      %doubled = func.call @double.it(%new) : ({C}) -> {C}
      cf.br ^test(%doubled, %next : {C}, index)
    ^end:"""
    x = np.arange(256, dtype=np.float32).reshape(16, 16)
    expected = x * 2**turns
    kernel_of(body, double, ", %turns: index")(x, turns)
    np.testing.assert_array_equal(x, expected)


def test_a_load_is_not_sunk_into_one_threads_branch():
    source = f"""gpu.module @tiles {{ gpu.func @kernel(%x: {BUFFER}, %out: memref<f32>) kernel {{
      %z = arith.constant 0 : index
      %c = {LOAD} {ACCESS} : {BUFFER} -> {C}
      %mine = gpu.subgroup_mma_extract_thread_local %c[%z] : {C} -> f32
      %lane = gpu.lane_id
      %is_first = arith.cmpi eq, %lane, %z : index
      scf.if %is_first {{ memref.store %mine, %out[] : memref<f32> }}
      gpu.return }} }}"""
    out = np.zeros((), np.float32)
    passloom.compile(source, target="cuda")(np.full((16, 16), 2, np.float32), out)
    assert out == 2


@pytest.mark.parametrize(
    "space", ["3", "#gpu.address_space<workgroup>", "#spirv.storage_class<Workgroup>"]
)
@pytest.mark.parametrize("allocation", ["alloc", "alloca"])
def test_allocated_workgroup_memory(space, allocation):
    shared = f"memref<16x16xf32, {space}>"
    body = f"""%w = memref.{allocation}() : {shared}
      {STORE} %old, %w[%z, %z] {{leadDimension = 16 : index, transpose}} : {C}, {shared}
      %new = {LOAD} %w[%z, %z] {{leadDimension = 16 : index}} : {shared} -> {C}
"""
    if allocation == "alloc":
        body += f"memref.dealloc %w : {shared}"
    x = np.arange(256, dtype=np.float32).reshape(16, 16)
    expected = x.T.copy()
    kernel_of(body)(x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("body", "functions", "complaint"),
    [
        (
            f"%new = func.call @elsewhere(%old) : ({C}) -> {C}",
            f"func.func private @elsewhere({C}) -> {C}",
            "@elsewhere is declared but never defined",
        ),
        (
            f"""%w = memref.alloc() : memref<8192xf32, 3>
            {STORE} %old, %w[%z] {{leadDimension = 16 : index}} : {C}, memref<8192xf32, 3>
            %whole = arith.fptosi %old : {C} to {tile(16, 16, "i32")}
            %new = arith.sitofp %whole : {tile(16, 16, "i32")} to {C}
            {STORE} %whole, %w[%z] {{leadDimension = 16 : index}}
                : {tile(16, 16, "i32")}, memref<8192xf32, 3>""",
            "",
            "needs 65536 bytes of workgroup memory, but CUDA allows 49152; state 'known_block",
        ),
        (
            f"""%new = arith.negf %old : {C}
            %t = tensor.empty() : tensor<4xf32>
            %e = tensor.extract %t[%z] : tensor<4xf32>
            memref.store %e, %x[%z, %z] : {BUFFER}""",
            "",
            "'tensor.empty' has no lowering to NVVM",
        ),
        (
            f"%new = arith.negf %old : {C}\nfunc.call @hoard(%z) : (index) -> ()",
            """func.func @hoard(%i: index) {
              %w = memref.alloc() : memref<8192xindex, 3>
              memref.store %i, %w[%i] : memref<8192xindex, 3>
              return }""",
            "needs 65536 bytes of workgroup memory",
        ),
        *(
            (f"%new = arith.negf %old : {C}\n%w = memref.{allocation}", "", complaint)
            for allocation, complaint in (
                ("alloca() : memref<4xf32, 1>", "'memref.alloca' cannot make a memref<4xf32, 1>"),
                ("alloc() : memref<4xf32, 5>", "'memref.alloc' cannot make a memref<4xf32, 5>"),
                ("alloc() : memref<4xf32, 9>", "CUDA has no memory like that of memref<4xf32, 9>"),
            )
        ),
    ],
    ids=["undefined", "too much memory", "tensor", "in a callee", "stack", "heap", "no such space"],
)
def test_located_errors(body, functions, complaint):
    with pytest.raises(passloom.CompileError, match=r":\d+:\d+: error: .*" + re.escape(complaint)):
        kernel_of(body, functions)


def test_workgroup_memory_is_counted_with_its_padding():
    source = LOWERINGS["limits"].source.replace("12280", "12287")
    with pytest.raises(passloom.CompileError, match="needs 49184 bytes of workgroup memory"):
        passloom.compile(source, target="cuda")


def test_a_tile_cannot_lie_in_padded_vectors():
    triples = "memref<16x8xvector<3xf32>, 3>"
    body = f"""%s = memref.alloc() : {triples}
      %new = {LOAD} %s[%z, %z] {{leadDimension = 8 : index}} : {triples} -> {C}"""
    with pytest.raises(passloom.PassloomError, match=r":6:14: error: CUDA pads each vector<3xf32>"):
        kernel_of(body)


def test_a_view_is_copied():
    view, staged = "memref<16x8xf32, strided<[16, 1], offset: 8>>", "memref<16x8xf32, 3>"
    body = f"""%s = memref.alloc() : {staged}
      %right = memref.subview %x[0, 8] [16, 8] [1, 1] : {BUFFER} to {view}
      memref.copy %right, %s : {view} to {staged}
      gpu.barrier
      %new = {LOAD} %s[%z, %z] {{leadDimension = 0 : index}} : {staged} -> {C}"""
    x = np.arange(256, dtype=np.float32).reshape(16, 16)
    expected = np.tile(x[:2, 8:].ravel(), (16, 1))
    kernel_of(body)(x)
    np.testing.assert_array_equal(x, expected)


def test_an_argument_lies_in_global_memory():
    with pytest.raises(passloom.PassloomError, match=r"\(%y\) is a .*passes global memory"):
        kernel_of(f"%new = arith.negf %old : {C}", parameters=", %y: memref<4xf32, 5>")


def test_a_buffer_of_booleans():
    body = f"""%new = arith.negf %old : {C}
      %lane = gpu.lane_id
      %flag = memref.load %flags[%lane] : memref<32xi1>
      %true = arith.constant true
      %opposite = arith.xori %flag, %true : i1
      memref.store %opposite, %flags[%lane] : memref<32xi1>"""
    flags = np.arange(32) % 3 == 0
    kernel_of(body, parameters=", %flags: memref<32xi1>")(np.ones((16, 16), np.float32), flags)
    np.testing.assert_array_equal(flags, np.arange(32) % 3 != 0)


@needs_ptxas
def test_a_stack_buffer_of_dynamic_size(tmp_path):
    body = f"""%new = arith.negf %old : {C}
      %own = memref.alloca(%n) : memref<?xf32>
      %lane = gpu.lane_id
      %first = memref.load %x[%z, %z] : {BUFFER}
      memref.store %first, %own[%z] : memref<?xf32>
      %found = memref.load %own[%lane] : memref<?xf32>
      memref.store %found, %x[%z, %lane] : {BUFFER}"""
    assert "registers" in assemble(kernel_of(body, parameters=", %n: index"), tmp_path)
