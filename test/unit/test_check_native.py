"""The checker on programs that are lowered past the interpreter."""

from pathlib import Path

import numpy as np
import pytest

from passloom.check import Kind
from support.formats import FORMATS, rank_of, tensor_type
from support.rewriting import Rewrite

EXAMPLES = Path(__file__).parents[2] / "examples"

STORE = """
func.func @store(%out: memref<4xi32>, %value: i32) {
  %at = arith.constant 3 : index
  memref.store %value, %out[%at] : memref<4xi32>
  return
}"""


def identities(types):
    functions = (
        f"func.func @f{number}(%x: {of}) -> {of} {{ return %x : {of} }}"
        for number, of in enumerate(types)
    )
    return "\n".join(functions)


def sparse_types(names):
    elements, widths = ["f64", "i32", "complex<f32>", "i8", "f16"], [0, 8, 32, 16]
    return [
        tensor_type([None] * rank_of(name), elements[n % 5], name, widths[n % 4])
        for n, name in enumerate(names)
    ]


def assert_same_natively(verdict):
    assert (verdict.kind, verdict.ran_natively) == (Kind.SAME, True), str(verdict)


def test_dense_values_cross_to_native_code_and_back(checker):
    types = ["i1", "i8", "index", "complex<f32>", "vector<4xf32>", "vector<2x8xi16>"]
    types += ["tensor<f32>", "tensor<?x3xi1>", "memref<?x?xcomplex<f64>>", "memref<2xvector<4xi8>>"]
    types += [
        "memref<2x3xf32, strided<[8, 2], offset: 5>>",
        "memref<?xi8, strided<[?], offset: ?>>",
    ]
    several = """
    func.func @abs(%a: i8, %b: tensor<?xf64>, %c: i1) -> (i1, tensor<?xf64>, i8) {
      return %c, %b, %a : i1, tensor<?xf64>, i8
    }
    // Alone, either would be tried on all of its 65,536 values.
    func.func @halves(%a: ui16, %b: f16) -> (f16, ui16) { return %b, %a : f16, ui16 }"""
    assert_same_natively(checker.check(identities(types) + several, "loom-lower"))


def test_every_sparse_format_crosses_as_buffers(checker):
    assert_same_natively(checker.check(identities(sparse_types(FORMATS)), "loom-lower"))


def test_sparse_formats_cross_as_objects_of_the_runtime_library(checker):
    names = ["csr", "dcsc", "coo", "coo-aos", "loose", "rows", "bsr", "bsc", "csf-kij", "2:4"]
    types = [tensor_type([None] * rank_of(name), "f32", name, 16) for name in names]
    assert_same_natively(checker.check(identities(types), "sparsifier"))


@pytest.mark.parametrize(
    ("example", "passes"),
    [
        ("spmv", "sparsifier"),
        ("add", "sparsifier"),
        ("sddmm", "sparsifier{enable-runtime-library=false}"),
        ("spgemm", "loom-lower{threads=2}"),
        ("spmv", "loom-lower{library}"),
        ("spmv", "loom-sparsify,loom-iteration-to-scf,sparse-tensor-codegen"),
        ("add", "loom-sparsify,loom-iteration-to-scf,loom-lower-storage"),
    ],
)
def test_pipelines_that_change_the_signature(checker, example, passes):
    assert_same_natively(checker.check(EXAMPLES / f"{example}.mlir", passes))


@pytest.mark.parametrize("lanes", [8, 64])
def test_a_schedule_for_other_subgroups_runs_with_those(checker, lanes):
    passes = f"loom-lower{{target=vulkan subgroup-size={lanes} until=scheduled}}"
    assert_same_natively(checker.check(EXAMPLES / "spmv.mlir", passes, quick=True))


def test_a_column_past_the_end_does_not_branch_on_what_another_lane_writes(checker):
    """Lanes take four columns each, of six. The search skips zeros while its state stays."""
    A, least, at = tensor_type([2, 2], "i32", "csr"), "tensor<2x6xi32>", "tensor<2x6xindex>"
    program = f"""
    #matrix = affine_map<(i, k, j) -> (i, j)>
    #result = affine_map<(i, k, j) -> (i, k)>
    func.func @f(%A: {A}, %B: {least}, %least: {least}, %at: {at}) -> ({least}, {at}) {{
      %found:2 = linalg.generic {{indexing_maps = [#matrix, #result, #result, #result],
          iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%A, %B : {A}, {least}) outs(%least, %at : {least}, {at}) {{
      ^bb0(%a: i32, %b: i32, %best: i32, %where: index):
        %sum = arith.addi %a, %b : i32
        %wins = arith.cmpi sge, %best, %sum : i32
        %j = linalg.index 2 : index
        %value = arith.select %wins, %sum, %best : i32
        %index = arith.select %wins, %j, %where : index
        linalg.yield %value, %index : i32, index
      }} -> ({least}, {at})
      return %found#0, %found#1 : {least}, {at}
    }}"""
    passes = "loom-lower{target=vulkan subgroup-size=8 until=scheduled}"
    assert_same_natively(checker.check(program, passes, quick=True))


