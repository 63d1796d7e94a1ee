"""Whole functions: results, their memory, guards, and the fallback."""

import logging
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from mlir import ir

import passloom
from passloom import CompileError, PassloomError
from support.formats import tensor_type
from support.kernels import READS_MEMORY, generic, sum_of_products
from support.memory import bytes_in_use

SPMV = (Path(__file__).parents[2] / "examples" / "spmv.mlir").read_text()
ALIASES = f"""
    !A = {tensor_type([None, None], "f64", "csr", 32)}
    !v = tensor<?xf64>
"""
A = scipy.sparse.csr_array(np.array([[1.0, 0, 2], [0, 0, 0], [0, 3, 4]]))
X = np.array([1.0, 10, 100])

POWERS = (
    ALIASES
    + """
    func.func @powers(%A: !A, %x: !v, %n: index) -> !v {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %step = %c0 to %n step %c1 iter_args(%y = %x) -> !v {
        %next = linalg.matvec ins(%A, %y : !A, !v) outs(%y : !v) -> !v
        scf.yield %next : !v
      }
      return %r : !v
    }"""
)
ADD = (
    ALIASES
    + """
    func.func @add(%A: !A, %B: !A) -> !A {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = tensor.dim %A, %c0 : !A
      %n = tensor.dim %A, %c1 : !A
      %empty = tensor.empty(%m, %n) : !A
      %C = linalg.add ins(%A, %B : !A, !A) outs(%empty : !A) -> !A
      return %C : !A
    }"""
)


def test_scalars_of_every_type_come_back():
    values = {"i1": True, "i8": -3, "f16": 0.5, "complex<f32>": 1 - 2j, "i16": 300, "f64": 0.1}
    values |= {"f32": 0.25, "complex<f64>": 0.1j, "i32": -(2**31), "index": 2**40, "ui8": 200}
    names, types = ", ".join(f"%x{n}" for n in range(len(values))), ", ".join(values)
    parameters = ", ".join(f"%x{n}: {of}" for n, of in enumerate(values))
    kernel = passloom.compile(
        f"func.func @f({parameters}) -> ({types}) {{ return {names} : {types} }}"
    )
    assert kernel(*values.values()) == tuple(values.values())


def test_each_result_has_memory_of_its_own():
    kernel = passloom.compile(
        ALIASES
        + """
        func.func @f(%A: !A, %x: !v) -> (!v, !v, !v, !v, tensor<2xi32>) {
          %y = linalg.matvec ins(%A, %x : !A, !v) outs(%x : !v) -> !v
          %z = linalg.matvec ins(%A, %x : !A, !v) outs(%y : !v) -> !v
          %c = arith.constant dense<[4, 5]> : tensor<2xi32>
          return %y, %y, %z, %x, %c : !v, !v, !v, !v, tensor<2xi32>
        }"""
    )
    x = X.copy()
    for _ in range(2):
        results = kernel(A, x)
        for result, expected in zip(
            results, [X + A @ X] * 2 + [X + 2 * A @ X, X, [4, 5]], strict=True
        ):
            np.testing.assert_array_equal(result, expected)
            result[:] = -1


def test_a_tensor_argument_is_never_written():
    kernel = passloom.compile("""
        func.func @f(%x: tensor<?xf64>, %at: index, %v: f64) -> tensor<?xf64> {
          %y = tensor.insert %v into %x[%at] : tensor<?xf64>
          return %y : tensor<?xf64>
        }""")
    x = X.copy()
    assert (kernel(x, 1, 7).tolist(), x.tolist()) == ([1, 7, 100], X.tolist())


def test_a_product_in_a_loop():
    expected = np.linalg.matrix_power(np.eye(3) + A.toarray(), 3) @ X
    assert passloom.compile(POWERS)(A, X, 3).tolist() == expected.tolist()
    assert passloom.compile(POWERS)(A, X, 0).tolist() == X.tolist()


@pytest.mark.parametrize("source", [SPMV, POWERS, ADD], ids=["spmv", "loop", "sparse result"])
def test_results_and_temporaries_are_freed(source):
    size = 100_000
    matrix, x = passloom.tensor(scipy.sparse.eye_array(size)), np.ones(size)
    arguments = {SPMV: (matrix, x), POWERS: (matrix, x, 4), ADD: (matrix, matrix)}[source]
    kernel = passloom.compile(source)
    kernel(*arguments)
    before = bytes_in_use()
    kept = kernel(*arguments)
    assert bytes_in_use() - before > x.nbytes / 2
    del kept
    for _ in range(5):
        kernel(*arguments)
    assert bytes_in_use() - before < x.nbytes / 2


