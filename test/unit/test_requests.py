"""A request for a loop order, tiles or threads shows in the IR and keeps the result, or fails."""

import logging
from pathlib import Path

import numpy as np
import pytest

import passloom
from passloom_plugin.core.traversal import ancestors, defining_op, ops_in
from passloom_plugin.dialects.facts import facts_of
from support.formats import random_array, tensor_type
from support.kernels import generic, sum_of_products

EXAMPLES = Path(__file__).parents[2] / "examples"
TO_LOOPS = "loom-space-collapse,loom-iteration-to-scf"


def loops_of(subscripts):
    return list(dict.fromkeys(subscripts.replace("->", "").replace(",", "")))


def terms_of(subscripts):
    return subscripts.replace("->", ",").split(",")


def program(subscripts, formats, request, body=None, element="f64", sizes=None):
    terms = terms_of(subscripts)
    types = [
        tensor_type([(sizes or {}).get(loop) for loop in term], element, name)
        for term, name in zip(terms, formats, strict=True)
    ]
    source = generic(subscripts, types, element, body or sum_of_products(len(terms) - 1, element))
    return source.replace("{indexing_maps", f"{{{request + ', ' if request else ''}indexing_maps")


def operands_for(random, subscripts, formats, sizes, element="f64"):
    return [
        random_array(random, [sizes[loop] for loop in term], element, name)
        for term, name in zip(terms_of(subscripts), formats, strict=True)
    ]


def dense(result):
    return result.toarray() if hasattr(result, "toarray") else result


def weighted(inputs, loop_count):
    """Each term is weighted by its indices, whose casts are labelled to show their loops."""
    lines = ["%w0 = arith.constant 1 : i64"]
    for n in range(loop_count):
        lines += [
            f"%i{n} = linalg.index {n} : index",
            f"%j{n} = arith.index_cast %i{n} {{test.loop = {n}}} : index to i64",
            f"%w{n + 1} = arith.addi %w{n}, %j{n} : i64",
        ]
    product = f"%w{loop_count}"
    for name in "abc"[:inputs]:
        lines.append(f"%p{name} = arith.muli {product}, %{name} : i64")
        product = f"%p{name}"
    return "\n".join([*lines, f"%r = arith.addi %acc, {product} : i64"])


def weighted_sum(subscripts, operands, sizes):
    loops = loops_of(subscripts)
    weights = 1 + np.indices([sizes[loop] for loop in loops]).sum(axis=0)
    return operands[-1] + np.einsum(f"{''.join(loops)},{subscripts}", weights, *operands[:-1])


def loop_that_counts(index):
    """For an index into blocks, the loop over the blocks."""
    while (op := defining_op(index)) is not None:
        index = op.operands[0]
    return index.owner.owner.operation


def check_loops(module, order, tile_sizes, thread_loop):
    """Of each copy of the body."""
    labelled = [op for op in ops_in(module.operation) if "test.loop" in op.attributes]
    assert labelled
    for block in {op.block for op in labelled}:
        casts = [op for op in labelled if op.block == block]
        loops = {op.attributes["test.loop"].value: loop_that_counts(op.operands[0]) for op in casts}
        found = sorted(loops, key=lambda number: len(list(ancestors(loops[number]))))
        assert found == (order or found)
        tiled = [number for number in found if tile_sizes and tile_sizes[number]]
        if tiled:
            around = [op for op in ancestors(loops[found[0]]) if op.name == "scf.for"][::-1]
            steps = [defining_op(op.operands[2]).attributes["value"].value for op in around]
            assert steps == [tile_sizes[number] for number in tiled]
            loops |= dict(zip(tiled, around, strict=True))
        if thread_loop is not None:
            (shared,) = [op for op in ancestors(casts[0]) if "loom.threaded" in facts_of(op)]
            has_workers = "loom.workers" in shared.attributes
            assert found[0] == thread_loop if has_workers else shared == loops[thread_loop]


def tasks_on_request(source):
    scheduled = passloom.Pipeline(
        f"loom-sparsify{{threads=3}},{TO_LOOPS},loom-parallelize{{threads=3}}"
    ).run(source)
    marked = (
        op for op in ops_in(scheduled.operation, "scf.for") if "loom.threaded" in op.attributes
    )
    return ["loom.threads" in op.parent.attributes for op in marked]


FORMULAS = ["ij,j->i", "ij,jk->ik", "ij,kj->ik", "ij,ij->ij", "ij->", "ij->ji", "ij,ik,jk->ij"]
FORMULAS += ["ij,jk->k", "ijl,jk,lk->ik", "ijl->j"]
FORMATS = {
    1: ["vector"],
    2: ["csr", "csc", "dcsr", "coo", "rows", "dense", "bsr", "loose", "csr-unordered"],
    3: ["csf", "csf-kij", "coo3", "holes", "batch-csr"],
}