def test_an_interleaved_sum_inside_another_keeps_the_outer_fact(checker):
    levels = "i : compressed, j floordiv 2 : compressed, j mod 2 : compressed"
    A = f"tensor<2x4xf64, #sparse_tensor.encoding<{{map = (i, j) -> ({levels})}}>>"
    x, y = "tensor<4xf64>", "tensor<2xf64>"
    program = f"""
    func.func @f(%A: {A}, %x: {x}, %y: {y}) -> {y} {{
      %sum = linalg.matvec ins(%A, %x : {A}, {x}) outs(%y : {y}) -> {y}
      return %sum : {y}
    }}"""
    given = [np.ones((2, 4)), np.arange(4.0), np.zeros(2)]
    assert_same_natively(checker.check(program, "loom-lower", arguments=[given]))


def test_a_load_that_only_steers_a_scatter_is_no_update(checker):
    program = """
    func.func @f(%keys: memref<3xi32>, %sum: memref<complex<f64>>, %term: complex<f64>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      scf.for %i = %c0 to %c2 step %c1 {
        %next = arith.addi %i, %c1 : index
        %key = memref.load %keys[%i] : memref<3xi32>
        %later = memref.load %keys[%next] : memref<3xi32>
        vector.print %key : i32
        %rises = arith.cmpi slt, %key, %later : i32
        scf.if %rises {
          %old = memref.load %sum[] : memref<complex<f64>>
          %new = complex.add %old, %term : complex<f64>
          memref.store %new, %sum[] : memref<complex<f64>>
        }
      } {loom.scatter = "complex.add"}
      return
    }"""
    given = [np.int32([1, 2, 3]), np.zeros((), complex), 1j]
    assert checker.check(program, "cse", arguments=[given]).kind is Kind.SAME


def test_joining_dense_tensors_keeps_a_negative_zero(checker):
    program = """
    func.func @f(%x: tensor<1xf64>) -> tensor<2xf64> {
      %both = sparse_tensor.concatenate %x, %x {dimension = 0 : index}
        : tensor<1xf64>, tensor<1xf64> to tensor<2xf64>
      return %both : tensor<2xf64>
    }"""
    assert_same_natively(checker.check(program, "loom-lower", arguments=["@f([-0.0])"]))


def test_a_tensor_that_becomes_a_buffer_is_still_interpreted(checker):
    passes = "one-shot-bufferize{bufferize-function-boundaries}"
    verdict = checker.check(identities(["tensor<?x2xf32>"]), passes)
    assert (verdict.kind, verdict.changed, verdict.ran_natively) == (Kind.SAME, True, False)


def test_a_kernel_is_launched(checker):
    program = """
    gpu.module @device {
      gpu.func @number(%out: memref<32xindex>) kernel {
        %thread = gpu.thread_id x
        memref.store %thread, %out[%thread] : memref<32xindex>
        gpu.return
      }
    }"""
    assert checker.check(program, "loom-tiles-to-vector").kind is Kind.SAME
    assert_same_natively(checker.check(program, "loom-lower"))
    verdict = checker.check(program, [Rewrite(old="thread_id", new="block_id"), "loom-lower"])
    assert (verdict.cause, verdict.entry) == ("lost write", "device::number")


def test_native_execution_can_be_asked_for(checker):
    passes = "loom-sparsify"
    assert not checker.check(EXAMPLES / "spmv.mlir", passes).ran_natively
    assert_same_natively(checker.check(EXAMPLES / "spmv.mlir", passes, native=True))


@pytest.mark.parametrize(
    ("index", "words"), [(4, "it writes outside argument 0"), (2**44, "it crashed (SIGSEGV)")]
)
def test_a_stray_store_in_native_code(checker, index, words):
    stray = Rewrite(old="constant(3 : index)", new=f"constant({index} : index)")
    verdict = checker.check(STORE, ["convert-to-llvm", stray, "cse"])
    assert (verdict.kind, verdict.guilty_pass) == (Kind.DIFFERENT, "test-rewrite")
    assert words in str(verdict)


