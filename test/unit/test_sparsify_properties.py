"""The whole path, on seeded random kernels, against NumPy. Small integers make it exact."""

import numpy as np
import pytest
import scipy.sparse

import passloom
from support.eager import compile_eagerly
from support.formats import (
    CUBES,
    ELEMENTS,
    MATRICES,
    UNORDERED,
    VECTORS,
    random_array,
    tensor_type,
)
from support.gpu_schedules import with_random_schedule
from support.kernels import generic, reduction_of_sums, sum_of_products

ON_MATRICES = [
    "ij,j->i",
    "ij,i->j",
    "ij,jk->ik",
    "ij,ik->jk",
    "ij,kj->ik",
    "ij,ki->kj",
    "ij,jk->ki",
    "ij->i",
    "ij->j",
    "ij->",
    "ij->ji",
    "ij,ij->ij",
    "ij,jk->k",
    "ij,ik,jk->ij",
    "ij,jkl->ikl",
]
ON_CUBES = ["ijl,jk,lk->ik", "ijl,ik,lk->jk", "ijl,l->ij", "ijl,lk->ijk", "ijl->j", "ijl->"]
EXACT_ELEMENTS = [element for element in ELEMENTS if element != "f16"]


def random_sizes(random):
    """Multiples of the block sizes, but for the dense columns k."""
    sizes = {loop: 4 * int(random.choice([0, 1, 2, 3, 5], p=[0.04, *[0.24] * 4])) for loop in "ijl"}
    return sizes | {"k": int(random.choice([0, 1, 3, 17, 32, 63, 70]))}


def check(random, subscripts, formats, element, body, reference, for_gpu=False):
    """Compiles once and runs on several inputs; `formats` gives those of the first operands."""
    terms = subscripts.replace("->", ",").split(",")
    formats = [*formats, *[None] * (len(terms) - len(formats))]
    fixed = {loop: size for loop, size in random_sizes(random).items() if random.random() < 0.3}
    width = int(random.choice([0, 16, 32, 64]))
    types = [
        tensor_type([fixed.get(loop) for loop in term], element, name, width)
        for term, name in zip(terms, formats, strict=True)
    ]
    threads = int(random.choice([1, 3]))
    source = generic(subscripts, types, element, body)
    # What a pass prints must mean the same when it is read back.
    if random.random() < 0.3 and not for_gpu:
        source = str(
            passloom.Pipeline("loom-sparsify{fallback=false},loom-space-collapse").run(source)
        )
    kernel = with_random_schedule(random, source) if for_gpu else compile_eagerly(source, threads)
    for density in (0.3, 0.3, 0.05, 1, 0):
        sizes = random_sizes(random) | fixed
        operands = [
            random_array(random, [sizes[loop] for loop in term], element, name, density)
            for term, name in zip(terms, formats, strict=True)
        ]
        before = [operand.copy() for operand in operands]
        result = kernel(*operands)
        np.testing.assert_array_equal(result, reference(*before), strict=True)
        for operand, original in zip(operands, before, strict=True):
            np.testing.assert_array_equal(operand, original)


def check_einsum(random, subscripts, formats, element):
    def reference(*operands):
        return np.asarray(operands[-1] + np.einsum(subscripts, *operands[:-1]))

    body = sum_of_products(subscripts.count(",") + 1, element)
    check(random, subscripts, formats, element, body, reference)


