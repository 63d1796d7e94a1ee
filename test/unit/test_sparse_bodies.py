"""Bodies with regions, and results that depend on each other, against the same op on dense data."""

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.check.values import SparseValue
from support.eager import compile_eagerly
from support.formats import random_array, tensor_type
from support.gpu_schedules import on_cpu
from support.interpreting import densely, program
from support.kernels import generic

SPARSIFY = "loom-sparsify{fallback=false threads=2 grain=1}"

DIVIDES = """
    %zero = arith.constant 0 : i64
    %is_set = arith.cmpi ne, %b, %zero : i64
    %j = linalg.index 1 : index
    %r = scf.if %is_set -> i64 {
      %offset = arith.index_cast %j : index to i64
      %sum = arith.addi %a, %offset : i64
      %quotient = arith.divsi %sum, %b : i64
      scf.yield %quotient : i64
    } else {
      scf.yield %zero : i64
    }"""


def test_a_branch_protects_its_division_and_keeps_the_result_sparse():
    types = [tensor_type([None, None], "i64", name) for name in (None, "csr", "csr")]
    source = generic("ij,ij->ij", types, "i64", DIVIDES, blank=True)
    a, b = np.full((2, 3), 12), scipy.sparse.csr_array(([0, 2, 7], [0, 1, 2], [0, 2, 3]))
    result = passloom.compile(source, fallback=False)(a, b, b)
    assert result.toarray().tolist() == [[0, 6, 0], [0, 0, 2]]
    assert result.nnz == 3
    (interpreted,) = program(source).run("kernel", [a, b.toarray(), b.toarray()]).results
    assert interpreted.values.tolist() == [6, 2]


def test_a_branch_around_an_update_skips_absent_entries():
    body = """
        %zero = arith.constant 0.0 : f64
        %is_positive = arith.cmpf ogt, %a, %zero : f64
        %r = scf.if %is_positive -> f64 {
          %log = math.log2 %a : f64
          %sum = arith.addf %acc, %log : f64
          scf.yield %sum : f64
        } else { scf.yield %acc : f64 }"""
    types = [tensor_type([None, None], "f64", "coo"), "tensor<f64>"]
    A = scipy.sparse.coo_array(([8.0, -1, 4], ([0, 5, 2**39], [7, 2**38, 1])), (2**40, 2**40))
    assert passloom.compile(generic("ij->", types, "f64", body), fallback=False)(A, 1.0) == 6


def test_a_body_with_a_loop():
    body = """
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %power = scf.for %n = %zero to %i step %one iter_args(%so_far = %a) -> i64 {
          %factor = arith.index_cast %j : index to i64
          %more = arith.muli %so_far, %factor : i64
          scf.yield %more : i64
        }
        %r = arith.muli %power, %a : i64"""
    types = [tensor_type([None, None], "i64", "csr")] * 2
    A = random_array(np.random.default_rng(0), (5, 6), "i64", "csr")
    result = compile_eagerly(generic("ij->ij", types, "i64", body, blank=True))(A, A)
    i, j = np.indices(A.shape)
    np.testing.assert_array_equal(result.toarray(), A * A * j**i)
    assert result.nnz == np.count_nonzero(A)


def choosing(condition, index="%j"):
    return f"""{condition}
    %value = arith.select %takes, %a, %best : f64
    %place = arith.select %takes, {index}, %at : i32"""


def with_ties(predicate):
    return choosing(f"""
    %is_more = arith.cmpf ogt, %a, %best : f64
    %is_equal = arith.cmpf oeq, %a, %best : f64
    %wins = arith.cmpi {predicate}, %j, %at : i32
    %wins_tie = arith.andi %is_equal, %wins : i1
    %takes = arith.ori %is_more, %wins_tie : i1""")


FOLLOW_ENTRIES = {
    "first max": choosing("%takes = arith.cmpf ogt, %a, %best : f64"),
    "last min": choosing("%takes = arith.cmpf ole, %a, %best : f64"),
    "unordered": choosing("%takes = arith.cmpf uge, %a, %best : f64"),
    "least index": with_ties("slt"),
    "greatest index": with_ties("ugt"),
    "counted from 5": choosing(
        "%takes = arith.cmpf oge, %a, %best : f64 \n %k = arith.addi %j, %five : i32", "%k"
    ),
    "maximumf": """
        %value = arith.maximumf %a, %best : f64
        %takes = arith.cmpf ogt, %a, %best : f64
        %place = arith.select %takes, %j, %at : i32""",
    "a mark": choosing("""
        %is_unset = arith.cmpi eq, %at, %five : i32
        %is_less = arith.cmpf olt, %a, %best : f64
        %takes = arith.ori %is_unset, %is_less : i1"""),
    "a branch": """
        %takes = arith.cmpf oge, %a, %best : f64
        %value, %place = scf.if %takes -> (f64, i32) { scf.yield %a, %j : f64, i32 }
          else { scf.yield %best, %at : f64, i32 }""",
}
VISIT_ALL = {
    "counts ties": """
        %value = arith.maximumf %a, %best : f64
        %is_equal = arith.cmpf oeq, %a, %best : f64
        %more = arith.addi %at, %five : i32
        %place = arith.select %is_equal, %more, %at : i32""",
    "sums indices": """
        %value = arith.minimumf %a, %best : f64
        %is_equal = arith.cmpf oeq, %a, %best : f64
        %more = arith.addi %at, %j : i32
        %place = arith.select %is_equal, %more, %at : i32""",
    "every fifth": choosing("""
        %rest = arith.remui %j, %five : i32
        %is_due = arith.cmpi eq, %rest, %at : i32
        %is_more = arith.cmpf ogt, %a, %best : f64
        %takes = arith.ori %is_due, %is_more : i1"""),
    "at one index": choosing("""
        %is_here = arith.cmpi eq, %j, %five : i32
        %is_more = arith.cmpf ogt, %a, %best : f64
        %takes = arith.ori %is_here, %is_more : i1"""),
}
BODIES = FOLLOW_ENTRIES | VISIT_ALL


