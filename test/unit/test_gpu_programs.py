"""Whole functions on a GPU's schedule: loops around kernels, guards, and what it must refuse."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from support.formats import tensor_type
from support.gpu_schedules import on_cpu, on_lavapipe
from support.kernels import generic, reduction_of_sums, sum_of_products

EXAMPLES = Path(__file__).parents[2] / "examples"
CSR = tensor_type([None] * 2, "f64", "csr", 32)


@pytest.fixture(params=[on_cpu, pytest.param(on_lavapipe, marks=pytest.mark.vulkan)])
def compile(request):
    return request.param


def test_conjugate_gradient(compile, caplog):
    A = scipy.sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(301, 301))
    x = compile(EXAMPLES / "conjugate_gradient.mlir")(A, np.ones(301), 50)
    np.testing.assert_allclose(A @ x, 1)
    assert "GPU" not in caplog.text and "host" not in caplog.text


def test_pagerank(compile):
    links = scipy.sparse.random_array((90, 90), density=0.05, rng=0).toarray() > 0
    P = links / np.maximum(links.sum(axis=1, keepdims=True), 1)
    google = 0.85 * P + (1 - 0.85 * P.sum(axis=1, keepdims=True)) / 90
    expected = np.linalg.matrix_power(google, 256)[0]
    np.testing.assert_allclose(compile(EXAMPLES / "pagerank.mlir")(P, 0.85, 1e-12), expected)


def test_a_memref_is_written_in_place(compile):
    y = np.full(2, np.nan)
    compile(EXAMPLES / "spmv_into.mlir")([[1, 0, 2], [0, 0, 0]], [1, 2, 3], y)
    assert y.tolist() == [7, 0]


GATHER = """
func.func @gather(%x: tensor<?xf32>, %at: tensor<?xi32>, %by: i32, %y: tensor<?xf32>)
    -> tensor<?xf32> {
  %r = linalg.map ins(%at : tensor<?xi32>) outs(%y : tensor<?xf32>) (%i: i32, %unused: f32) {
    %quotient = arith.divsi %i, %by : i32
    %index = arith.index_cast %quotient : i32 to index
    %found = tensor.extract %x[%index] : tensor<?xf32>
    linalg.yield %found : f32
  }
  return %r : tensor<?xf32>
}"""


def test_guards_in_a_kernel_give_the_errors_of_the_cpu(compile):
    kernel, x, y = compile(GATHER), np.arange(5, dtype=np.float32), np.zeros(300, np.float32)
    at = np.arange(300, dtype=np.int32) % 10
    np.testing.assert_array_equal(kernel(x, at, 2, y), x[at // 2])
    for arguments in (x, np.where(np.arange(300) == 217, 2**30, at), 2, y), (x, at, 0, y):
        with pytest.raises(passloom.PassloomError) as expected:
            passloom.compile(GATHER)(*arguments)
        with pytest.raises(passloom.PassloomError) as found:
            kernel(*arguments)
        assert str(found.value) == str(expected.value)


def test_a_loop_in_order_gets_one_thread_and_a_remark(compile, caplog):
    kernel = compile(f"""
    func.func @first_above(%x: tensor<?xf32>, %limit: f32) -> index {{  // {compile.__name__}
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %end = scf.while (%i = %c0) : (index) -> index {{
        %element = tensor.extract %x[%i] : tensor<?xf32>
        %goes_on = arith.cmpf ole, %element, %limit : f32
        scf.condition(%goes_on) %i : index
      }} do {{
      ^bb0(%i: index):
        %next = arith.addi %i, %c1 : index
        scf.yield %next : index
      }}
      return %end : index
    }}""")
    assert "one thread of the GPU runs this loop" in caplog.text
    assert kernel([1, 2, 7, 3], 5) == 2
    with pytest.raises(passloom.PassloomError, match="but they are 4 and 4"):
        kernel([1, 2, 7, 3], 9)


def test_constants_slices_elements_and_several_results(compile):
    kernel = compile("""
    func.func @f(%x: tensor<4x6xf32>, %i: index) -> (tensor<4x6xf32>, tensor<4xi32>, f32) {
      %weights = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
      %corner = tensor.extract_slice %x[1, 0] [2, 3] [2, 2] : tensor<4x6xf32> to tensor<2x3xf32>
      %product = linalg.matmul ins(%weights, %corner : tensor<2x2xf32>, tensor<2x3xf32>)
                               outs(%corner : tensor<2x3xf32>) -> tensor<2x3xf32>
      %y = tensor.insert_slice %product into %x[0, 3] [2, 3] [1, 1]
          : tensor<2x3xf32> into tensor<4x6xf32>
      %least = arith.constant dense<-1.0e9> : tensor<4xf32>
      %nowhere = arith.constant dense<-1> : tensor<4xi32>
      %best:2 = linalg.generic {
        indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
                         affine_map<(i, j) -> (i)>],
        iterator_types = ["parallel", "reduction"]
      } ins(%y : tensor<4x6xf32>) outs(%least, %nowhere : tensor<4xf32>, tensor<4xi32>) {
      ^bb0(%a: f32, %most: f32, %where: i32):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i32
        %is_more = arith.cmpf ogt, %a, %most : f32
        %new_most = arith.select %is_more, %a, %most : f32
        %new_where = arith.select %is_more, %here, %where : i32
        linalg.yield %new_most, %new_where : f32, i32
      } -> (tensor<4xf32>, tensor<4xi32>)
      %one = tensor.extract %best#0[%i] : tensor<4xf32>
      %z = tensor.insert %one into %y[%i, %i] : tensor<4x6xf32>
      return %z, %best#1, %one : tensor<4x6xf32>, tensor<4xi32>, f32
    }""")
    x = np.random.default_rng(0).permutation(24).reshape(4, 6).astype(np.float32)
    y = x.copy()
    y[:2, 3:] = x[1::2, ::2] + np.array([[1, 2], [3, 4]]) @ x[1::2, ::2]
    z, where, one = kernel(x, 2)
    assert where.tolist() == y.argmax(axis=1).tolist() and one == y[2].max()
    y[2, 2] = one
    np.testing.assert_array_equal(z, y)


@pytest.mark.parametrize("format", ["csr", "coo"])
@pytest.mark.parametrize("reassociate", [True, False])
def test_a_sparse_temporary_on_a_pattern_feeds_a_transposed_product(compile, format, reassociate):
    sparse = tensor_type([None] * 2, "f64", format, 32)
    source = f"""
    func.func @f(%A: {sparse}, %x: tensor<?xf64>, %y: tensor<?xf64>) -> tensor<?xf64> {{
      %B = arith.negf %A : {sparse}
      %r = linalg.vecmat ins(%x, %B : tensor<?xf64>, {sparse})
                         outs(%y : tensor<?xf64>) -> tensor<?xf64>
      return %r : tensor<?xf64>
    }}"""
    A, x = np.triu(np.arange(35.0).reshape(5, 7), 1), np.arange(5.0)
    np.testing.assert_array_equal(compile(source, reassociate)(A, x, np.ones(7)), 1 - x @ A)


@pytest.mark.parametrize("given", [np.asarray, scipy.sparse.csr_array, scipy.sparse.bsr_array])
def test_the_zeros_in_a_block_stay_entries_in_a_kept_form(compile, given):
    """Two operands with different blocks cannot both be walked as they are."""
    types = [tensor_type([None] * 2, "f64", each, 32) for each in ("bsr", "bsc")]
    body = reduction_of_sums("arith.minimumf", "0x7FF0000000000000")
    source = generic("ij,ij->i", [*types, "tensor<?xf64>"], "f64", body)
    A, y = np.zeros((4, 8)), np.full(4, np.inf)
    A[0, 1] = 5
    kernel = compile(source)
    assert kernel(given(A), given(A), y).tolist() == [0, 0, np.inf, np.inf]


def test_a_reshape_reads_its_shape_from_the_device(compile):
    kernel = compile("""
    func.func @f(%x: tensor<?xf64>, %shape: tensor<2xindex>) -> tensor<?x?xf64> {
      %r = tensor.reshape %x(%shape) : (tensor<?xf64>, tensor<2xindex>) -> tensor<?x?xf64>
      %twice = arith.addf %r, %r : tensor<?x?xf64>
      return %twice : tensor<?x?xf64>
    }""")
    assert kernel(np.arange(6.0), [2, 3]).tolist() == [[0, 2, 4], [6, 8, 10]]


def test_a_sparse_convolution(compile):
    dense = "tensor<?x?xf64>"
    kernel = compile(f"""
    func.func @f(%A: {CSR}, %k: {dense}, %y: {dense}) -> {dense} {{
      %r = linalg.conv_2d ins(%A, %k : {CSR}, {dense}) outs(%y : {dense}) -> {dense}
      return %r : {dense}
    }}""")
    A = np.triu(np.arange(12.0).reshape(3, 4))
    expected = A[:, :-1] + 2 * A[:, 1:]
    np.testing.assert_array_equal(kernel(A, [[1, 2]], np.zeros((3, 3))), expected)


def test_a_switch_compares_all_64_bits(compile):
    kernel = compile("""
    func.func @f(%x: tensor<?xindex>) -> tensor<?xindex> {
      %r = linalg.map ins(%x : tensor<?xindex>) outs(%x : tensor<?xindex>) (%i: index, %_: index) {
        %c7 = arith.constant 7 : index
        %c8 = arith.constant 8 : index
        %chosen = scf.index_switch %i -> index
        case 1 { scf.yield %c7 : index }
        case 4294967298 { scf.yield %c8 : index }
        default { scf.yield %i : index }
        linalg.yield %chosen : index
      }
      return %r : tensor<?xindex>
    }""")
    assert kernel([1, 2**32 + 1, 2, 2**32 + 2]).tolist() == [7, 2**32 + 1, 2, 8]


VIEWS = """
!x = memref<?x?xf64>
!v = memref<?x?xf64, strided<[?, ?], offset: ?>>
func.func @f(%x: !x, %i: index, %j: index, %k: index, %l: index, %m: index, %n: index, %s: index) {
  %a = memref.subview %x[%i, %j] [%m, %n] [1, %s] : !x to !v
  %b = memref.subview %x[%k, %l] [%m, %n] [1, %s] : !x to !v
  OP
  return
}"""


@pytest.mark.parametrize(
    ("op", "sign"),
    [("linalg.negf ins(%a : !v) outs(%b : !v)", -1), ("memref.copy %a, %b : !v to !v", 1)],
)
def test_views_of_one_buffer_are_the_same_or_apart(compile, op, sign):
    kernel, places = compile(VIEWS.replace("OP", op)), np.arange(24).reshape(4, 6)
    for i, j, k, l, m, n, step in [  # noqa: E741
        (0, 0, 0, 1, 1, 5, 1),
        (1, 1, 0, 0, 2, 2, 1),
        (0, 5, 0, 3, 4, 2, -2),
        (1, 1, 1, 1, 2, 2, 1),
        (2, 0, 0, 0, 2, 6, 1),
        (0, 3, 1, 0, 3, 3, 1),
        (0, 0, 0, 1, 4, 3, 2),
        (0, 5, 0, 4, 4, 3, -2),
        (0, 0, 0, 1, 0, 3, 1),
    ]:
        x, expected = places.astype(float), places.astype(float)
        a, b = (places[row : row + m, column::step][:, :n] for row, column in ((i, j), (k, l)))
        if np.shares_memory(a, b) and (i, j) != (k, l):
            with pytest.raises(passloom.PassloomError, match=r"operands 0 and 1 of .* overlap"):
                kernel(x, i, j, k, l, m, n, step)
        else:
            kernel(x, i, j, k, l, m, n, step)
            expected.flat[b] = sign * a
        np.testing.assert_array_equal(x, expected)


def test_views_are_guarded_within_a_kernel(compile):
    kernel = compile("""
    !x = memref<?x8xf64>
    !v = memref<4xf64, strided<[1], offset: ?>>
    func.func @f(%x: !x, %j: index) {
      %c0 = arith.constant 0 : index
      %n = memref.dim %x, %c0 : !x
      affine.parallel (%i) = (0) to (%n) {
        %a = memref.subview %x[%i, 0] [1, 4] [1, 1] : !x to !v
        %b = memref.subview %x[%i, %j] [1, 4] [1, 1] : !x to !v
        linalg.negf ins(%a : !v) outs(%b : !v)
      }
      return
    }""")
    kernel(x := np.ones((3, 8)), 4)
    assert x.tolist() == [[1] * 4 + [-1] * 4] * 3
    with pytest.raises(passloom.PassloomError, match="overlap"):
        kernel(x, 3)


def test_a_conversion_is_refused_as_the_result_and_with_no_remark(caplog):
    csc = tensor_type([None] * 2, "f64", "csc", 32)
    convert = f"""func.func @f(%A: {CSR}) -> {csc} {{
      %B = sparse_tensor.convert %A : {CSR} to {csc}
      return %B : {csc}
    }}"""
    integers = [tensor_type([None] * 2, "i32", "csr", 32)] * 3
    for source in (
        convert,
        generic("ij,jk->ik", integers, "i32", sum_of_products(2, "i32"), blank=True),
    ):
        with pytest.raises(passloom.CompileError, match="the sparse result does not have") as error:
            passloom.compile(source, target="cuda")
        assert "is converted" not in caplog.text + str(error.value)


def test_a_dense_slice_and_a_cast_of_a_sparse_matrix(compile):
    narrow = tensor_type([None] * 2, "f32", "csr", 32)
    kernel = compile(f"""
    func.func @f(%A: {CSR}) -> (tensor<2x2xf64>, {narrow}) {{
      %part = tensor.extract_slice %A[1, 1][2, 2][1, 2] : {CSR} to tensor<2x2xf64>
      %cast = sparse_tensor.convert %A : {CSR} to {narrow}
      return %part, %cast : tensor<2x2xf64>, {narrow}
    }}""")
    A = np.triu(np.arange(12.0).reshape(3, 4))
    part, cast = kernel(A)
    assert np.array_equal(part, A[1:, 1::2])
    assert np.array_equal(cast.toarray(), A)


def test_a_new_pattern_is_an_error():
    add = generic("ij,ij->ij", [CSR] * 3, "f64", "%r = arith.addf %a, %b : f64", blank=True)
    half, whole = (tensor_type([rows, 4], "f64", "csr") for rows in (4, 8))
    stack = f"""
    func.func @f(%A: {half}) -> {whole} {{
      %B = sparse_tensor.concatenate %A, %A {{dimension = 0 : index}} : {half}, {half} to {whole}
      return %B : {whole}
    }}"""
    for source in add, stack:
        with pytest.raises(passloom.CompileError, match="does not have the pattern and the format"):
            passloom.compile(source, target="cuda")


@pytest.mark.vulkan
def test_vulkan_has_no_library_for_a_product_of_sparse_matrices():
    source = generic("ij,jk->ik", [CSR] * 3, "f64", sum_of_products(2, "f64"), blank=True)
    with pytest.raises(passloom.CompileError, match="with cuSPARSE on the target 'cuda'"):
        passloom.compile(source, target="vulkan")


def test_the_host_cannot_be_handed_a_buffer_on_the_gpu():
    source = """
    func.func private @printMemrefF32(memref<*xf32>)
    func.func @f(%x: memref<4xf32>) {
      %any = memref.cast %x : memref<4xf32> to memref<*xf32>
      call @printMemrefF32(%any) : (memref<*xf32>) -> ()
      return
    }"""
    with pytest.raises(passloom.CompileError, match="@printMemrefF32 runs on the host, but its"):
        passloom.compile(source, target="cuda")


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        (
            """%address = memref.extract_aligned_pointer_as_index %x : memref<4xf32> -> index
            %word = arith.index_cast %address : index to i64
            %pointer = llvm.inttoptr %word : i64 to !llvm.ptr
            %r = llvm.load %pointer : !llvm.ptr -> f32""",
            "'llvm.load'",
        ),
        (
            """%theirs = call @theirs() : () -> memref<f32>
            %r = memref.load %theirs[] : memref<f32>""",
            "@theirs",
        ),
    ],
)
def test_no_memory_crosses_between_the_host_and_the_gpu_unseen(body, culprit):
    source = f"""
    func.func private @theirs() -> memref<f32>
    func.func @f(%x: memref<4xf32>) -> f32 {{
      {body}
      return %r : f32
    }}"""
    with pytest.raises(passloom.CompileError, match=f"{culprit} runs on the host"):
        passloom.compile(source, target="cuda")