@pytest.mark.parametrize("seed", range(80))
def test_random_requests(seed):
    random = np.random.default_rng(seed)
    subscripts = FORMULAS[seed % len(FORMULAS)]
    terms, loops = terms_of(subscripts), loops_of(subscripts)
    chances = [0.75, *[0.2] * (len(terms) - 2), 0.3 * (len(terms[-1]) == 2)]
    formats = [
        str(random.choice(FORMATS[len(term)])) if random.random() < chance else None
        for term, chance in zip(terms, chances, strict=True)
    ]
    asked = {}
    while not asked:
        choices = {
            "order": random.permutation(len(loops)).tolist(),
            "tile_sizes": random.choice([0, 0, 0, 1, 3, 8, 40], len(loops)).tolist(),
            "thread_loop": int(random.integers(len(loops))),
        }
        asked = {name: each for name, each in choices.items() if random.random() < 0.5}
    request = ", ".join(f"loom.{name} = {each}" for name, each in asked.items())
    source = program(subscripts, formats, request, weighted(len(terms) - 1, len(loops)), "i64")
    try:
        kernel = passloom.compile(source, threads=3, fallback=False)
    except passloom.CompileError as error:
        refused = [
            name for name in asked if f":3:17: error: cannot honour loom.{name}: " in str(error)
        ]
        assert refused, error
        in_formats = {n for term, name in zip(terms, formats, strict=True) if name for n in term}
        tiled = {
            loop for loop, size in zip(loops, asked.get("tile_sizes", []), strict=False) if size
        }
        shared = loops[asked.get("thread_loop", 0)]
        has_cause = {
            "order": False,
            "tile_sizes": tiled & in_formats,
            "thread_loop": shared in in_formats or shared not in terms[-1],
        }
        assert formats[-1] or has_cause[refused[0]], error
        return
    module = passloom.Pipeline("loom-sparsify{threads=3}").run(source)
    check_loops(module, asked.get("order"), asked.get("tile_sizes"), asked.get("thread_loop"))
    assert set(tasks_on_request(source)) == ({True} if "thread_loop" in asked else set())
    for choices in ([4, 12, 44], [4, 12, 44], [0, 8]):
        sizes = {loop: int(random.choice(choices)) for loop in loops}
        operands = operands_for(random, subscripts, formats, sizes, "i64")
        expected = weighted_sum(subscripts, operands, sizes)
        np.testing.assert_array_equal(dense(kernel(*operands)), expected)


def check_product(subscripts, formats, request, sizes=None, **options):
    """Sizes that are given are static."""
    kernel = passloom.compile(program(subscripts, formats, request, sizes=sizes), **options)
    sizes = {"i": 37, "j": 41, "k": 70} | (sizes or {})
    operands = operands_for(np.random.default_rng(0), subscripts, formats, sizes)
    expected = operands[-1] + np.einsum(subscripts, *operands[:-1])
    np.testing.assert_array_equal(dense(kernel(*operands)), expected)


@pytest.fixture
def remarks(caplog):
    caplog.set_level(logging.WARNING, "passloom")
    return lambda: [record.getMessage().splitlines()[0] for record in caplog.records]


@pytest.mark.parametrize("size", [0, 1, 5, 64])
def test_static_sizes(size, remarks):
    request = "loom.tile_sizes = array<i64: 8, 5, 64>, loom.thread_loop = 2 : index"
    check_product("ij,jk->ik", [None] * 3, request.replace("8, 5", "8, 0"), {"k": size}, threads=2)
    check_product("ij,jk->ik", [None] * 3, request.replace("= 2", "= 0"), {"j": size}, threads=2)
    assert remarks() == []


def test_an_order_against_the_storage_converts_the_operand(remarks):
    check_product("ij,j->i", ["csr", None, None], "loom.order = [1, 0]")
    (remark,) = remarks()
    assert "operand 0 is converted: the loops need its dimensions in another order" in remark


def test_one_thread_is_remarked_on(remarks):
    check_product("ij,j->i", ["csr", None, None], "loom.thread_loop = 0", threads=1)
    (remark,) = remarks()
    assert "there is only one thread" in remark


def test_threads_on_an_inner_loop_cost_the_vectors_around_it(remarks):
    check_product("ij,jk->ik", ["csr", None, None], "loom.thread_loop = 1", threads=2)
    (remark,) = remarks()
    assert "loses its vectors: a loop inside it gets the threads" in remark


def test_without_reassociation_a_request_keeps_every_bit():
    A, B, C = (np.random.default_rng(n).random((50, 50)) for n in range(3))
    expected = C.copy()
    for j in range(50):
        expected += A[:, j, None] * B[j]
    request = "loom.order = [2, 1, 0], loom.tile_sizes = [16, 7, 9], loom.thread_loop = 2"
    kernel = passloom.compile(program("ij,jk->ik", [None] * 3, request), reassociate=False)
    np.testing.assert_array_equal(kernel(A, B, C), expected)


