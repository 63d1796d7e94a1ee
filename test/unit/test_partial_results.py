"""The elements of `outs` that no iteration writes keep their values, whatever the body reads."""

import numpy as np
import pytest

import passloom

OUT = np.arange(10.0, 26).reshape(4, 4)


def assigned(at, values):
    result = OUT.copy()
    result[at] = values
    return result


@pytest.mark.parametrize(
    ("loops", "read", "written", "x", "expected"),
    [
        ("i", "i", "i, i", np.arange(4.0), assigned(np.diag_indices(4), range(4))),
        ("i", "i", "2, i + 1", np.arange(3.0), assigned(np.s_[2, 1:], range(3))),
        ("i, j", "i, j", "2 * i, j", np.ones((2, 4)), assigned(np.s_[::2], 1)),
        ("i, j, k", "i, j, k", "i, j", np.ones((4, 4, 0)), OUT),
    ],
    ids=["a diagonal", "part of a row", "a stride", "an empty loop"],
)
@pytest.mark.parametrize("is_static", [False, True], ids=["dynamic", "static"])
def test_an_output_that_the_body_does_not_read(loops, read, written, x, expected, is_static):
    X = f"tensor<{'x'.join(str(size) if is_static else '?' for size in x.shape)}xf64>"
    kinds = ", ".join(
        '"parallel"' if loop in written else '"reduction"' for loop in loops.split(", ")
    )
    kernel = passloom.compile(f"""
    func.func @f(%x: {X}, %out: tensor<4x4xf64>) -> tensor<4x4xf64> {{
      %result = linalg.generic {{iterator_types = [{kinds}], indexing_maps = [
          affine_map<({loops}) -> ({read})>, affine_map<({loops}) -> ({written})>]}}
          ins(%x : {X}) outs(%out : tensor<4x4xf64>) {{
      ^bb0(%element: f64, %old: f64):
        linalg.yield %element : f64
      }} -> tensor<4x4xf64>
      return %result : tensor<4x4xf64>
    }}""")
    np.testing.assert_array_equal(kernel(x, OUT), expected)


@pytest.mark.parametrize("source", ["%x", "%doubled"], ids=["an argument", "one that dies"])
def test_a_copy_of_a_diagonal_takes_nothing_else_from_its_input(source):
    program = """
    !T = tensor<4x4xf64>
    #diagonal = affine_map<(i) -> (i, i)>
    func.func @f(%x: !T, %out: !T) -> !T {
      %doubled = linalg.add ins(%x, %x : !T, !T) outs(%out : !T) -> !T
      %result = linalg.generic {iterator_types = ["parallel"],
          indexing_maps = [#diagonal, #diagonal]} ins(SOURCE : !T) outs(%out : !T) {
      ^bb0(%element: f64, %old: f64):
        linalg.yield %element : f64
      } -> !T
      return %result : !T
    }"""
    kernel = passloom.compile(program.replace("SOURCE", source))
    diagonal = -OUT.diagonal() * (1 if source == "%x" else 2)
    np.testing.assert_array_equal(kernel(-OUT, OUT), assigned(np.diag_indices(4), diagonal))


def test_a_new_buffer_like_such_a_result_has_its_whole_size():
    kernel = passloom.compile("""
    !T = tensor<?xf64>
    func.func @f(%x: !T, %out: !T) -> (!T, !T) {
      %spread = linalg.generic {iterator_types = ["parallel"],
          indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>]}
          ins(%x : !T) outs(%out : !T) {
      ^bb0(%element: f64, %old: f64):
        %sum = arith.addf %element, %old : f64
        linalg.yield %sum : f64
      } -> !T
      %one = arith.constant 1.0 : f64
      %ones = linalg.fill ins(%one : f64) outs(%spread : !T) -> !T
      return %spread, %ones : !T, !T
    }""")
    spread, ones = kernel(np.array([3.0, 4]), np.zeros(7))
    assert (list(spread), list(ones)) == ([3, 0, 4, 0, 0, 0, 0], [1] * 7)