def test_memory_that_was_never_written_is_not_zero(checker):
    program = """
    func.func @zero() -> memref<i64> {
      %zero = arith.constant 0 : i64
      %cell = memref.alloc() : memref<i64>
      memref.store %zero, %cell[] : memref<i64>
      return %cell : memref<i64>
    }"""
    verdict = checker.check(program, ["convert-to-llvm", Rewrite(old="llvm.store", new="//")])
    assert verdict.cause == "result"


def test_a_sparse_result_must_keep_the_promises_of_its_format(checker):
    unordered, ordered = (tensor_type([3, 3], "i32", name) for name in ("csr-unordered", "csr"))
    program = f"""
    func.func @sort(%x: {unordered}) -> {ordered} {{
      %y = sparse_tensor.convert %x : {unordered} to {ordered}
      return %y : {ordered}
    }}"""
    skip = Rewrite(old="compressed(nonordered)", new="compressed")
    assert checker.check(program, "loom-lower").kind is Kind.SAME
    verdict = checker.check(program, [skip, "canonicalize", "loom-lower"])
    assert "returns a broken sparse tensor" in str(verdict)
    assert "are not sorted" in str(verdict)


def test_an_original_that_the_interpreter_lacks_is_compiled(checker):
    program = """
    func.func @count(%x: i32) -> i32 {
      %y = llvm.intr.bswap(%x) : (i32) -> i32
      %z = arith.addi %y, %x : i32
      vector.print %z : i32
      return %y : i32
    }"""
    assert_same_natively(checker.check(program, "convert-arith-to-llvm"))
    verdict = checker.check(program, Rewrite(old="addi", new="subi"))
    assert verdict.cause == "printed output"
    assert "the original ran as native code" in str(verdict)


def test_a_masked_product_is_sorted_though_its_mask_is_not(checker):
    mask, csr = (tensor_type([4, 4], "i32", name) for name in ("csr-unordered", "csr"))
    maps = ", ".join(
        f"affine_map<(i, j, k) -> ({each})>" for each in ("i, j", "i, k", "k, j", "i, j")
    )
    program = f"""
    func.func @masked(%M: {mask}, %A: {csr}, %B: {csr}) -> {csr} {{
      %empty = tensor.empty() : {csr}
      %C = linalg.generic {{
        indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]
      }} ins(%M, %A, %B : {mask}, {csr}, {csr}) outs(%empty : {csr}) {{
      ^bb0(%m: i32, %a: i32, %b: i32, %sum: i32):
        %ab = arith.muli %a, %b : i32
        %term = arith.muli %m, %ab : i32
        %more = arith.addi %sum, %term : i32
        linalg.yield %more : i32
      }} -> {csr}
      return %C : {csr}
    }}"""
    verdict = checker.check(program, "loom-sparsify")
    assert verdict, str(verdict)


def test_positions_of_a_packed_argument_have_no_sign(checker):
    source = """
    !T = tensor<12x20xf64, #loom.format<{posWidth = 8,
        map = "(i, j) -> (i : offsets(8), j : compressed)"}>>
    func.func @f(%A: !T, %x: tensor<20xf64>, %y: tensor<12xf64>) -> tensor<12xf64> {
      %r = linalg.matvec ins(%A, %x : !T, tensor<20xf64>) outs(%y : tensor<12xf64>)
          -> tensor<12xf64>
      return %r : tensor<12xf64>
    }"""
    full = [np.ones((12, 20)), np.ones(20), np.ones(12)]
    assert checker.check(source, "loom-lower", arguments=[full])


@pytest.mark.parametrize(("combiner", "term"), [("xori", "%x"), ("ori", "%true")])
@pytest.mark.parametrize("then", ["", ",loom-vectorize", ",loom-vectorize,canonicalize"])
def test_a_scatter_into_bools_keeps_its_fact_as_bytes(checker, combiner, term, then):
    source = """
    func.func @f(%x: i1) -> i1 {
      %flags = memref.alloca() : memref<4xi1>
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %true = arith.constant true
      scf.for %j = %c0 to %c4 step %c1 {
        memref.store %x, %flags[%j] : memref<4xi1>
      }
      scf.for %i = %c0 to %c4 step %c1 {
        scf.for %j = %c0 to %c4 step %c1 {
          %old = memref.load %flags[%j] : memref<4xi1>
          %new = COMBINER %old, TERM : i1
          memref.store %new, %flags[%j] : memref<4xi1>
        } {loom.parallel}
      } {loom.scatter = "COMBINER"}
      %last = memref.load %flags[%c0] : memref<4xi1>
      return %last : i1
    }"""
    source = source.replace("COMBINER", f"arith.{combiner}").replace("TERM", term)
    verdict = checker.check(source, "canonicalize,loom-widen-bools" + then)
    assert verdict, str(verdict)
