"""What would kill the process in a call is an exception, and leaks nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import passloom
from passloom import PassloomError
from support.formats import tensor_type
from support.kernels import generic
from support.memory import bytes_in_use

LEAST = -(2**31)
MANY = 200_000  # Enough for threads and for vectors.


def mapping(body, element="i32", table=""):
    """`body` makes %r of the elements %a and %b."""
    of = f"tensor<?x{element}>"
    return f"""
        func.func @f(%x: {of}, %y: {of}{table and f", %table: {table}"}) -> {of} {{
          %z = linalg.map ins(%x, %y : {of}, {of}) outs(%x : {of})
            (%a: {element}, %b: {element}, %unused: {element}) {{
              {body}
              linalg.yield %r : {element}
            }}
          return %z : {of}
        }}"""


GATHER = mapping("%r = tensor.extract %table[%a] : tensor<?xindex>", "index", "tensor<?xindex>")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("divsi", -2), ("floordivsi", -3), ("remui", 0)],
)
def test_division_by_zero_on_any_thread(name, expected):
    kernel = passloom.compile(mapping(f"%r = arith.{name} %a, %b : i32"), threads=3)
    x = np.full(MANY, -7, np.int32)
    for at in (0, MANY // 2 + 5, MANY - 1):
        y = np.full(MANY, 3, np.int32)
        assert (kernel(x, y) == expected).all()
        y[at] = 0
        with pytest.raises(PassloomError, match=r"<string>:\d+:\d+: integer division by zero"):
            kernel(x, y)


def test_the_least_integer_and_minus_one():
    quotient, remainder = (
        passloom.compile(mapping(f"%r = arith.{name} %a, %b : i32"), threads=3)
        for name in ("divsi", "remsi")
    )
    assert quotient([0, LEAST + 1, LEAST], [-1, -1, 1]).tolist() == [0, -LEAST - 1, LEAST]
    assert remainder([LEAST, 5], [-1, -1]).tolist() == [0, 0]
    with pytest.raises(PassloomError, match="division overflows"):
        quotient([LEAST], [-1])


def test_division_by_an_absent_entry():
    of = tensor_type([4], "i32", "vector")
    kernel = passloom.compile(f"""
        func.func @f(%x: {of}, %y: {of}) -> {of} {{
          %z = arith.divsi %x, %y : {of}
          return %z : {of}
        }}""")
    assert kernel([8, 0, 6, 0], [2, 1, 3, 1]).toarray().tolist() == [4, 0, 2, 0]
    with pytest.raises(PassloomError, match="division by zero"):
        kernel([8, 0, 6, 0], [2, 1, 0, 1])


@pytest.mark.parametrize("exported", [False, True])
def test_a_gather_checks_its_indices_for_eight_callers_at_once(exported, tmp_path):
    kernel, table = passloom.compile(GATHER, threads=3), np.arange(10) * 3
    if exported:
        kernel.export(tmp_path)
        kernel = passloom.load_kernel(tmp_path)

    def call(wrong):
        at = np.arange(MANY) % 10
        for _ in range(10):
            at[-wrong] = wrong
            with pytest.raises(PassloomError, match=f"dimension 0 .* are {wrong} and 10$"):
                kernel(at, at, table)
            at[-wrong] = 9
            assert (kernel(at, at, table) == 3 * at).all()

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(call, [-1, 10, 11, 999, 5000, 70_000, 100_000, 190_000]))


def test_a_gather_in_a_sparse_kernel():
    of = tensor_type([None], "i64", "vector")
    body = """%at = arith.index_cast %a : i64 to index
              %t = tensor.extract %init[%at] : tensor<?xi64>
              %r = arith.muli %a, %t : i64"""
    kernel = passloom.compile(generic("i->i", [of, "tensor<?xi64>"], "i64", body, blank=True))
    assert kernel([2, 0, 1], [5, 6, 7]).tolist() == [14, 0, 6]
    with pytest.raises(PassloomError, match="are 3 and 3"):
        kernel([2, 0, 3], [5, 6, 7])


@pytest.mark.parametrize(
    ("element", "add"), [("f64", "arith.addf"), ("complex<f64>", "complex.add")]
)
def test_an_access_that_became_a_vector_checks_its_last_lane(element, add):
    body = f"""%i = linalg.index 0 : index
               %t = tensor.extract %table[%i] : tensor<?x{element}>
               %r = {add} %a, %t : {element}"""
    kernel, x = passloom.compile(mapping(body, element, f"tensor<?x{element}>")), np.arange(64.0)
    assert kernel(x, x, x).tolist() == (2 * x).tolist()
    with pytest.raises(PassloomError, match="are 63 and 63"):
        kernel(x, x, x[:63])


SPARSE = tensor_type([5], "f64", "vector")


@pytest.mark.parametrize(
    ("body", "good", "complaint"),
    [
        ("memref.store %one, %m[%n] : memref<?xf64>", 4, "less than dimension 0"),
        ("%size = memref.dim %m, %n : memref<?xf64>", 0, "dimension below the rank"),
        (
            "scf.for %i = %c0 to %c5 step %n { memref.store %one, %m[%i] : memref<?xf64> }",
            2,
            "step",
        ),
        (
            f"""%empty = tensor.empty() : {SPARSE}
                %filled = tensor.insert %one into %empty[%n] : {SPARSE}""",
            4,
            "index below",
        ),
        (
            """%t = tensor.splat %one : tensor<5xf64>
               %padded = tensor.pad %t low[%n] high[0] {
                 ^bb0(%i: index): tensor.yield %one : f64
               } : tensor<5xf64> to tensor<?xf64>""",
            3,
            "padding that is not negative",
        ),
        (
            "scf.parallel (%i) = (%c0) to (%c5) step (%n) "
            "{ memref.store %one, %m[%i] : memref<?xf64> }",
            2,
            "positive step",
        ),
        (
            "scf.forall (%i) = (0) to (5) step (%n) { memref.store %one, %m[%i] : memref<?xf64> }",
            2,
            "positive step",
        ),
        (
            """%t = tensor.splat %one : tensor<5xf64>
               %part = tensor.splat %one : tensor<1xf64>
               %r = scf.forall (%i) in (1) shared_outs(%o = %t) -> tensor<5xf64> {
                 scf.forall.in_parallel {
                   tensor.parallel_insert_slice %part into %o[%n] [1] [1]
                     : tensor<1xf64> into tensor<5xf64>
                 }
               }""",
            4,
            "last index below",
        ),
        (
            """%v = vector.broadcast %one : f64 to vector<2xf64>
               affine.vector_store %v, %m[%n] : memref<?xf64>, vector<2xf64>""",
            3,
            "must be less than",
        ),
    ],
    ids=["store", "dim", "step", "sparse insert", "pad", "parallel", "forall", "slice", "affine"],
)
def test_other_ops_refuse_a_negative_number(body, good, complaint):
    kernel = passloom.compile(f"""
        func.func @f(%m: memref<?xf64>, %n: index) {{
          %one = arith.constant 1.0 : f64
          %c0 = arith.constant 0 : index
          %c5 = arith.constant 5 : index
          {body}
          return
        }}""")
    kernel(np.zeros(5), good)
    with pytest.raises(PassloomError, match=complaint):
        kernel(np.zeros(5), -1)


def test_runaway_recursion_on_any_stack():
    kernel = passloom.compile("""
        func.func @f(%n: i64) -> i64 {
          %one = arith.constant 1 : i64
          %is_last = arith.cmpi eq, %n, %one : i64
          %r = scf.if %is_last -> i64 {
            scf.yield %one : i64
          } else {
            %m = arith.subi %n, %one : i64
            %below = func.call @f(%m) : (i64) -> i64
            %rest = arith.subi %n, %below : i64
            scf.yield %rest : i64
          }
          return %r : i64
        }""")

    def call():
        assert kernel(1000) == 500
        with pytest.raises(PassloomError, match="recursion in @f overflows the stack"):
            kernel(0)

    call()
    usual = threading.stack_size(256 << 10)
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(call).result()
    finally:
        threading.stack_size(usual)


def test_a_large_or_returned_alloca_is_on_the_heap():
    kernel = passloom.compile("""
        func.func @f(%n: index, %x: f64) -> (memref<?xf64>, memref<2xf64>) {
          %large = memref.alloca(%n) : memref<?xf64>
          %small = memref.alloca() : memref<2xf64>
          linalg.fill ins(%x : f64) outs(%large : memref<?xf64>)
          linalg.fill ins(%x : f64) outs(%small : memref<2xf64>)
          return %large, %small : memref<?xf64>, memref<2xf64>
        }""")
    assert [each.sum() for each in kernel(4_000_000, 2)] == [8e6, 4]
    with pytest.raises(MemoryError):
        kernel(2**50, 2)


def test_an_alloca_in_a_long_loop():
    kernel = passloom.compile("""
        func.func @f(%n: index, %at: index, %sum: memref<index>) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          scf.for %i = %c0 to %n step %c1 {
            %cells = memref.alloca() : memref<64xindex>
            linalg.fill ins(%i : index) outs(%cells : memref<64xindex>)
            %cell = memref.load %cells[%at] : memref<64xindex>
            memref.store %cell, %sum[] : memref<index>
          }
          return
        }""")
    last = np.zeros((), np.int64)
    kernel(100, 3, last)
    assert last == 99
    with pytest.raises(PassloomError, match="move it out of its loop"):
        kernel(10**9, 3, last)


def test_a_failed_call_frees_what_it_had_allocated():
    # More buffers than the list of live ones first has room for, and some freed on the way.
    buffers = "\n".join(
        f"""%b{n} = memref.alloc(%n) : memref<?xi8>
            memref.store %x, %b{n}[%at] : memref<?xi8>"""
        for n in range(40)
    )
    kept = ", ".join(f"%b{n}" for n in range(0, 40, 2))
    types = ", ".join(["memref<?xi8>"] * 21)
    kernel = passloom.compile(f"""
        func.func @f(%n: index, %at: index, %x: i8, %last: index) -> ({types}) {{
          {buffers}
          %large = memref.alloc(%last) : memref<?xi8>
          return {kept}, %large : {types}
        }}""")
    before = bytes_in_use()
    for _ in range(20):
        assert [each[5] for each in kernel(2**20, 5, 7, 1)[:-1]] == [7] * 20
        with pytest.raises(MemoryError):
            kernel(2**20, 5, 7, 2**60)
    assert bytes_in_use() - before < 2**20


@pytest.mark.parametrize(
    "write",
    [
        "memref.store %one, %values[%c0] : memref<?xf64>",
        "linalg.fill ins(%one : f64) outs(%values : memref<?xf64>)",
        "memref.copy %m, %values : memref<?xf64> to memref<?xf64>",
        """%first = memref.subview %values[0] [1] [1] : memref<?xf64> to memref<1xf64, strided<[1]>>
           memref.store %one, %first[%c0] : memref<1xf64, strided<[1]>>""",
    ],
    ids=["store", "fill", "copy", "view"],
)
def test_the_buffers_of_a_sparse_argument_are_only_for_reading(write):
    of = tensor_type([None], "f64", "vector")

    def compile_with(op):
        return passloom.compile(f"""
            func.func @f(%x: {of}, %m: memref<?xf64>) {{
              %one = arith.constant 1.0 : f64
              %c0 = arith.constant 0 : index
              %values = sparse_tensor.values %x : {of} to memref<?xf64>
              {op}
              return
            }}""")

    with pytest.raises(PassloomError, match=r"writes to a buffer of argument 0 \(%x\)"):
        compile_with(write)
    copy = np.zeros(1)
    compile_with("linalg.copy ins(%values : memref<?xf64>) outs(%m : memref<?xf64>)")([0, 5], copy)
    assert copy == 5


@pytest.mark.parametrize(
    "subscript", ["i - j + 2", "2 * j - i", "(i + j) mod 3 * 2", "i - 2 * (i floordiv 2) + j"]
)
def test_a_compound_subscript_is_refused_only_if_it_leaves_its_array(subscript):
    kernel = passloom.compile(f"""
        func.func @f(%x: tensor<?xf64>, %y: tensor<?x?xf64>) -> tensor<?x?xf64> {{
          %r = linalg.generic {{
              indexing_maps = [affine_map<(i, j) -> ({subscript})>, affine_map<(i, j) -> (i, j)>],
              iterator_types = ["parallel", "parallel"]
            }} ins(%x : tensor<?xf64>) outs(%y : tensor<?x?xf64>) {{
            ^bb0(%element: f64, %_: f64): linalg.yield %element : f64
          }} -> tensor<?x?xf64>
          return %r : tensor<?x?xf64>
        }}""")
    in_python = subscript.replace("mod", "%").replace("floordiv", "//")
    for size, *shape in np.ndindex(7, 5, 5):
        indices = eval(in_python, dict(zip("ij", np.indices(shape), strict=True)))
        if np.all((indices >= 0) & (indices < size)):
            assert np.array_equal(kernel(np.arange(size), np.zeros(shape)), indices)
        else:
            with pytest.raises(PassloomError, match=r"index .* dimension 0 of argument 0"):
                kernel(np.arange(size), np.zeros(shape))


def test_a_constant_size_whose_bytes_wrap_around():
    kernel = passloom.compile(f"""
        func.func @f(%x: f64) -> tensor<?xf64> {{
          %n = arith.constant {2**62} : index
          %r = tensor.splat %x[%n] : tensor<?xf64>
          return %r : tensor<?xf64>
        }}""")
    with pytest.raises(MemoryError, match="cannot allocate more than"):
        kernel(1)


def test_the_bytes_of_a_buffer_of_wide_vectors_cannot_wrap_around():
    kernel = passloom.compile("""
        !buffer = memref<?xvector<64xf64>>
        func.func @f(%n: index, %write: index, %read: index) -> f64 {
          %m = memref.alloc(%n) : !buffer
          %ones = arith.constant dense<1.0> : vector<64xf64>
          memref.store %ones, %m[%write] : !buffer
          %v = memref.load %m[%read] : !buffer
          %r = vector.extract %v[0] : f64 from vector<64xf64>
          return %r : f64
        }""")
    assert kernel(2, 1, 1) == 1
    with pytest.raises(MemoryError):
        kernel(2**55 + 1, 0, 0)
