"""A staged product gives the same answer after widening, which declines what it cannot prove."""

import logging
from dataclasses import dataclass

import numpy as np
import pytest

import passloom

TARGETS = ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)]
ELEMENTS = {"f16": (np.float16, "f16", "f32"), "i8": (np.int8, "si8", "i32")}


def copy(row="%row", column="%column", source_column=None):
    return f"""
        %from = arith.addi {source_column or column}, %c16 : index
        %element = memref.load %A[{row}, %from] : !A
        memref.store %element, %staged[{row}, {column}] : !staged"""


def flat(start="%thread", step="%threads", stop="%c256", cut=("divui %n, %c32", "remui %n, %c32")):
    return f"""
        scf.for %n = {start} to {stop} step {step} {{
          %row = arith.{cut[0]} : index
          %column = arith.{cut[1]} : index
          {copy()}
        }}"""


def nested(rows="%thread to %c8 step %threads", columns="%c0 to %c32 step %c1", body=None):
    return f"scf.for %row = {rows} {{ scf.for %column = {columns} {{ {body or copy()} }} }}"


def affine(term):
    return f"""
        %block = gpu.block_id x
        %k = affine.apply affine_map<(i)[j] -> ({term})>(%block)[%c1]"""


@dataclass(frozen=True)
class Staging:
    """out = A[:, 16:48][:, k:k+8] @ B, where the 8x32 block of A goes through workgroup memory."""

    loop: str = flat()
    element: str = "f16"
    row: int = 48
    source_row: int | str = 64
    k: str = "%c16"
    barrier: str = "gpu.barrier"
    attributes: str = ""

    @property
    def source(self):
        _, operand, total = ELEMENTS[self.element]
        numbers = (0, 1, 2, 4, 5, 8, 16, 31, 32, 250, 256)
        constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in numbers)
        return f"""
        !A = memref<8x{self.source_row}x{self.element}>
        !B = memref<8x8x{self.element}>
        !out = memref<8x8x{total}>
        !staged = memref<8x{self.row}x{self.element}, #gpu.address_space<workgroup>>
        !a = !gpu.mma_matrix<8x8x{operand}, "AOp">
        !b = !gpu.mma_matrix<8x8x{operand}, "BOp">
        !c = !gpu.mma_matrix<8x8x{total}, "COp">
        gpu.module @m {{
          gpu.func @f(%A: !A, %B: !B, %out: !out) workgroup(%staged: !staged) kernel
              attributes {{{self.attributes}}} {{
            {constants}
            %thread = gpu.thread_id x
            %threads = gpu.block_dim x
            %lane = gpu.lane_id
            %lanes = gpu.subgroup_size : index
            {self.loop}
            {self.barrier}
            %a = gpu.subgroup_mma_load_matrix %staged[%c0, {self.k}]
                {{leadDimension = {self.row} : index}} : !staged -> !a
            %b = gpu.subgroup_mma_load_matrix %B[%c0, %c0] {{leadDimension = 8 : index}} : !B -> !b
            %c = gpu.subgroup_mma_load_matrix %out[%c0, %c0]
                {{leadDimension = 8 : index}} : !out -> !c
            %d = gpu.subgroup_mma_compute %a, %b, %c : !a, !b -> !c
            gpu.subgroup_mma_store_matrix %d, %out[%c0, %c0]
                {{leadDimension = 8 : index}} : !c, !out
            gpu.return
          }}
        }}"""


WIDENED = {
    "shared by threads": Staging(),
    "shared by lanes": Staging(flat("%lane", "%lanes")),
    "shifts and masks": Staging(flat(cut=("shrui %n, %c5", "andi %n, %c31"))),
    "signed division": Staging(flat(cut=("divsi %n, %c32", "remsi %n, %c32"))),
    "a row for each thread": Staging(nested()),
    "each row shared": Staging(nested("%c0 to %c8 step %c1", "%thread to %c32 step %threads")),
    "an affine index": Staging(flat() + affine("(i * 8 + j * 16) mod 32"), k="%k"),
    "bytes": Staging(element="i8"),
    "bytes by rows": Staging(nested(), element="i8"),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", WIDENED)
def test_the_product_is_the_same(case, target):
    staging, rng = WIDENED[case], np.random.default_rng(0)
    dtype = ELEMENTS[staging.element][0]
    A, B = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(8, 64), (8, 8)])
    lanes = 16 // A.itemsize
    widened = passloom.Pipeline("loom-widen-tile-buffers").run(staging.source)
    assert f"memref<8x{48 // lanes}xvector<{lanes}x{staging.element}>" in str(widened)
    for source, argument in (staging.source, A), (widened, A.reshape(8, -1, lanes)):
        out = np.zeros((8, 8), np.float32 if dtype == np.float16 else np.int32)
        passloom.compile(source, target=target)(argument, B, out)
        np.testing.assert_array_equal(out, A[:, 32:40].astype(int) @ B.astype(int))