@pytest.mark.parametrize("name", [*MATRICES, *UNORDERED, *CUBES])
@pytest.mark.parametrize("seed", range(4))
def test_contractions(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    choices = ON_CUBES if name in CUBES else ON_MATRICES
    subscripts = choices[seed] if seed < 3 else random.choice(choices)
    check_einsum(random, subscripts, [name], random.choice(EXACT_ELEMENTS))


@pytest.mark.parametrize("subscripts", ON_MATRICES)
def test_each_contraction_on_csr(subscripts):
    check_einsum(np.random.default_rng(1), subscripts, ["csr"], "f64")


@pytest.mark.parametrize("element", ELEMENTS)
def test_register_tiles_for_each_element_type(element):
    check_einsum(np.random.default_rng(2), "ij,jk->ik", ["csr"], element)


def extreme(values, axis, initial):
    return np.maximum(initial, values.max(axis=axis, initial=-np.inf))


# Bodies in which an absent entry still counts, and a few that look as if it did.
BODIES = {
    "row maximum": (
        "ij->i",
        "%r = arith.maximumf %acc, %a : TYPE",
        lambda A, y: extreme(A, 1, y),
    ),
    "maximum": ("ij->", "%r = arith.maximumf %a, %acc : TYPE", lambda A, y: extreme(A, None, y)),
    "column maximum": (
        "ij->j",
        "%r = arith.maximumf %acc, %a : TYPE",
        lambda A, y: extreme(A, 0, y),
    ),
    "any negative": (
        "ij->i",
        "%s = math.copysign %acc, %a : TYPE \n %r = arith.minimumf %s, %acc : TYPE",
        lambda A, y: np.where(np.signbit(A).any(axis=1), -abs(y), y),
    ),
    "max-plus": (
        "ij,jk->ik",
        "%s = arith.addf %a, %b : TYPE \n %r = arith.maximumf %acc, %s : TYPE",
        lambda A, B, C: extreme(A[:, :, None] + B, 1, C),
    ),
    "shifted sum": (
        "ij,j->i",
        "%s = arith.addf %a, %b : TYPE \n %r = arith.addf %acc, %s : TYPE",
        lambda A, x, y: y + (A + x).sum(axis=1),
    ),
    "difference": (
        "ij,j->i",
        "%p = arith.mulf %a, %b : TYPE \n %r = arith.subf %acc, %p : TYPE",
        lambda A, x, y: y - A @ x,
    ),
    "fma": ("ij,jk->ik", "%r = math.fma %a, %b, %acc : TYPE", lambda A, B, C: C + A @ B),
    "overwrite": ("ij,ij->ij", "%r = arith.mulf %a, %b : TYPE", lambda A, B, C: A * B),
    "scale in place": ("ij->ij", "%r = arith.mulf %a, %acc : TYPE", lambda A, C: A * C),
    "plus dense": ("ij,ij->ij", "%r = arith.subf %b, %a : TYPE", lambda A, B, C: B - A),
    "indices": (
        "ij,jk->ik",
        """%j = linalg.index 1 : index
           %k = linalg.index 2 : index
           %n = arith.addi %j, %k : index
           %w = arith.index_cast %n : index to i32
           %f = arith.sitofp %w : i32 to TYPE
           %p = arith.mulf %a, %f : TYPE
           %r = arith.addf %acc, %p : TYPE""",
        lambda A, B, C: C + A @ np.indices(B.shape).sum(axis=0).astype(A.dtype),
    ),
    "count": (
        "ij->i",
        """%zero = arith.constant 0.0 : TYPE
           %is = arith.cmpf oeq, %a, %zero : TYPE
           %n = arith.uitofp %is : i1 to TYPE
           %r = arith.addf %acc, %n : TYPE""",
        lambda A, y: y + (A == 0).sum(axis=1).astype(A.dtype),
    ),
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("seed", range(3))
def test_bodies_give_the_dense_answer(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    subscripts, body, reference = BODIES[name]
    layout = random.choice(list(MATRICES)) if seed else "csr"
    check(random, subscripts, [layout], "f32", body, lambda *all: np.asarray(reference(*all)))


@pytest.mark.parametrize("name", BODIES)
def test_bodies_give_the_dense_answer_with_a_gpu_schedule(name, seed=0):
    random = np.random.default_rng([seed, *name.encode()])
    subscripts, body, reference = BODIES[name]
    layout = [random.choice(list(MATRICES))]
    check(random, subscripts, layout, "f32", body, lambda *all: np.asarray(reference(*all)), True)


ROW_MAJOR = ["csr", "dcsr", "coo", "coo-aos", "loose", "rows", "dense", "batch"]


@pytest.mark.parametrize("seed", range(12))
def test_several_sparse_operands(seed):
    random = np.random.default_rng(seed)
    formats = list(random.choice(ROW_MAJOR, 3))
    if seed % 3 == 0:
        check_einsum(random, "ij,j->i", [formats[0], random.choice(list(VECTORS))], "f64")
    elif seed % 3 == 1:
        check_einsum(random, "ij,jl->il", formats[:2], "i32")
    else:
        body = "%p = arith.mulf %a, %b : TYPE \n %r = arith.addf %p, %c : TYPE"
        check(random, "ij,ij,ij->ij", formats, "f64", body, lambda A, B, C, _: A * B + C)


def test_max_plus_over_stored_entries_with_17_columns():
    body = reduction_of_sums("arith.maximumf", "0xFF800000")
    types = [tensor_type([None] * 2, "f32", "csr"), *[tensor_type([None, 17], "f32")] * 2]
    source = generic("ij,jk->ik", types, "f32", body)
    scheduled = passloom.Pipeline("loom-sparsify,loom-iteration-to-scf,loom-vectorize").run(source)
    assert "arith.maximumf" in str(scheduled) and "vector<17xf32>" in str(scheduled)

    random = np.random.default_rng(0)
    A, B = random_array(random, (9, 8), "f32", "csr"), random_array(random, (8, 17), "f32")
    result = compile_eagerly(source)(A, B, np.full((9, 17), -np.inf, np.float32))
    expected = np.where(A[:, :, None] != 0, A[:, :, None] + B, -np.inf).max(axis=1)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("accumulators", "element"), [(2, "f32"), (4, "f64"), (8, "i32")])
def test_rows_of_every_length(accumulators, element):
    types = [tensor_type([None] * 2, element, "csr"), *[tensor_type([None], element)] * 2]
    source = generic("ij,j->i", types, element, sum_of_products(2, element))
    A, x = np.tril(np.arange(1, 401).reshape(20, 20), -1), np.arange(1, 21)
    result = compile_eagerly(source, accumulators=accumulators)(A.tolist(), x.tolist(), x.tolist())
    np.testing.assert_array_equal(result, A @ x + x)


def test_an_absent_entry_annihilates_inf_and_nan():
    types = [tensor_type([2, 3], "f64", "csr"), tensor_type([3], "f64"), tensor_type([2], "f64")]
    kernel = passloom.compile(generic("ij,j->i", types, "f64", sum_of_products(2, "f64")))
    assert kernel([[2, 0, 0], [0, 0, 0]], [1, np.inf, np.nan], [0, 0]).tolist() == [2, 0]


def test_a_row_maximum_is_linear_in_the_entries():
    size = 2_000_000  # Visiting every absent entry would take hours.
    types = [tensor_type([None] * 2, "f64", "csr"), tensor_type([None], "f64")]
    kernel = passloom.compile(generic("ij->i", types, "f64", BODIES["row maximum"][1]))
    diagonal = np.resize([-1.0, 2.0], size)
    result = kernel(scipy.sparse.diags_array(diagonal), np.full(size, -np.inf))
    np.testing.assert_array_equal(result, np.maximum(diagonal, 0))
