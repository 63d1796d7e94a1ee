"""Arrays that share memory, given for two memrefs: the right values, or an error."""

import json
import shutil

import numpy as np
import pytest

import passloom
from support.formats import tensor_type

M, T = "memref<?xf64>", "tensor<?xf64>"
STRIDED = "memref<?xf64, strided<[?], offset: ?>>"
CSR = tensor_type([None] * 2, "f64", "csr")
SWAP = np.array([[0.0, 1], [1, 0]])

PRODUCT = f"""
func.func @f(%A: {CSR}, %from: {M}, %to: {M}) {{
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %rows = tensor.dim %A, %c0 : {CSR}
  %x = bufferization.to_tensor %from restrict : {M} to {T}
  %zeros = tensor.splat %zero[%rows] : {T}
  %y = linalg.matvec ins(%A, %x : {CSR}, {T}) outs(%zeros : {T}) -> {T}
  bufferization.materialize_in_destination %y in restrict writable %to : ({T}, {M}) -> ()
  return
}}"""
MATVEC = f"linalg.matvec ins(%A, %from : memref<?x?xf64>, {M}) outs(%to : {M})"
PARAMETERS = f"%A: memref<?x?xf64>, %from: {M}, %to: {M}"
ON_BUFFERS = f"func.func @f({PARAMETERS}) {{ {MATVEC} return }}"
IN_A_CALLEE = f"""
func.func private @g({PARAMETERS}) {{ {MATVEC} return }}
func.func @f({PARAMETERS}) {{
  call @g(%A, %from, %to) : (memref<?x?xf64>, {M}, {M}) -> ()
  return
}}"""
THROUGH_A_BRANCH = f"""
func.func @f(%A: memref<?x?xf64>, %from: {M}, %out: {M}) {{
  %cast = memref.cast %out : {M} to memref<2xf64>
  cf.br ^next(%cast : memref<2xf64>)
^next(%fixed: memref<2xf64>):
  %to = memref.cast %fixed : memref<2xf64> to {M}
  {MATVEC}
  return
}}"""
ADD = f"""
func.func @f(%x: {STRIDED}, %y: {STRIDED}, %z: {STRIDED}) {{
  linalg.add ins(%x, %y : {STRIDED}, {STRIDED}) outs(%z : {STRIDED})
  return
}}"""
SHIFT = f"""
func.func @f(%from: {M}, %to: {M}) {{
  %c0 = arith.constant 0 : index
  %size = memref.dim %from, %c0 : {M}
  affine.for %i = 0 to %size {{
    %value = memref.load %from[%i] : {M}
    memref.store %value, %to[%i] : {M}
  }}
  return
}}"""

needs_linker = pytest.mark.skipif(not shutil.which("ld"), reason="exporting needs binutils' ld")


def check_product(kernel):
    memory = np.array([1.0, 2, 0, 0])
    for target in (memory[:2], memory[1:3]):
        with pytest.raises(passloom.PassloomError, match=r"argument 2 .* overlaps argument 1"):
            kernel(SWAP, memory[:2], target)
    assert memory.tolist() == [1, 2, 0, 0]
    kernel(SWAP, memory[:2], memory[2:])
    assert memory.tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize(
    "source",
    [PRODUCT, ON_BUFFERS, IN_A_CALLEE, THROUGH_A_BRANCH],
    ids=["restrict", "buffers", "callee", "branch"],
)
def test_a_product_refuses_to_overwrite_its_input(source):
    check_product(passloom.compile(source))


def test_an_elementwise_op_works_in_place_but_not_shifted():
    add, x = passloom.compile(ADD), np.arange(8.0)
    add(x, x, x[:])
    assert x.tolist() == list(range(0, 16, 2))
    add(x[:4], x[1:5], out := np.empty(4))
    assert out.tolist() == [2, 6, 10, 14]
    add(x[::2], x[::2], x[1::2])
    assert x.tolist() == [0, 0, 4, 8, 8, 16, 12, 24]
    for source, target in [(x[:-1], x[1:]), (x, x[::-1])]:
        with pytest.raises(passloom.PassloomError, match=r"\(%z\): it overlaps argument 0 \(%x\)"):
            add(source, source, target)


def test_tensors_that_are_only_read_may_overlap():
    dot = passloom.compile(f"""
        func.func @f(%a: {M}, %b: {M}, %start: tensor<f64>) -> tensor<f64> {{
          %x = bufferization.to_tensor %a restrict : {M} to {T}
          %y = bufferization.to_tensor %b restrict : {M} to {T}
          %sum = linalg.dot ins(%x, %y : {T}, {T}) outs(%start : tensor<f64>) -> tensor<f64>
          return %sum : tensor<f64>
        }}""")
    x = np.array([1.0, 2, 3])
    assert (dot(x, x, 0.0), dot(x[1:], x[:-1], 0.0)) == (14, 8)


def test_loads_and_stores_keep_their_order():
    x = np.arange(1.0, 100)
    passloom.compile(SHIFT)(x[:-1], x[1:])
    assert (x == 1).all()


@needs_linker
def test_a_bundle_knows_what_may_overlap(tmp_path):
    passloom.compile(SHIFT).export(tmp_path)
    x = np.arange(1.0, 100)
    passloom.load_kernel(tmp_path)(x[:-1], x[1:])
    assert (x == 1).all()

    passloom.compile(PRODUCT).export(tmp_path)
    check_product(passloom.load_kernel(tmp_path))
    description = json.loads((tmp_path / "kernel.json").read_text())
    del description["signature"]["conflicts"], description["signature"]["digest"]
    (tmp_path / "kernel.json").write_text(json.dumps(description))
    check_product(passloom.load_kernel(tmp_path))
