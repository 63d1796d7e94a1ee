"""Changes that are easy to miss, and harmless ones that are easy to take for a fault."""

import pytest

from passloom.check import Kind
from support.rewriting import Rewrite

COUNT = """
memref.global @total : memref<1xi32> = dense<7>
func.func @count(%x: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %total = memref.get_global @total : memref<1xi32>
  %old = memref.load %total[%c0] : memref<1xi32>
  %new = arith.addi %old, %x : i32
  memref.store %new, %total[%c0] : memref<1xi32>
  return %new : i32
}"""
STRIDED = "memref<2x2xi32, strided<[?, ?], offset: ?>>"
CORNER = f"""
func.func @corner(%m: {STRIDED}) -> i32 {{
  %c1 = arith.constant 1 : index
  %x = memref.load %m[%c1, %c1] : {STRIDED}
  return %x : i32
}}"""
GUARDED = """
func.func @one(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %is_safe = arith.cmpi ne, %x, %zero : i32
  cf.assert %is_safe, "zero"
  %one = arith.divui %x, %x : i32
  return %one : i32
}"""
BITS = """
func.func @bits(%x: f64, %n: i32) -> (i64, i32) {
  %bits = arith.bitcast %x : f64 to i64
  %twice = arith.addi %n, %n : i32
  return %bits, %twice : i64, i32
}"""


def against(of, constant, op, result=None):
    return f"""
    func.func @f(%x: {of}) -> {result or of} {{
      %c = arith.constant {constant} : {of}
      %y = {op} %x, %c : {of}
      return %y : {result or of}
    }}"""


def flattened(offset, strides):
    """Reads the argument of `CORNER` as if it had this layout."""
    plain = f"memref<2x2xi32, strided<{strides}, offset: {offset}>>"
    return (
        f"%0 = memref.load %arg0[%c1, %c1] : {STRIDED}",
        f"%m = memref.reinterpret_cast %arg0 to offset: [{offset}], sizes: [2, 2], "
        f"strides: {strides} : {STRIDED} to {plain}\n%0 = memref.load %m[%c1, %c1] : {plain}",
    )


@pytest.mark.parametrize(
    ("source", "old", "new", "cause"),
    [
        (COUNT, "memref.store %2", "memref.store %1", "global"),
        (COUNT, "@count", "@renamed", "lost function"),
        (CORNER, *flattened(0, [2, 1]), "result"),
        (GUARDED, "cf.assert", "// cf.assert", "lost assertion"),
        (BITS, "arith.addi", "arith.subi", "result"),
        (against("i4", 3, "arith.maxsi"), "maxsi", "maxui", "result"),
        (against("tensor<3xbf16>", "dense<3.0>", "arith.addf"), "addf", "subf", "result"),
        (against("index", 4, "arith.divsi"), "divsi", "divui", "result"),
        (against("index", 64, "arith.cmpi slt,", "i1"), "slt", "sle", "result"),
        (against("f32", 100.0, "arith.cmpf olt,", "i1"), "olt", "ole", "result"),
        (
            against("f64", 3.0, "arith.mulf") + "func.func @half(%x: f16) { return }",
            "3.000000e+00",
            "3.001",
            "result",
        ),
    ],
)
def test_it_is_seen(checker, source, old, new, cause):
    verdict = checker.check(source, ["cse", Rewrite(old=old, new=new), "cse"])
    assert (verdict.kind, verdict.cause) == (Kind.DIFFERENT, cause), str(verdict)
    assert verdict.guilty_pass == "test-rewrite"


@pytest.mark.parametrize("of", ["i4", "i33", "vector<2xi7>", "tensor<3xi12>"])
def test_odd_widths_are_interpreted_and_never_given_to_native_code(checker, of):
    source = against(of, "dense<1>" if "<" in of else 1, "arith.subi")
    assert checker.check(source, "canonicalize")
    verdict = checker.check(source, "sparsifier")
    assert verdict.kind is Kind.UNKNOWN and f"cannot be given {of}" in str(verdict)


def test_a_global_is_compared_in_native_code_too(checker):
    wrong = Rewrite(old="llvm.store %", new="// llvm.store %")
    verdict = checker.check(COUNT, ["convert-to-llvm", "reconcile-unrealized-casts", wrong])
    assert (verdict.cause, verdict.guilty_pass) == ("global", "test-rewrite"), str(verdict)


@pytest.mark.parametrize(
    "source",
    [
        COUNT,
        CORNER,
        CORNER.replace("[?, ?]", "[1, ?]"),
        against("vector<2x3xi32>", "dense<[[1, 2, 3], [4, 5, 6]]>", "arith.addi"),
        """
        func.func private @printMemrefF32(tensor<*xf32>)
        func.func @show(%t: tensor<4x6xf32>) {
          %part = tensor.extract_slice %t[1, 1][2, 3][1, 1] : tensor<4x6xf32> to tensor<2x3xf32>
          %any = tensor.cast %part : tensor<2x3xf32> to tensor<*xf32>
          call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
          return
        }""",
    ],
)
def test_lowering_keeps_it(checker, source):
    verdict = checker.check(source, "sparsifier")
    assert verdict and verdict.ran_natively, str(verdict)