def test_an_affine_copy_is_widened_once_it_is_lowered():
    loops = """affine.for %i = 0 to 8 { affine.for %j = 0 to 32 {
      %element = affine.load %A[%i, %j + 16] : !A
      affine.store %element, %staged[%i, %j] : !staged } }"""
    widened = passloom.Pipeline("lower-affine,loom-widen-tile-buffers").run(Staging(loops).source)
    A, out = np.arange(512, dtype=np.float16).reshape(8, 64), np.zeros((8, 8), np.float32)
    passloom.compile(widened)(A.reshape(8, 8, 8), np.eye(8, dtype=np.float16), out)
    np.testing.assert_array_equal(out, A[:, 32:40])


def test_an_argument_need_not_be_aligned_to_its_vectors():
    widened = passloom.Pipeline("loom-widen-tile-buffers").run(Staging().source)
    A, out = np.arange(513, dtype=np.float16)[1:].reshape(8, 64), np.zeros((8, 8), np.float32)
    passloom.compile(widened)(A.reshape(8, 8, 8), np.eye(8, dtype=np.float16), out)
    np.testing.assert_array_equal(out, A[:, 32:40])


def test_a_declared_block_size_makes_a_constant_step_a_share():
    staging = Staging(flat(step="%c32"), attributes="known_block_size = array<i32: 32, 1, 1>")
    widened = passloom.Pipeline("loom-widen-tile-buffers").run(staging.source)
    A, out = np.arange(512, dtype=np.float16).reshape(8, 64), np.zeros((8, 8), np.float32)
    passloom.compile(widened)(A.reshape(8, 8, 8), np.eye(8, dtype=np.float16), out)
    np.testing.assert_array_equal(out, A[:, 32:40])


DECLINED = [
    ("the rows of memref<8x60xf16> may not be whole vectors", Staging(source_row=60)),
    ("the rows of memref<8x?xf16> may not be whole vectors", Staging(source_row="?")),
    ("the last index may not be a multiple of 16", Staging(element="i8", k="%c8")),
    ("the last index may not be a multiple of 8", Staging(k="%lanes")),
    ("the last index may not be a multiple of 8", Staging(flat() + affine("i * 4"), k="%k")),
    ("bounds may not be multiples of 8", Staging(flat(stop="%c250"))),
    ("bounds may not be multiples of 8", Staging(nested(columns="%c4 to %c32 step %c1"))),
    ("must step by 1", Staging(nested(columns="%c0 to %c32 step %c2"))),
    ("must step by 1", Staging(flat(step="%c32"))),
    ("may not cover an aligned run", Staging(flat(cut=("remui %n, %c8", "divui %n, %c8")))),
    ("may not cover an aligned run", Staging(flat(cut=("divui %n, %c31", "remui %n, %c31")))),
    ("may not cover an aligned run", Staging(nested(body=copy(source_column="%c0")))),
    (
        "may not cover an aligned run",
        Staging(nested(body="%j = arith.addi %column, %c4 : index" + copy(source_column="%j"))),
    ),
    ("may not agree on it", Staging(nested(columns="%thread to %c32 step %threads"))),
    (
        "may not agree on it",
        Staging(f"%few = arith.cmpi ult, %thread, %c4 : index scf.if %few {{ {flat()} }}"),
    ),
    (
        "may not agree on it",
        Staging(
            f"%me = gpu.lane_id %few = arith.cmpi ult, %me, %c4 : index scf.if %few {{ {flat()} }}"
        ),
    ),
    ("no barrier parts", Staging(barrier="")),
    ("no barrier parts", Staging(f"scf.for %again = %c0 to %c2 step %c1 {{ {flat()} }}")),
    ("no loop copies to or from it", Staging("")),
    (
        "this 'memref.load' is neither a tile access nor part of a copy loop",
        Staging(flat() + "%first = memref.load %A[%c0, %c0] : !A"),
    ),
]


@pytest.mark.parametrize(("reason", "staging"), DECLINED, ids=[each[0] for each in DECLINED])
def test_it_declines(reason, staging, caplog):
    with caplog.at_level(logging.WARNING, "passloom"):
        module = passloom.Pipeline("loom-widen-tile-buffers{explain}").run(staging.source)
    assert reason in caplog.text
    assert str(module) == str(passloom.Pipeline().run(staging.source))
