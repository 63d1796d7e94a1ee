"""Reshapes that upstream aborts on, or folds into what it cannot lower."""

import numpy as np
import pytest

import passloom
from passloom import PassloomError
from support.formats import tensor_type


@pytest.mark.parametrize("name", [None, "csf"])
def test_a_dimension_splits_into_several_of_dynamic_size(name):
    of = tensor_type((None, 2, None), "f64", name)
    kernel = passloom.compile(f"""
        func.func @f(%x: tensor<?xf64>, %m: index, %n: index) -> {of} {{
          %r = tensor.expand_shape %x [[0, 1, 2]] output_shape [%m, 2, %n] : tensor<?xf64> into {of}
          return %r : {of}
        }}""")
    result = kernel(np.arange(24.0), 3, 4)
    assert np.array_equal(result.toarray() if name else result, np.arange(24).reshape(3, 2, 4))
    for sizes in ((3, 5), (-3, -4), (2**62 + 3, 4)):
        with pytest.raises(PassloomError, match=r"'tensor.expand_shape' needs"):
            kernel(np.arange(24.0), *sizes)


def test_a_strided_view_splits_too():
    kernel = passloom.compile("""
        !View = memref<?x?xf64, strided<[?, ?], offset: ?>>
        !Split = memref<?x?x?xf64, strided<[?, ?, ?], offset: ?>>
        func.func @f(%x: !View, %m: index, %n: index, %out: memref<?x?x?xf64>) {
          %c0 = arith.constant 0 : index
          %rows = memref.dim %x, %c0 : !View
          %r = memref.expand_shape %x [[0], [1, 2]] output_shape [%rows, %m, %n] : !View into !Split
          memref.copy %r, %out : !Split to memref<?x?x?xf64>
          return
        }""")
    view, out = np.arange(60.0).reshape(5, 12)[1::2, 1::2], np.zeros((2, 2, 3))
    kernel(view, 2, 3, out)
    assert np.array_equal(out, view.reshape(2, 2, 3))


@pytest.mark.parametrize(
    ("element", "source", "expected"),
    [
        ("f32", "arith.constant dense<[[0.0, 8.0], [9.0, 0.0]]>", [0, 8, 9, 0]),
        ("complex<f32>", "arith.constant dense<(1.0, 2.0)>", [1 + 2j] * 4),
        ("f32", "tensor.from_elements %x, %x, %x, %x", [5] * 4),
    ],
)
def test_a_constant_is_reshaped_into_a_sparse_type(element, source, expected):
    dense, line, row = (
        tensor_type(shape, element, name)
        for shape, name in (((2, 2), None), ((4,), "vector"), ((1, 4), "csr"))
    )
    kernel = passloom.compile(f"""
        func.func @f(%x: f32) -> ({line}, {row}) {{
          %grid = {source} : {dense}
          %line = tensor.collapse_shape %grid [[0, 1]] : {dense} into {line}
          %shape = arith.constant dense<[1, 4]> : tensor<2xindex>
          %row = tensor.reshape %grid(%shape) : ({dense}, tensor<2xindex>) -> {row}
          return %line, %row : {line}, {row}
        }}""")
    assert [each.toarray().tolist() for each in kernel(5)] == [expected, [expected]]


def test_a_slice_with_computed_strides_drops_one_of_two_sizes_of_1():
    kernel = passloom.compile("""
    func.func @f(%t: tensor<3x4xi32>) -> (tensor<1xi32>, tensor<3x4xi32>) {
      %two = arith.constant 2 : index
      %three = arith.constant 3 : index
      %s = tensor.extract_slice %t[1, 2] [1, 1] [%two, %three] : tensor<3x4xi32> to tensor<1xi32>
      %u = tensor.insert_slice %s into %t[0, 0] [1, 1] [%three, %two]
          : tensor<1xi32> into tensor<3x4xi32>
      return %s, %u : tensor<1xi32>, tensor<3x4xi32>
    }""")
    part, whole = kernel(np.arange(12, dtype=np.int32).reshape(3, 4))
    assert (part.tolist(), whole.ravel().tolist()) == ([6], [6, *range(1, 12)])


@pytest.mark.parametrize("target", ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_the_corner_of_a_matrix_keeps_its_rows_apart(target):
    kernel = passloom.compile(
        """
        !Any = tensor<?x?xf32>
        func.func @f(%x: !Any, %y: tensor<3x4xf32>, %m: index, %n: index) -> (!Any, !Any, !Any) {
          %given = tensor.extract_slice %x[0, 0] [%m, %n] [1, 1] : !Any to !Any
          %sum = arith.addf %x, %x : !Any
          %own = tensor.extract_slice %sum[0, 0] [%m, %n] [2, 1] : !Any to !Any
          %fixed = tensor.extract_slice %y[0, 0] [2, 3] [1, 1] : tensor<3x4xf32> to tensor<2x3xf32>
          %cast = tensor.cast %fixed : tensor<2x3xf32> to !Any
          return %given, %own, %cast : !Any, !Any, !Any
        }""",
        target=target,
    )
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    np.testing.assert_array_equal(kernel(x, x, 2, 3), [x[:2, :3], 2 * x[::2, :3], x[:2, :3]])


def test_a_buffer_with_gaps_as_a_tensor():
    kernel = passloom.compile("""
        !View = memref<?x?xf64, strided<[?, 1]>>
        func.func @f(%x: !View) -> tensor<?x?xf64> {
          %r = bufferization.to_tensor %x : !View to tensor<?x?xf64>
          return %r : tensor<?x?xf64>
        }""")
    view = np.arange(12.0).reshape(3, 4)[:, :3]
    np.testing.assert_array_equal(kernel(view), view)


def test_a_reversed_view_in_an_unrolled_product():
    kernel = passloom.compile("""
        !X = tensor<4x3xi32>
        func.func @f(%a: tensor<4x4xi32>, %x: !X) -> !X {
          %back = tensor.extract_slice %x[0, 2] [4, 3] [1, -1] : !X to !X
          %r = linalg.matmul ins(%a, %back : tensor<4x4xi32>, !X) outs(%x : !X) -> !X
          return %r : !X
        }""")
    a, x = np.arange(16, dtype=np.int32).reshape(4, 4), np.arange(12, dtype=np.int32).reshape(4, 3)
    np.testing.assert_array_equal(kernel(a, x), x + a @ x[:, ::-1])
