"""Affine subscripts on sparse operands, with no fallback, against plain loops and SciPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view

import passloom
from support.eager import compile_eagerly
from support.formats import random_array, tensor_type
from support.gpu_schedules import on_cpu, with_random_schedule
from support.interpreting import densely, program
from support.subscripts import Case, random_case


def as_array(result):
    return result.toarray() if hasattr(result, "toarray") else result


def check(case, kernel, random):
    for density in (0.3, 0.8, 0):
        arguments, expected = case.sample(random, density)
        np.testing.assert_array_equal(as_array(kernel(*arguments)), expected, err_msg=str(case))


def interpreted(source, passes):
    code = program(source, passes)
    return lambda *arguments: densely(code.run("kernel", list(arguments)).results[0])


@pytest.mark.parametrize("seed", range(80))
def test_random_subscripts_in_the_interpreter(seed):
    random = np.random.default_rng(seed)
    case = random_case(random)
    for passes in ("", f"loom-sparsify{{fallback=false threads=2 grain=1 slack={seed % 2 * 32}}}"):
        check(case, interpreted(case.source(), passes), random)


@pytest.mark.parametrize("seed", range(100, 120))
def test_random_subscripts_in_machine_code(seed):
    random = np.random.default_rng(seed)
    case = random_case(random)
    check(case, compile_eagerly(case.source(), threads=1 + seed % 3), random)


@pytest.mark.parametrize("seed", range(300, 320))
def test_random_subscripts_with_static_sizes(seed):
    random = np.random.default_rng(seed)
    case = random_case(random)
    arguments, expected = case.sample(random, 0.5)
    while not all(each.size for each in arguments):  # Upstream's verifier refuses an empty loop.
        arguments, expected = case.sample(random, 0.5)
    kernel = interpreted(case.source([each.shape for each in arguments]), "loom-sparsify")
    np.testing.assert_array_equal(kernel(*arguments), expected)


@pytest.mark.parametrize("seed", range(200, 204))
def test_random_subscripts_on_a_gpu(seed):
    random = np.random.default_rng(seed)
    case = random_case(random, results=False)
    check(case, with_random_schedule(random, case.source()), random)


@pytest.mark.parametrize(
    "attributes",
    [
        "loom.order = [3, 1, 2, 0]",
        "loom.tile_sizes = [2, 2, 3, 0]",
        "loom.order = [1, 0, 2, 3], loom.thread_loop = 0",
    ],
)
def test_requests(attributes):
    case = Case("2 * i + j, k + l; j, l; i, k", ("csr", None, None), attributes=attributes)
    check(case, compile_eagerly(case.source()), np.random.default_rng(0))


def named(op, types, attributes=""):
    a, b, result = types
    return f"""
    func.func @kernel(%x: {a}, %w: {b}, %y: {result}) -> {result} {{
      %z = linalg.{op} {{{attributes}}} ins(%x, %w : {a}, {b}) outs(%y : {result}) -> {result}
      return %z : {result}
    }}"""


@pytest.mark.parametrize(
    ("op", "formats", "reference"),
    [
        ("conv_2d_nhwc_hwcf", ("csf4", None, None), "nhwcij,ijcf->nhwf"),
        ("conv_2d_nhwc_fhwc", ("mixed4", "csf4", "csf4"), "nhwcij,fijc->nhwf"),
        ("depthwise_conv_2d_nhwc_hwc", ("csf4", "coo3", None), "nhwcij,ijc->nhwc"),
        ("pooling_nhwc_max", ("csf4", None, None), np.maximum),
        ("pooling_nhwc_min", ("csf4", None, "csf4"), np.minimum),
        ("pooling_nhwc_sum", ("mixed4", None, None), np.add),
    ],
)
def test_named_ops_with_strides_and_dilation(op, formats, reference):
    random = np.random.default_rng(0)
    x = random_array(random, (2, 7, 8, 3), "f64", formats[0], 0.6)
    windows = sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::2, :, :, :, ::2]
    if isinstance(reference, str):
        sizes = {"i": 3, "j": 2, "c": 3, "f": 5}
        shape = [sizes[each] for each in reference.split(",")[1].split("->")[0]]
        w = random_array(random, shape, "f64", formats[1], 0.6)
        y = random_array(random, np.einsum(reference, windows, w).shape, "f64", formats[2])
        expected = y + np.einsum(reference, windows, w)
    else:
        w, y = np.ones((3, 2)), random_array(random, windows.shape[:4], "f64", formats[2])
        expected = reference(y, reference.reduce(windows, axis=(4, 5)))
    types = [
        tensor_type([None] * a.ndim, "f64", n) for a, n in zip((x, w, y), formats, strict=True)
    ]
    steps = "strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>"
    kernel = passloom.compile(named(op, types, steps), fallback=False)
    np.testing.assert_array_equal(as_array(kernel(x, w, y)), expected)


def listed(shape, coordinates, values):
    return scipy.sparse.coo_array((values, tuple(np.transpose(coordinates))), shape=shape)


def entries_of(tensor):
    array = tensor.tocoo()
    places = zip(*(each.tolist() for each in array.coords), strict=True)
    return {at: value for at, value in zip(places, array.data, strict=True) if value}


HUGE = 2**40


@pytest.mark.parametrize(("rank", "name"), [(1, "vector"), (2, "coo"), (2, "dcsr")])
def test_a_convolution_of_huge_signals(rank, name):
    random = np.random.default_rng(0)
    at_x, at_w = (random.integers(0, size, (30, rank)) for size in (2 * HUGE - 1, HUGE))
    x = listed((2 * HUGE - 1,) * rank, at_x, np.arange(1.0, 31))
    w = listed((HUGE,) * rank, at_w, np.arange(2.0, 32))
    expected = {
        tuple((p - q).tolist()): a * b
        for p, a in zip(at_x, np.arange(1.0, 31), strict=True)
        for q, b in zip(at_w, np.arange(2.0, 32), strict=True)
        if ((p - q >= 0) & (p - q < HUGE)).all()
    }
    kernel = compile_eagerly(named(f"conv_{rank}d", [tensor_type([None] * rank, "f64", name)] * 3))
    assert entries_of(kernel(x, w, scipy.sparse.coo_array(w.shape))) == expected


def test_max_pooling_of_a_huge_matrix_counts_absent_entries():
    case = Case("2 * i + j, 2 * k + l; j, l; i, k", ("coo", None, "coo"), "max")
    full = [(HUGE + i, 6 + j) for i in (0, 1) for j in (0, 1)]
    x = listed((2 * HUGE,) * 2, [(0, 1), (9, HUGE), *full], [5.0, -3, -4, -2, -8, -6])
    start = listed((HUGE,) * 2, [(4, HUGE // 2), (HUGE // 2, 3)], [-9.0, -9])
    result = compile_eagerly(case.source())(x, np.ones((2, 2)), start)
    assert entries_of(result) == {(0, 0): 5, (HUGE // 2, 3): -2}


def test_a_huge_diagonal_is_taken_and_made():
    A = listed((HUGE,) * 2, [(3, 3), (3, 4), (HUGE - 1, HUGE - 1)], [1.0, 2, 3])
    take = compile_eagerly(Case("i, i; ; i", ("coo", None, "vector")).source())
    diagonal = take(A, 2.0, scipy.sparse.coo_array((HUGE,)))
    assert entries_of(diagonal) == {(3,): 2, (HUGE - 1,): 6}
    make = compile_eagerly(Case("i; ; i, i", ("vector", None, "coo")).source())
    assert entries_of(make(diagonal, -0.5, A)) == {(3, 4): 2}


def test_a_stencil_of_many_shifts_of_one_huge_vector():
    vector, shifts = tensor_type([None], "f64", "vector"), range(7)
    maps = ", ".join(f"affine_map<(i) -> (i + {each})>" for each in (*range(1, 8), 0))
    sums = "\n".join(f"%s{n + 1} = arith.addf %s{n}, %a{n} : f64" for n in shifts)
    kernel = compile_eagerly(f"""
    func.func @f(%x: {vector}, %y: {vector}) -> {vector} {{
      %z = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(["%x"] * 7)} : {", ".join([vector] * 7)}) outs(%y : {vector}) {{
      ^bb0({", ".join(f"%a{n}: f64" for n in shifts)}, %s0: f64):
        {sums}
        linalg.yield %s7 : f64
      }} -> {vector}
      return %z : {vector}
    }}""")
    x = listed((HUGE + 7,), [(2,), (4,), (HUGE + 6,)], [1.0, 10, 100])
    found = entries_of(kernel(x, scipy.sparse.coo_array((HUGE,))))
    assert found == {(0,): 11, (1,): 11, (2,): 10, (3,): 10, (HUGE - 1,): 100}


@pytest.mark.parametrize(
    ("maps", "complaint"),
    [("i + j; j; i", "its last index below"), ("i - j + 1; j; i", "no negative index")],
)
def test_a_subscript_out_of_bounds_is_an_error(maps, complaint):
    kernel = passloom.compile(Case(maps, ("vector", None, None)).source(), fallback=False)
    with pytest.raises(passloom.PassloomError, match=f"{complaint} .*argument 0"):
        kernel(np.ones(5), np.ones(3), np.ones(4))


def test_a_gpu_refuses_a_convolution_with_a_new_pattern():
    case = Case("i + j, k + l; j, l; i, k", ("csr", None, "csr"))
    with pytest.raises(passloom.CompileError, match="make the result dense"):
        on_cpu(case.source())


def test_dense_operands_go_to_every_other_row_of_a_sparse_result(checker):
    result = tensor_type([None, None], "i32", "dcsr")
    maps = ", ".join(
        f"affine_map<(i, j) -> ({x})>" for x in ("j", "i + 2 * j", "i", "6 - 2 * i, j")
    )
    vector = "tensor<?xi32>"
    source = f"""
    func.func @f(%x: {vector}, %y: {vector}, %z: {vector}, %rows: index, %n: index) -> {result} {{
      %empty = tensor.empty(%rows, %n) : {result}
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
          ins(%x, %y, %z : {vector}, {vector}, {vector}) outs(%empty : {result}) {{
      ^bb0(%a: i32, %b: i32, %c: i32, %old: i32):
        %sum = arith.addi %a, %b : i32
        %product = arith.muli %sum, %c : i32
        linalg.yield %product : i32
      }} -> {result}
      return %r : {result}
    }}"""
    arguments = [[1, 2], [3, 4, 5, 6, 7, 8], [1, 0, 2, 3], 7, 2]
    verdict = checker.check(source, "loom-sparsify", arguments=[arguments])
    assert verdict and verdict.changed, str(verdict)