def test_a_size_that_only_a_loop_needs_is_guarded():
    with pytest.raises(PassloomError, match=r"<string>:\d+:\d+: .*\(%A\).*\(%x\).* 3 and 2"):
        passloom.compile(POWERS)(A, X[:2], 1)
    assert passloom.compile(POWERS)(A, X[:2], 0).tolist() == [1, 10]


def test_a_convolution_cannot_read_past_its_input():
    kernel = passloom.compile(
        f"""!w = {tensor_type([None], "f64", "vector")}
        !v = tensor<?xf64>
        func.func @f(%x: !v, %w: !w, %y: !v) -> !v {{
          %r = linalg.conv_1d ins(%x, %w : !v, !w) outs(%y : !v) -> !v
          return %r : !v
        }}""",
        fallback=False,
    )
    assert kernel([1, 2, 3, 4], [1, 0, 10], [0, 0]).tolist() == [31, 42]
    with pytest.raises(PassloomError, match="last index below dimension 0 of argument 0"):
        kernel([1, 2, 3], [1, 0, 10], [0, 0])


def test_a_failed_assertion_and_a_failed_allocation_are_exceptions():
    kernel = passloom.compile("""
        func.func @f(%ok: i1, %n: index) -> tensor<?xi8> {
          cf.assert %ok, "not {ok}"
          %zero = arith.constant 0 : i8
          %t = tensor.splat %zero[%n] : tensor<?xi8>
          return %t : tensor<?xi8>
        }""")
    with pytest.raises(PassloomError, match=r"<string>:3:11: assertion failed: not \{ok\}"):
        kernel(False, 1)
    with pytest.raises(MemoryError):
        kernel(True, 2**60)
    with pytest.raises(PassloomError, match=r"argument 1 \(%n\), which is negative"):
        kernel(True, -1)
    assert kernel(True, 2).tolist() == [0, 0]


def test_without_reassociation_sums_keep_their_order():
    matrix = scipy.sparse.random_array((300, 400), density=0.4, format="csr", rng=0)
    x = np.random.default_rng(0).random(400)
    rows = np.split(matrix.data * x[matrix.indices], matrix.indptr[1:-1])
    in_order = [np.cumsum(row)[-1] for row in rows]
    assert passloom.compile(SPMV, reassociate=False)(matrix, x).tolist() == in_order
    assert passloom.compile(SPMV)(matrix, x).tolist() != in_order


def test_an_unsupported_op_falls_back_with_a_remark(caplog):
    x, y = np.array([1.0, 0, 2]), np.ones(3)
    with caplog.at_level(logging.WARNING, "passloom"):
        result = passloom.compile(READS_MEMORY)(x, np.array([10.0]), y)
    assert "goes to upstream's sparsifier: its body contains 'memref.load'" in caplog.text
    assert (result.tolist(), y.tolist()) == ([11, 1, 21], [1, 1, 1])
    with pytest.raises(CompileError, match=r"cannot sparsify 'linalg\.generic': its body contains"):
        passloom.compile(READS_MEMORY, fallback=False)


def test_the_fallback_leaves_its_output_operand_alone():
    of = tensor_type([None, None], "f64", "csc", 32)
    negate = generic("i->ij", ["tensor<?xf64>", of], "f64", "%r = arith.negf %acc : TYPE")
    matrix = A.tocsc()
    np.testing.assert_array_equal(passloom.compile(negate)(X, matrix).toarray(), -A.toarray())
    np.testing.assert_array_equal(matrix.data, A.tocsc().data)

    types = [of, tensor_type([None, None], "f64", "csr"), "tensor<?xf64>"]
    y = X.copy()
    result = passloom.compile(generic("ij,ij->i", types, "f64", sum_of_products(2, "f64")))(A, A, y)
    assert (result.tolist(), y.tolist()) == ((X + (A * A).sum(axis=1)).tolist(), X.tolist())


def test_inserting_into_a_sparse_argument_is_refused():
    source = """
        func.func @f(%A: !A, %at: index, %v: f64) -> !A {
          %B = scf.for %i = %at to %at step %at iter_args(%T = %A) -> !A {
            %more = tensor.insert %v into %T[%i, %i] : !A
            scf.yield %more : !A
          }
          return %B : !A
        }"""
    with pytest.raises(PassloomError, match=r"adds entries to argument 0 \(%A\)"):
        passloom.compile(ALIASES + source)


