"""What the interpreter refuses to compute, and how it says so."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from mlir import ir

import passloom
from passloom.check.interpreter import (
    AbortError,
    LimitError,
    NotCoveredError,
    Program,
    UndefinedBehaviourError,
)
from passloom.check.values import SparseValue
from passloom_plugin.core.traversal import ops_in
from support.formats import encoding, tensor_type
from support.interpreting import program

VECTOR = tensor_type([4], "i32", "vector")
SPECIFIER = f"!sparse_tensor.storage_specifier<{encoding('vector')}>"
PRELUDE = f"""!vector = {VECTOR}
memref.global constant @fixed : memref<2xi32> = dense<1>
func.func private @escape() -> memref<2xi32> {{
  %local = memref.alloca() : memref<2xi32>
  return %local : memref<2xi32>
}}
func.func private @external()
func.func @main() {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %minus = arith.constant -1 : index
  %zero = arith.constant 0 : i32
  %lowest = arith.constant -2147483648 : i32
  %all = arith.constant -1 : i32
  %pair = arith.constant dense<[1, 2]> : tensor<2xi32>
  %m = memref.alloc() : memref<2xi32>
  %unset = memref.load %m[%c0] : memref<2xi32>
"""
LAST_OF_PRELUDE = PRELUDE.count("\n")


def main_with(lines):
    return program(PRELUDE + "\n".join(lines.split("; ")) + "\nreturn }")


def assembled(positions, coordinates):
    return (
        f"%p = arith.constant dense<{positions}> : tensor<2xindex>; "
        f"%c = arith.constant dense<{coordinates}> : tensor<2xindex>; "
        "%v = sparse_tensor.assemble (%p, %c), %pair"
        " : (tensor<2xindex>, tensor<2xindex>), tensor<2xi32> to !vector"
    )


def printed(line, of="i32"):
    return f"{line}; vector.print %r : {of}"


# The last line of each is to blame.
UNDEFINED = [
    ("memref.load %m[%c2] : memref<2xi32>", r"index \[2\] is out of bounds for the shape \(2,\)"),
    ("memref.store %zero, %m[%minus] : memref<2xi32>", "out of bounds"),
    ("tensor.extract %pair[%minus] : tensor<2xi32>", "out of bounds"),
    ("tensor.insert %zero into %pair[%c2] : tensor<2xi32>", "out of bounds"),
    ("tensor.extract_slice %pair[%c1] [2] [1] : tensor<2xi32> to tensor<2xi32>", "out of bounds"),
    ("vector.load %m[%c1] : memref<2xi32>, vector<2xi32>", "out of bounds"),
    ("tensor.dim %pair, %c1 : tensor<2xi32>", "has no dimension 1"),
    ("memref.alloc(%minus) : memref<?xi32>", "negative size"),
    (
        "%t = tensor.empty(%c1) : tensor<?xi32>; tensor.cast %t : tensor<?xi32> to tensor<2xi32>",
        "is not the type's",
    ),
    (
        "%t = tensor.empty(%c1) : tensor<?xi32>; "
        "linalg.copy ins(%pair : tensor<2xi32>) outs(%t : tensor<?xi32>) -> tensor<?xi32>",
        "loop 0 has the size 2, but 1 in operand 1",
    ),
    ("arith.divui %all, %zero : i32", "division by zero"),
    ("arith.remsi %lowest, %all : i32", "overflows"),
    ("arith.divsi %all, %unset : i32", "uninitialised"),
    ("scf.for %i = %c0 to %c2 step %minus {}", "step -1 is not positive"),
    (
        "memref.dealloc %m : memref<2xi32>; memref.load %m[%c0] : memref<2xi32>",
        "used after 'memref.dealloc' at",
    ),
    ("memref.dealloc %m : memref<2xi32>; memref.dealloc %m : memref<2xi32>", "freed again"),
    (
        "%s = memref.alloca() : memref<2xi32>; memref.dealloc %s : memref<2xi32>",
        "cannot free stack memory",
    ),
    (
        "%s = func.call @escape() : () -> memref<2xi32>; memref.load %s[%c0] : memref<2xi32>",
        "used after the end of its scope",
    ),
    (
        "%g = memref.get_global @fixed : memref<2xi32>; "
        "memref.store %zero, %g[%c0] : memref<2xi32>",
        "read-only",
    ),
    (
        printed("%r = arith.addi %unset, %all : i32"),
        f"uninitialised contents from 'memref.alloc' at -:{LAST_OF_PRELUDE - 1}:.*, "
        f"read by 'memref.load' at -:{LAST_OF_PRELUDE}:",
    ),
    ("%b = arith.trunci %unset : i32 to i1; scf.if %b {}", "uninitialised"),
    (
        "%i = arith.index_cast %unset : i32 to index; memref.store %zero, %m[%i] : memref<2xi32>",
        "uninitialised",
    ),
    (printed("%r = arith.addi %lowest, %all overflow<nsw> : i32"), "a signed overflow"),
    (printed("%r = arith.subi %zero, %all overflow<nuw> : i32"), "an unsigned overflow"),
    (printed("%r = arith.shli %zero, %all : i32"), "a shift by 4294967295 bits"),
    (
        printed("%f = arith.constant 3.0e9 : f32; %r = arith.fptosi %f : f32 to i32"),
        "a conversion of 3000000000.0 to i32",
    ),
    (
        printed(
            "%f = arith.constant 0.0 : f32; %r = arith.divf %f, %f fastmath<nnan> : f32", "f32"
        ),
        "'nnan' rules out",
    ),
    (
        printed(
            f"%s = sparse_tensor.storage_specifier.init : {SPECIFIER}; "
            f"%r = sparse_tensor.storage_specifier.get %s lvl_sz at 0 : {SPECIFIER}",
            "index",
        ),
        "a field that was never set",
    ),
    (assembled([0, 2], [3, 1]), "not sorted"),
    (assembled([0, 2], [1, 1]), "repeat, though it is unique"),
    (assembled([0, 2], [1, 4]), "not all below its size 4"),
    (assembled([0, 3], [1, 2]), "a buffer of 2 elements cannot hold 3"),
    (assembled([2, 1], [1, 2]), "fall from 2 to 1"),
    (
        f"{assembled([0, 2], [1, 2])}; bufferization.dealloc_tensor %v : !vector; "
        "sparse_tensor.print %v : !vector",
        "used after 'bufferization.dealloc_tensor'",
    ),
    (
        "%e = tensor.empty() : !vector; %a = tensor.insert %all into %e[%c2] : !vector; "
        "%b = tensor.insert %all into %a[%c1] : !vector; "
        "sparse_tensor.load %b hasInserts : !vector",
        r"\[1\] was inserted after \[2\]",
    ),
]


@pytest.mark.parametrize(("lines", "message"), UNDEFINED, ids=range(len(UNDEFINED)))
def test_undefined_behaviour_is_reported_at_its_op(lines, message):
    with pytest.raises(UndefinedBehaviourError, match=message) as caught:
        main_with(lines).run()
    assert caught.value.position.line == LAST_OF_PRELUDE + len(lines.split("; "))


def test_poison_that_nothing_depends_on_is_harmless():
    lines = (
        "%true = arith.constant true; %sum = arith.addi %unset, %all : i32; "
        "memref.store %sum, %m[%c1] : memref<2xi32>; %r = arith.select %true, %all, %sum : i32"
    )
    assert main_with(printed(lines)).run().printed == "-1\n"


def test_a_result_must_be_defined():
    source = """func.func @main() -> tensor<2xf32> {
      %t = tensor.empty() : tensor<2xf32>
      return %t : tensor<2xf32> }"""
    with pytest.raises(UndefinedBehaviourError, match="result 0 holds uninitialised contents"):
        program(source).run()


def test_a_loop_body_with_the_wrong_arguments():
    source = Path(__file__).parents[2] / "lit/sparse/iteration/programs/csr_coords.mlir"
    module = passloom.Pipeline("").run(source)
    loop, _ = ops_in(module.operation, "sparse_tensor.iterate")
    loop.attributes["crdUsedLvls"] = ir.Attribute.parse("0 : i64", module.context)
    with pytest.raises(UndefinedBehaviourError, match="its body does not take"):
        Program(module).run()


def test_an_abort_keeps_the_output_so_far_and_pickles():
    lines = 'vector.print %all : i32; %false = arith.constant false; cf.assert %false, "no luck"'
    with pytest.raises(AbortError) as caught:
        main_with(lines).run()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.reason, copy.printed, str(copy)) == ("no luck", "-1\n", str(caught.value))


@pytest.mark.parametrize(
    "source",
    [
        "func.func @main() { cf.br ^again \n ^again: cf.br ^again }",
        "func.func @main() { func.call @main() : () -> () \n return }",
        "func.func @main() { %m = memref.alloc() : memref<1000000000000xf64> \n return }",
        "func.func @main() { %t = arith.constant dense<1> : tensor<1000000000000xi8> \n return }",
    ],
)
def test_limits(source):
    with pytest.raises(LimitError):
        program(source).run(step_limit=10_000)


@pytest.mark.parametrize(
    ("lines", "uncovered"),
    [
        ("llvm.add %all, %all : i32", ["llvm.add"]),
        ("func.call @external() : () -> ()", []),
        ("arith.constant 1.0 : f8E5M2", []),
        ("arith.constant dense<1> : vector<[4]xi32>", []),
        ("builtin.unrealized_conversion_cast %m : memref<2xi32> to i64", []),
    ],
)
def test_what_is_not_covered(lines, uncovered):
    main = main_with(lines)
    assert main.uncovered == uncovered
    with pytest.raises(NotCoveredError):
        main.run()


@pytest.mark.parametrize(
    ("entry", "arguments", "message"),
    [
        ("g", [], "defines no function @g"),
        ("f", [1], "takes 2 arguments, not 1"),
        ("f", [300, [0] * 4], "argument 0: 300 does not fit i8"),
        ("f", [1.5, [0] * 4], "argument 0: expected i8, got float64"),
        ("f", [[1], [0] * 4], "argument 0: expected one i8"),
        ("f", [1, SparseValue.from_dense([1, 2])], r"argument 1: expected the shape \(4\)"),
    ],
)
def test_bad_calls(entry, arguments, message):
    function = program(f"func.func @f(%n: i8, %v: {VECTOR}) {{ return }}")
    with pytest.raises(passloom.PassloomError, match=message):
        function.run(entry, arguments)


def test_a_program_outlives_changes_to_its_module_and_changes_no_argument():
    module = passloom.Pipeline("").run("""
    memref.global @count : memref<i32> = dense<5>
    func.func @main(%m: memref<i32>) {
      %global = memref.get_global @count : memref<i32>
      %count = memref.load %global[] : memref<i32>
      %old = memref.atomic_rmw addi %count, %m[] : (i32, memref<i32>) -> i32
      memref.store %old, %global[] : memref<i32>
      return
    }""")
    main, argument = Program(module), np.array(1, np.int32)
    passloom.Pipeline("convert-to-llvm").run(module)
    assert [main.run("main", [argument]).buffers[0] for _ in range(2)] == [6, 6]
    assert argument == 1
