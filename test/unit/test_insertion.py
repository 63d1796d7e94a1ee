"""Entries that a program adds one by one: the right tensor, or an error."""

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import PassloomError
from support.formats import random_array, rank_of, tensor_type
from support.kernels import generic

LOAD = "sparse_tensor.load %filled hasInserts : !T"


def inserting(of, rank, finish=LOAD, start=None):
    """Inserts each row of %at. It returns the tensor, and a dense copy that the kernel made."""
    dense = of.partition(",")[0] + ">"
    indices = "\n".join(
        f"""%c_{n} = arith.constant {n} : index
            %i{n} = tensor.extract %at[%k, %c_{n}] : tensor<?x?xindex>"""
        for n in range(rank)
    )
    return passloom.compile(f"""
        !T = {of}
        func.func @f(%at: tensor<?x?xindex>, %values: tensor<?xf64>, %old: {dense})
            -> (!T, {dense}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %n = tensor.dim %values, %c0 : tensor<?xf64>
          %start = {start or "tensor.empty() : !T"}
          %filled = scf.for %k = %c0 to %n step %c1 iter_args(%t = %start) -> !T {{
            {indices}
            %v = tensor.extract %values[%k] : tensor<?xf64>
            %more = tensor.insert %v into %t[{", ".join(f"%i{n}" for n in range(rank))}] : !T
            scf.yield %more : !T
          }}
          %r = {finish}
          %dense = sparse_tensor.convert %r : !T to {dense}
          return %r, %dense : !T, {dense}
        }}""")


def check(kernel, points, old):
    expected, values = old.copy(), np.arange(1.0, len(points) + 1)
    for point, value in zip(points, values, strict=True):
        expected[tuple(point)] = value
    sparse, dense = kernel(np.reshape(points, (-1, old.ndim)).astype(np.int64), values, old)
    assert np.array_equal(sparse.toarray(), expected)
    assert np.array_equal(dense, expected)


@pytest.mark.parametrize(
    "name", ["csc", "coo-aos", "loose", "bsr", "holes", "dense-coo", "csr-unordered"]
)
def test_any_order_is_right_or_refused(name):
    shape, random = (4, 8, 3, 2)[: rank_of(name)], np.random.default_rng(0)
    kernel = inserting(tensor_type(shape, "f64", name, 8), len(shape))
    refused = 0
    for count in random.integers(0, 4, 300):
        try:
            check(kernel, random.integers(0, shape, (count, len(shape))), np.zeros(shape))
        except PassloomError as error:
            assert count > 1
            assert "in the order of its levels" in str(error) or "repeated" in str(error)
            refused += 1
    assert refused < 150


def test_any_row_of_a_loose_level_may_be_filled_last():
    levels = "(i, j) -> (i : dense, j : loose_compressed(nonordered))"
    kernel = inserting(f"tensor<4x8xf64, #sparse_tensor.encoding<{{map = {levels}}}>>", 2)
    for points in [(0, 5), (0, 2)], [(3, 1), (1, 7), (1, 0)]:
        check(kernel, points, np.zeros((4, 8)))


@pytest.mark.parametrize("finish", [LOAD, "tensor.cast %filled : !T to !T"], ids=["load", "none"])
def test_narrow_indices_hold_their_whole_range_and_no_more(finish):
    shape = (300, 300)
    kernel = inserting(tensor_type(shape, "f64", "dcsr", 8), 2, finish)
    check(kernel, [(200, column) for column in range(1, 256)], np.zeros(shape))
    check(kernel, [(3, 200), (3, 200), (130, 0), (255, 255)], np.zeros(shape))
    with pytest.raises(PassloomError, match=r"positions .* 8 bits"):
        check(kernel, [(200, column) for column in range(256)], np.zeros(shape))
    with pytest.raises(PassloomError, match=r"coordinates .* 8 bits"):
        check(kernel, [(0, 256)], np.zeros(shape))


def test_a_finished_tensor_takes_entries_after_its_last():
    start = "sparse_tensor.convert %old : tensor<5x5xf64> to !T"
    kernel = inserting(tensor_type((5, 5), "f64", "csr"), 2, start=start)
    check(kernel, [(0, 1), (3, 3)], np.zeros((5, 5)))
    check(kernel, [(1, 1), (1, 2), (3, 0)], np.diag([8.0, 9, 0, 0, 0]))
    with pytest.raises(PassloomError, match="in the order"):
        check(kernel, [(0, 4)], np.diag([8.0, 9, 0, 0, 0]))


def test_a_tensor_keeps_its_value_when_another_is_made_from_it():
    kernel = passloom.compile(f"""
        !T = {tensor_type((3, 3), "f64", "csr")}
        func.func @f(%i: index, %j: index, %x: f64, %y: f64) -> (!T, !T, !T, !T) {{
          %empty = tensor.empty() : !T
          %a = tensor.insert %x into %empty[%i, %i] : !T
          %first = sparse_tensor.load %a hasInserts : !T
          %b = tensor.insert %y into %empty[%j, %j] : !T
          %c = tensor.insert %y into %a[%i, %j] : !T
          %d = tensor.insert %x into %first[%j, %i] : !T
          return %first, %b, %c, %d : !T, !T, !T, !T
        }}""")
    assert [each.toarray()[:2, :2].tolist() for each in kernel(0, 1, 5, 7)] == [
        [[5, 0], [0, 0]],
        [[0, 0], [0, 7]],
        [[5, 7], [0, 0]],
        [[5, 0], [5, 0]],
    ]