def test_a_module_is_compiled_but_not_changed():
    module = ir.Module.parse(SPMV, ir.Context())
    before = str(module)
    assert passloom.compile(module, "spmv")(A, X).tolist() == (A @ X).tolist()
    assert str(module) == before


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        ("func.func @f() {\n  %0 = arith.nonsense\n}", {}, r"<string>:2:8: error: custom op"),
        ("func.func @f() { return } func.func @g() { return }", {}, "name the function.*@f, @g"),
        (SPMV, {"entry": "spmm"}, "there is no function @spmm; the module defines: @spmv"),
        (SPMV, {"threads": 0}, "threads must be from 1"),
        (SPMV, {"target": "abacus"}, "unknown target"),
        ("examples/spmv.mlir", {}, r"pass Path\("),
        (Path("no such file.mlir"), {}, "cannot read 'no such file.mlir'"),
        ("func.func @f(%x: bf16) { return }", {}, "argument 0 of @f has the type bf16"),
        (
            "func.func private @nowhere() func.func @f() { call @nowhere() : () -> () return }",
            {},
            "@nowhere is declared but never defined",
        ),
    ],
)
def test_what_cannot_be_compiled(source, options, complaint):
    with pytest.raises(PassloomError, match=complaint):
        passloom.compile(source, **options)


def test_a_dense_argument_after_a_sparse_one_is_never_written():
    body = "%y = linalg.add ins(%x, %x : !v, !v) outs(%x : !v) -> !v return %y : !v"
    x = X.copy()
    result = passloom.compile(ALIASES + f"func.func @f(%A: !A, %x: !v) -> !v {{ {body} }}")(A, x)
    assert (result.tolist(), x.tolist()) == ((2 * X).tolist(), X.tolist())


@pytest.mark.parametrize(
    ("body", "good", "expected"),
    [
        ("%r = arith.subf %x, %y : !v", 3, X - 1),
        ("%r = func.call @erf(%x, %y) : (!v, !v) -> !v", 3, X + 1),
        ("%r = tensor.extract_slice %x[1] [%n] [1] : !v to !v", 2, X[1:]),
        (
            "%s = tensor.from_elements %n : tensor<1xindex>"
            " %r = tensor.reshape %x(%s) : (!v, tensor<1xindex>) -> !v",
            3,
            X,
        ),
        ("%r = tensor.insert_slice %y into %x[1] [%n] [1] : !v into !v", 2, [1, 1, 1]),
        (
            "%m = tensor.expand_shape %x [[0, 1]] output_shape [%n, 3] : !v into tensor<?x3xf64>"
            " %r = tensor.collapse_shape %m [[0, 1]] : tensor<?x3xf64> into !v",
            1,
            X,
        ),
    ],
)
def test_other_ops_check_their_sizes(body, good, expected):
    kernel = passloom.compile(
        ALIASES
        + f"""
        func.func private @erf(%a: !v, %b: !v) -> !v {{
          %sum = arith.addf %a, %b : !v
          return %sum : !v
        }}
        func.func @f(%x: !v, %y: !v) -> !v {{
          %c0 = arith.constant 0 : index
          %n = tensor.dim %y, %c0 : !v
          {body}
          return %r : !v
        }}"""
    )
    np.testing.assert_array_equal(kernel(X, np.ones(good)), expected)
    with pytest.raises(PassloomError, match=r"argument 0 \(%x\)"):
        kernel(X, np.ones(good + 1))


def test_a_program_cannot_free_its_argument():
    source = "func.func @free(%m: memref<?xf64>) { memref.dealloc %m : memref<?xf64> return }"
    x = X.copy()
    passloom.compile(source)(x)
    assert x.tolist() == X.tolist()


def test_powers_of_one_bit():
    power = passloom.compile(
        "func.func @f(%a: i1, %b: i1) -> i1 { %r = math.ipowi %a, %b : i1 return %r : i1 }"
    )
    assert power(True, True) and power(True, False) and power(False, False)


def test_a_nested_module_is_left_out():
    source = """
      module @inner {
        func.func @first(%x: tensor<?xf64>, %i: index) -> f64 {
          %element = tensor.extract %x[%i] : tensor<?xf64>
          return %element : f64
        }
      }
      func.func @same(%x: f64) -> f64 { return %x : f64 }"""
    assert passloom.compile(source)(2.5) == 2.5


def test_integer_powers():
    body = "%p = math.fpowi %x, %n : f64, i64 %q = math.ipowi %n, %n : i64 return %p, %q : f64, i64"
    assert passloom.compile(f"func.func @f(%x: f64, %n: i64) -> (f64, i64) {{ {body} }}")(2, 3) == (
        8,
        27,
    )


def test_any_byte_but_zero_is_true():
    flags = np.arange(256, dtype=np.uint8).view(bool)
    assert passloom.einsum("i,i", flags, np.ones(256)) == 255
    assert passloom.einsum("i,i->i", flags, flags).tolist() == flags.tolist()