SUBTRACT = "%r = arith.subf %a, %acc : f64"
ADD = "%s = arith.addf %a, %b : f64 \n %r = arith.addf %acc, %s : f64"
PRINT = "vector.print %a : f64 \n %r = arith.addf %acc, %a : f64"
SPMV, SPGEMM = ("ij,j->i", ["csr", None, None]), ("ij,jk->ik", ["csr"] * 3)
SUM = "ij->", [None, None]


@pytest.mark.parametrize(
    ("kernel", "asked", "body", "reason"),
    [
        (SPMV, "loom.order = [0, 0]", None, "must name each loop from 0 to 1 once"),
        (SPMV, "loom.order = [1, 2]", None, "must name each loop"),
        (SPMV, "loom.order = [0]", None, "must be a list of 2 integers"),
        (SPMV, 'loom.order = "ji"', None, "must be a list of 2 integers"),
        (SPMV, "loom.order = [true, false]", None, "must be a list of 2 integers"),
        (SPMV, "loom.tile_sizes = [4.0, 0]", None, "must be a list of 2 integers"),
        (SPMV, "loom.tile_sizes = [-4, 0]", None, "must hold sizes from 0"),
        (SPMV, f"loom.tile_sizes = [{2**70} : i128, 0]", None, "must be a list of 2 integers"),
        (SPMV, "loom.thread_loop = 2", None, "must be the number of a loop, below 2"),
        (SPMV, "loom.thread_loop", None, "must be the number of a loop"),
        (SUM, "loom.tile_size = [4, 4]", None, "unknown request 'loom.tile_size'"),
        (SPMV, "loom.tile_sizes = [0, 4]", None, "loop 1 walks a sparse level"),
        (("ij,j->i", ["bsr", None, None]), "loom.tile_sizes = [4, 0]", None, "into blocks"),
        (("ijk->ik", ["csf", None]), "loom.thread_loop = 1", None, "add to the same"),
        (("ij->", ["coo", None]), "loom.thread_loop = 0", None, "step by step"),
        (("ij,ij->ij", ["csr", "csr", None]), "loom.thread_loop = 1", ADD, "merges sparse levels"),
        (SPGEMM, "loom.order = [1, 0, 2]", None, r"the loops \[0, 2\] come first"),
        (SPGEMM, "loom.tile_sizes = [4, 0, 0]", None, "the sparse result is built in order"),
        (SPGEMM, "loom.thread_loop = 2", None, "only by an outermost loop"),
        (SUM, "loom.order = [1, 0]", SUBTRACT, "depends on the order of its terms"),
        (SUM, "loom.tile_sizes = [0, 4]", SUBTRACT, "would reorder the terms"),
        (SUM, "loom.thread_loop = 0", SUBTRACT, "depends on the order of its terms"),
        (SUM, "loom.order = [0, 1]", PRINT, "only upstream's passes.*'vector.print'"),
        (("ij->", ["csr", None]), "loom.order = [0, 1]", PRINT, "only upstream's passes"),
    ],
)
def test_refusals(kernel, asked, body, reason):
    with pytest.raises(passloom.CompileError, match=f":3:17: error: .*{reason}"):
        passloom.compile(program(*kernel, asked, body), threads=2)


@pytest.mark.parametrize(
    "asked", ["loom.order = [1, 0]", "loom.tile_sizes = [4, 4]", "loom.thread_loop = 0"]
)
def test_regrouping_a_sum_needs_reassociation(asked):
    with pytest.raises(passloom.CompileError, match="needs 'reassociate'"):
        passloom.compile(program(*SUM, asked), reassociate=False)


def test_a_library_takes_no_request():
    source = program(*SPMV, "loom.order = [0, 1]")
    with pytest.raises(passloom.CompileError, match="the sparse library would run this product"):
        passloom.compile(source, library="host")


def test_each_step_of_a_split_op_takes_the_request():
    body = "\n".join(f"%{r} = arith.addf %{x}, %{y} : f64" for r, x, y in ("sab", "tsc", "rtd"))
    subscripts, formats = "ij,ij,ij,ij->ij", [*["csr"] * 4, None]
    source = program(subscripts, formats, "loom.thread_loop = 0", body)
    operands = operands_for(np.random.default_rng(0), subscripts, formats, {"i": 20, "j": 30})
    result = passloom.compile(source, threads=3)(*operands)
    np.testing.assert_array_equal(result, sum(operands[:-1]))
    assert (
        tasks_on_request(source) == [True] * 3
    )  # To size the temporary, to fill it, and the rest.
    with pytest.raises(passloom.CompileError, match="a sparse temporary that the op needs"):
        passloom.compile(program(subscripts, formats, "loom.tile_sizes = [4, 0]", body))