def two_results(body, name, maps=("i", "i"), result=None, read="i, j"):
    a = tensor_type([None, None], "f64", name)
    best, at = (
        tensor_type([None] * len(each.split(",")) * bool(each), element, result)
        for each, element in zip(maps, ("f64", "i32"), strict=True)
    )
    subscripts = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in (read, *maps))
    return f"""
    func.func @kernel(%A: {a}, %B: {best}, %I: {at}) -> ({best}, {at}) {{
      %r:2 = linalg.generic {{indexing_maps = [{subscripts}],
                             iterator_types = ["reduction", "reduction"]}}
          ins(%A : {a}) outs(%B, %I : {best}, {at}) {{
      ^bb0(%a: f64, %best: f64, %at: i32):
        %index = linalg.index 1 : index
        %j = arith.index_cast %index : index to i32
        %five = arith.constant 5 : i32
        {body}
        linalg.yield %value, %place : f64, i32
      }} -> ({best}, {at})
      return %r#0, %r#1 : {best}, {at}
    }}"""


def check_like_dense(run, body, maps=("i", "i"), read="i, j"):
    """With ties, NaN, empty rows, and initial indices that lie within runs of absent entries."""
    reference, random = program(two_results(body, None, maps, read=read)), np.random.default_rng(0)
    for density in (0.1, 0.3, 0):
        A = random_array(random, (12, 12), "f64", "csr", density)
        A[random.random(A.shape) < density / 6] = np.nan
        shapes = [[12] * len(each.split(",")) * bool(each) for each in maps]
        best = np.asarray(random.choice([-np.inf, -1, 0, 0, 1, np.inf, np.nan], shapes[0]))
        arguments = [A, best, np.asarray(random.integers(-2, 14, shapes[1], np.int32))]
        expected = reference.run("kernel", arguments).results
        for found, wanted in zip(run(*arguments), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


def interpreted(source):
    code = program(source, SPARSIFY)
    return lambda *arguments: list(map(densely, code.run("kernel", list(arguments)).results))


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(("name", "loop"), [("csr", "i"), ("coo", "")])
def test_each_kind_of_argmax(body, name, loop):
    maps = loop, loop
    check_like_dense(interpreted(two_results(BODIES[body], name, maps)), BODIES[body], maps)


@pytest.mark.parametrize(
    ("name", "maps", "result", "read"),
    [
        *((name, ("i", "i"), None, "i, j") for name in ("csc", "bsr", "coo-unordered")),
        ("csr", ("j", "j"), "vector", "i, j"),
        ("dcsr", ("i", "j"), None, "i, j"),
        ("csr", ("i", "(i + j) mod 5"), None, "i, j"),
        ("csr", ("i, j", "j, i"), "csr", "i, j"),
        ("csr", ("i, j", "i"), None, "i, j"),
        ("csr", ("i", "i"), None, "(i + j) mod 7, j"),
    ],
)
def test_formats_and_subscripts_of_dependent_results(name, maps, result, read):
    body = BODIES["least index"]
    check_like_dense(interpreted(two_results(body, name, maps, result, read)), body, maps, read)


@pytest.mark.parametrize("compile", [compile_eagerly, on_cpu])
def test_argmax_in_machine_code(compile):
    body = BODIES["least index"]
    check_like_dense(compile(two_results(body, "csr")), body)


@pytest.mark.parametrize("body", FOLLOW_ENTRIES)
def test_the_steps_of_an_argmax_follow_the_entries(body):
    """The interpreter would refuse a step for each column. Leaving some out changes no value."""
    run = program(two_results(BODIES[body], "csr"), SPARSIFY).run

    def results(columns):
        A = SparseValue((3, columns), np.array([[0, 1], [0, 7], [2, 9]]), np.array([-2.0, 3, -1]))
        return run("kernel", [A, np.full(3, -0.5), np.full(3, -1, np.int32)]).results

    (best, at), (wide_best, wide_at) = results(100), results(2**30)
    np.testing.assert_array_equal(wide_best, best)
    np.testing.assert_array_equal(wide_at, np.where(at > 90, at + 2**30 - 100, at))


@pytest.mark.parametrize("name", ["batch", "2:4"])
def test_a_result_that_cannot_be_appended_to(name):
    types = [tensor_type([4, 8], "f64", each) for each in ("csr", name)]
    random = np.random.default_rng(0)
    A = random_array(random, (4, 8), "f64", "2:4", 0.5)
    kernel = compile_eagerly(generic("ij->ij", types, "f64", "%r = arith.subf %acc, %a : f64"))
    np.testing.assert_array_equal(kernel(A, 3 * A).toarray(), 2 * A)