def test_a_block_with_too_few_or_many_entries_for_its_n_m_level():
    of = tensor_type((1, 8), "f64", "2:4")
    kernel = passloom.compile(f"""
        func.func @f(%x: tensor<1x8xf64>) -> {of} {{
          %r = sparse_tensor.convert %x : tensor<1x8xf64> to {of}
          return %r : {of}
        }}""")
    assert kernel([[0, 1, 2, 0, 3, 0, 0, 4]]).toarray().tolist() == [[0, 1, 2, 0, 3, 0, 0, 4]]
    assert kernel([[0, 0, 0, 0, 0, 0, 3, 0]]).toarray().tolist() == [[0, 0, 0, 0, 0, 0, 3, 0]]
    for row in ([1, 2, 3, 0, 4, 0, 0, 0], [1, 0, 0, 0, 2, 3, 4, 0]):
        with pytest.raises(PassloomError, match="at most 2 elements that are not zero"):
            kernel([row])


def joining(name, width, rows, columns):
    part, whole = (tensor_type((rows, n), "f64", name, width) for n in (columns, 2 * columns))
    return passloom.compile(f"""
        func.func @f(%a: {part}) -> {whole} {{
          %r = sparse_tensor.concatenate %a, %a {{dimension = 1 : index}}
            : {part}, {part} to {whole}
          return %r : {whole}
        }}""")


@pytest.mark.parametrize(("name", "width"), [("csr", 8), ("csr-unordered", 0)])
def test_concatenation(name, width):
    part = random_array(np.random.default_rng(0), (300, 120), name=name, density=0.002)
    assert np.array_equal(joining(name, width, 300, 120)(part).toarray(), np.hstack([part, part]))


def test_concatenation_past_32_bits():
    kernel = joining("coo", 32, 1, 2**32 - 2)
    with pytest.raises(PassloomError, match=r"coordinates .* 32 bits"):
        kernel(scipy.sparse.coo_array(([7.0], ([0], [5])), shape=(1, 2**32 - 2)))


@pytest.mark.parametrize(
    ("literal", "what"),
    [
        ("dense<1.0> : tensor<40x10xf64>", "positions"),
        ("sparse<[[0, 256]], [1.0]> : tensor<1x300xf64>", "coordinates"),
    ],
)
def test_a_constant_that_outgrows_its_widths(literal, what):
    dense = literal.partition(" : ")[2]
    of = tensor_type(dense.removeprefix("tensor<").split("x")[:2], "f64", "csr", 8)
    kernel = passloom.compile(f"""
        func.func @f() -> {of} {{
          %d = arith.constant {literal}
          %r = sparse_tensor.convert %d : {dense} to {of}
          return %r : {of}
        }}""")
    with pytest.raises(PassloomError, match=f"{what} .* 8 bits"):
        kernel()


def test_new_widths_for_an_n_m_format():
    wide, narrow = (tensor_type((1, 8), "f64", "2:4", width) for width in (0, 8))
    kernel = passloom.compile(f"""
        func.func @f(%x: {wide}) -> {narrow} {{
          %r = sparse_tensor.convert %x : {wide} to {narrow}
          return %r : {narrow}
        }}""")
    assert kernel([[0, 1, 2, 0, 3, 0, 0, 4]]).toarray().tolist() == [[0, 1, 2, 0, 3, 0, 0, 4]]


def test_a_product_that_upstream_sparsifies():
    of = tensor_type((None, None), "f64", "csr", 8)
    body = """%p = arith.mulf %a, %b : f64
              %r = arith.addf %acc, %p : f64"""
    source = generic("ik,kj->ij", [of] * 3, "f64", body, blank=True)
    kernel = passloom.compile(
        passloom.Pipeline("sparse-reinterpret-map,sparsification").run(source)
    )
    a, b = np.eye(2), np.arange(1.0, 241).reshape(2, 120)
    assert np.array_equal(kernel(a, b, b).toarray(), b)
    with pytest.raises(PassloomError, match=r"positions .* 8 bits"):
        kernel(a, np.ones((2, 200)), np.ones((2, 200)))


def test_the_arrays_of_an_assembled_tensor_stay_as_they_are():
    of = tensor_type((3, 3), "f64", "csr")
    kernel = passloom.compile(f"""
        !I = tensor<?xindex>
        func.func @f(%p: !I, %c: !I, %v: tensor<?xf64>, %i: index, %x: f64) -> {of} {{
          %t = sparse_tensor.assemble (%p, %c), %v : (!I, !I), tensor<?xf64> to {of}
          %more = tensor.insert %x into %t[%i, %i] : {of}
          %r = sparse_tensor.load %more hasInserts : {of}
          return %r : {of}
        }}""")
    arrays = np.array([0, 1, 1, 1]), np.array([0, 0]), np.array([5.0, 0])
    assert np.array_equal(kernel(*arrays, 1, 7).toarray(), np.diag([5, 7, 0]))
    assert [each.tolist() for each in arrays] == [[0, 1, 1, 1], [0, 0], [5, 0]]