NAMED = """
func.func private @product(%A: tensor<?x?xf64>, %x: tensor<?xf64>) -> tensor<?xf64> {
  %y = linalg.matvec {loom.tile_sizes = [0, 13], loom.thread_loop = 0}
      ins(%A, %x : tensor<?x?xf64>, tensor<?xf64>) outs(%x : tensor<?xf64>) -> tensor<?xf64>
  return %y : tensor<?xf64>
}
func.func @main(%A: tensor<?x?xf64>, %x: tensor<?xf64>, %z: memref<?xf64>) -> tensor<?xf64> {
  %y = call @product(%A, %x) : (tensor<?x?xf64>, tensor<?xf64>) -> tensor<?xf64>
  %sum = linalg.add {loom.thread_loop = 0}
      ins(%y, %x : tensor<?xf64>, tensor<?xf64>) outs(%y : tensor<?xf64>) -> tensor<?xf64>
  %square = arith.mulf %sum, %sum : tensor<?xf64>
  linalg.negf {loom.tile_sizes = [11]} ins(%z : memref<?xf64>) outs(%z : memref<?xf64>)
  return %square : tensor<?xf64>
}"""


def test_named_ops_on_tensors_and_buffers_keep_their_requests_to_the_end():
    A, x, z = (random_array(np.random.default_rng(1), shape) for shape in ((30, 30), 30, 30))
    negated = -z
    result = passloom.compile(NAMED, threads=2)(A, x, z)
    np.testing.assert_array_equal(result, (A @ x + 2 * x) ** 2)
    np.testing.assert_array_equal(z, negated)
    lowered = str(passloom.Pipeline("loom-lower{threads=2}").run(NAMED))
    assert "constant(13 : index)" in lowered
    assert "constant(11 : index)" in lowered
    assert tasks_on_request(NAMED) == [True] * 2


def test_collapse_keeps_a_tile_as_the_bounds_of_its_loop():
    source = program("ij->", ["rows", None], "loom.tile_sizes = [0, 3]")
    collapsed = passloom.Pipeline("loom-sparsify,loom-space-collapse").run(source)
    assert len(ops_in(collapsed.operation, "sparse_tensor.iterate")) == 2


@pytest.mark.parametrize(("asked", "tasks"), [("", 1), ("{loom.thread_loop = 0}", 2)])
def test_a_loop_with_requested_threads_is_not_fused(asked, tasks):
    source = f"""
    func.func @main(%x: memref<?xf64>, %n: index) -> memref<?xf64> {{
      %y = memref.alloc(%n) : memref<?xf64>
      linalg.negf {asked} ins(%x : memref<?xf64>) outs(%y : memref<?xf64>)
      linalg.exp ins(%y : memref<?xf64>) outs(%y : memref<?xf64>)
      return %y : memref<?xf64>
    }}"""
    scheduled = passloom.Pipeline("loom-dense-loops,loom-fuse-loops,loom-parallelize").run(source)
    assert str(scheduled).count("loom.threads") == tasks


@pytest.mark.parametrize("name", ["conjugate_gradient", "mttkrp", "pagerank", "spgemm", "spmm"])
def test_the_examples_get_no_remark(name, remarks):
    passloom.Pipeline("loom-lower{threads=4}").run(EXAMPLES / f"{name}.mlir")
    assert remarks() == []


def test_a_request_on_another_op_is_refused():
    source = NAMED.replace("%sum, %sum", "%sum, %sum {loom.order = [0]}")
    with pytest.raises(passloom.CompileError, match=r"'arith\.mulf' is not a structured linalg op"):
        passloom.compile(source)


def test_a_request_after_the_sparsifier_is_refused():
    with pytest.raises(passloom.CompileError, match="it comes too late"):
        passloom.Pipeline("loom-sparsify-leftovers").run(NAMED)


TRANSFORM = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.structured.interchange %op iterator_interchange = [1, 0]
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
  FUNCTION
}"""


@pytest.mark.parametrize(("format", "count"), [("csr", 1), (None, 1), ("csc", 0)])
def test_an_interchange_that_is_not_followed_is_remarked_on(format, count, remarks):
    source = TRANSFORM.replace("FUNCTION", program("ij,j->i", [format, None, None], ""))
    module = passloom.Pipeline("transform-interpreter").run(source)
    (function,) = ops_in(module.operation, "func.func")
    passloom.compile(str(function))
    assert len(remarks()) == count
    assert all("run in the order [1, 0]" in each for each in remarks())
    assert all("state loom.order = [0, 1]" in each for each in remarks())
