"""Dialects from Python: builders, accessors, declarations, and the processes that need them."""

import inspect
import pickle
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pytest
import scipy.sparse as sp
from mlir import ir
from mlir.dialects import arith

import passloom
from passloom.check import Kind
from passloom.check.interpreter import NotCoveredError, UndefinedBehaviourError, interpret
from passloom_plugin import (
    Effects,
    Pass,
    PassloomError,
    convert_types,
    effects_of,
    is_pure,
    is_speculatable,
    ops_in,
)
from passloom_plugin.core import registry
from passloom_plugin.dialects.loom_ops import Loom
from passloom_plugin.ext import (
    Dialect,
    NoMemoryEffect,
    Operand,
    Operation,
    Pure,
    Region,
    Result,
    attribute,
    result,
)
from passloom_plugin.loom import IRDL_FILE

ROOT = Path(__file__).parents[2]
TOY = ROOT / "test/lit/dialects/Inputs/toy.py"
T = TypeVar("T")


@pytest.fixture(autouse=True)
def _forget_dialects(monkeypatch):
    for name in ("_dialects", "_passes", "_plugin_files"):
        monkeypatch.setattr(registry, name, dict(getattr(registry, name)))
    ours = registry._passes
    yield
    monkeypatch.undo()
    registry._passes |= {name: cls for name, cls in ours.items() if registry.is_ours(cls)}


@pytest.fixture
def toy():
    passloom.load_plugin(TOY)
    return sys.modules["passloom_user_plugin_toy"]


@pytest.fixture
def block():
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            yield module.body


def number(value, of="i32"):
    return arith.constant(ir.Type.parse(of), value)


def test_the_stored_irdl_is_that_of_the_classes():
    assert IRDL_FILE.read_text() == Loom.irdl()


def test_builders_infer_types_and_accessors_find_fields(toy, block):
    a, b, flag = number(1), number(2), number(1, "i1")
    total = toy.SumOp(a, [b, b], bias=3)
    assert (total.first, total.rest, total.bias.value) == (a, [b, b], 3)
    assert total.total.type == a.type and toy.SumOp(total, []).bias is None
    with_flag, without = toy.PickOp([a, b], flag), toy.PickOp([flag], mode="last")
    assert (with_flag.flag, with_flag.choices, with_flag.mode.value) == (flag, [a, b], "first")
    assert (without.flag, without.choices, without.mode.value) == (None, [flag], "last")
    wrapped = toy.WrapOp(a, toy.Residue.get(7))
    assert wrapped.result.type.modulus.value == 7
    assert [type(op) for op in block.operations][3:5] == [toy.SumOp, toy.SumOp]
    assert block.owner.verify()


def test_types_and_attributes_come_back_as_their_classes(toy, block):
    made = toy.Range.get(high=9, low=-1)
    parsed = ir.Attribute.parse("#toy.range<-1, 9>")
    assert isinstance(parsed, toy.Range) and parsed == made and parsed.low.value == -1
    element = ir.Type.parse("tensor<2x!toy.residue<5>>").element_type
    assert isinstance(element, toy.Residue) and {element: 1}[toy.Residue.get(5)]
    with pytest.raises(ValueError, match="cannot cast i32"):
        toy.Residue(ir.Type.parse("i32"))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda toy: toy.SumOp(number(1), [number(1, "i8")]), "'rest' must be i32, but is i8"),
        (lambda toy: toy.SumOp(1, []), "'first' takes a Value, not int"),
        (lambda toy: toy.SumOp(number(1), number(1)), "'rest' takes a list"),
        (lambda toy: toy.SumOp(number(1)), r"SumOp\(first, rest, total=None.*missing .* 'rest'"),
        (lambda toy: toy.ClampOp(number(1), 3), "'range' must be #toy.range"),
        (lambda toy: toy.WrapOp(number(1), None), "needs the type of its result"),
        (lambda toy: toy.Residue.get(1), "needs a modulus above 1"),
        (lambda toy: toy.Residue.get("7"), "'modulus' must be IntegerAttr"),
    ],
)
def test_a_builder_refuses_what_would_not_verify(toy, block, build, message):
    with pytest.raises(TypeError, match=message):
        build(toy)
    assert not any(op.name.startswith("toy.") for op in block.operations)


def test_effects_follow_the_traits_or_the_method(toy, block):
    a = number(1)
    buffer = ir.Operation.create("memref.alloc", [ir.Type.parse("memref<2xi32>")]).result
    assert is_speculatable(toy.SumOp(a, []))
    assert is_pure(division := toy.DivModOp(a, a)) and not is_speculatable(division)
    assert list(effects_of(toy.BumpOp(buffer)).writes) == [buffer]
    assert effects_of(toy.PickOp([])).unknown


def test_upstreams_spelling(block):
    class Mine(Dialect, name="mine"):
        pass

    class ConstantOp(Operation, dialect=Mine, name="constant"):
        cst: Result[ir.IntegerType[32]] = result(infer_type=True)
        value: ir.IntegerAttr = attribute(default_factory=lambda: 4, kw_only=True)
        name: ir.StringAttr | None = None

    Mine.load()
    assert str(inspect.signature(ConstantOp)).startswith("(cst=None, name=None, *, value=None")
    assert str(ConstantOp(name="x")).endswith('{name = "x", value = 4 : i64} : () -> i32')


@pytest.mark.parametrize(
    ("name", "hint", "message"),
    [
        ("value", int, "field 'value' of Op: <class 'int'> is no class of MLIR's"),
        ("value", Operand[ir.IntegerAttr], "is an attribute, where a type is needed"),
        ("cases", Sequence[Region], "IRDL fixes the number of regions"),
        ("operands", Sequence[Operand], "'operands' cannot name a field of Op"),
        ("Value", Operand, "use lowercase letters"),
        ("value", Operand[ir.ComplexType[T]], "must be exact"),
        ("value", Operand[Literal["i32 or so"]], "operand 'value' of 'mine.op'"),
    ],
)
def test_a_wrong_field_is_named(name, hint, message):
    class Mine(Dialect, name="mine"):
        pass

    with pytest.raises(PassloomError, match=message):
        type(Operation)("Op", (Mine.Operation,), {"__annotations__": {name: hint}}, name="op")
        Mine.irdl()


def test_names_cannot_clash(block):
    class Mine(Dialect, name="mine"):
        pass

    class Pair(Mine.Type, name="pair"):
        pass

    with pytest.raises(PassloomError, match=r"'mine\.pair' is taken by Pair"):

        class PairOp(Mine.Operation, name="pair"):
            pass

    with pytest.raises(PassloomError, match="'loom' is taken"):

        class Other(Dialect, name="loom"):
            pass

    class Arith(Dialect, name="arith"):
        pass

    with pytest.raises(PassloomError, match="'arith' is taken"):
        Arith.load()


MAIN = """
func.func @main(%a: i32, %b: i32, %buffer: memref<2xi32>) -> (i32, i32) {
  %q:2 = "toy.divmod"(%a, %b) : (i32, i32) -> (i32, i32)
  %0 = "toy.repeat"(%q#0) ({
  ^body(%x: i32):
    "toy.bump"(%buffer) : (memref<2xi32>) -> ()
    %1 = "toy.sum"(%x, %x, %q#1) : (i32, i32, i32) -> i32
    gpu.yield %1 : i32
  }, {}) {times = 2} : (i32) -> i32
  return %0, %q#1 : i32, i32
}"""


def test_the_interpreter_calls_interpret(toy):
    module = passloom.Pipeline().run(MAIN)
    outcome = interpret(module, "main", [2**31 - 1, 2, np.array([1, 5])])
    wrapped = np.int64(((2**30 - 1) * 2 + 1) * 2 + 1).astype(np.int32)
    assert outcome.results == (wrapped, 1) and outcome.buffers[2].tolist() == [3, 7]
    with pytest.raises(UndefinedBehaviourError, match=r"'toy\.divmod': a division by zero"):
        interpret(module, "main", [1, 0, np.zeros(2, int)])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda *_: 1 / 0, r"'interpret' raised ZeroDivisionError at .*test_dialects\.py:\d+"),
        (lambda *_: (1, 2, 3), r"gave 3 result\(s\), not 2"),
        (lambda *_: ("one", 2), "gave a wrong value"),
    ],
)
def test_a_broken_interpret_gives_no_verdict(toy, method, message):
    toy.DivModOp.interpret = method
    with pytest.raises(NotCoveredError, match=message):
        interpret(passloom.Pipeline().run(MAIN), "main", [1, 1, np.zeros(2, int)])


@pytest.mark.parametrize("method", ["verify", "fold"])
def test_an_exception_in_a_method_leads_to_its_line(toy, method):
    module = passloom.Pipeline().run(MAIN)
    setattr(toy.SumOp, method, lambda self: self.nothing)
    with pytest.raises(
        passloom.CompileError, match=r"(?s)AttributeError.*test_dialects\.py"
    ) as got:
        passloom.Pipeline("canonicalize").run(module)
    assert isinstance(got.value.__cause__, AttributeError)


def test_a_wrong_fold_is_found(checker):
    class Mine(Dialect, name="mine"):
        pass

    class SquareOp(Mine.Operation, name="square", traits=[Pure]):
        value: Operand[T]
        square: Result[T]

        def interpret(self, value):
            return value * value

    source = """func.func @f(%x: i8) -> i8 {
      %0 = "mine.square"(%x) : (i8) -> i8
      %1 = "mine.square"(%x) : (i8) -> i8
      %2 = arith.addi %0, %1 : i8
      return %2 : i8 }"""
    assert checker.check(source, "canonicalize").kind is Kind.SAME

    class SquareOp(SquareOp, name="square"):  # As when a notebook's cell runs again.
        def fold(self):
            return self.value

    assert checker.check(source, "canonicalize").kind is Kind.DIFFERENT


def test_a_dialect_that_cannot_travel_is_named():
    context = ir.Context()

    class Mine(Dialect, name="mine"):
        pass

    class Held(Mine.Type, name="held"):
        anything: Any

        def verify(self):
            return self.context is context

    with pytest.raises(PassloomError, match="cannot send the dialect 'mine' to a worker"):
        passloom.Pipeline("cse").run("")


def test_the_ops_of_a_dialect_run_in_a_sparse_formula():
    passloom.load_plugin(ROOT / "examples/dual_numbers.py")
    source = """
    #csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
    func.func @f(%a: tensor<?x?xf64, #csr>, %y: tensor<?xf64>) -> tensor<?xf64> {
      %0 = linalg.generic {iterator_types = ["parallel", "reduction"],
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]}
          ins(%a : tensor<?x?xf64, #csr>) outs(%y : tensor<?xf64>) {
      ^body(%x: f64, %sum: f64):
        %d = "dual.make"(%x, %x) : (f64, f64) -> !dual.number<f64>
        %square = "dual.mul"(%d, %d) : (!dual.number<f64>, !dual.number<f64>) -> !dual.number<f64>
        %slope = "dual.part"(%square) {which = "slope"} : (!dual.number<f64>) -> f64
        %next = arith.addf %sum, %slope : f64
        linalg.yield %next : f64
      } -> tensor<?xf64>
      return %0 : tensor<?xf64>
    }"""
    matrix = sp.random_array((30, 20), density=0.2, format="csr", rng=1)
    kernel = passloom.compile(source, passes={"tensors": "dual-to-arith"})
    np.testing.assert_allclose(kernel(matrix, np.zeros(30)), 2 * (matrix * matrix).sum(axis=1))


def test_an_entry_point_makes_a_dialect_known(tmp_path):
    (tmp_path / "toy.py").write_text(TOY.read_text())
    (info := tmp_path / "toy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[passloom.passes]\ntoy = toy\n")
    script = """
        import sys, passloom
        print(passloom.Pipeline("cse").run(sys.stdin.read()))"""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    run = subprocess.run(command, input=MAIN, cwd=tmp_path, capture_output=True, text=True)
    assert '"toy.repeat"' in run.stdout, run.stderr


DUAL = ROOT / "examples/dual_numbers"


def test_a_variable_inside_a_type_that_disagrees_is_named():
    passloom.load_plugin(DUAL.with_suffix(".py"))
    source = """func.func @f(%x: !dual.number<f32>, %y: !dual.number<f64>) {
      %0 = "dual.mul"(%x, %y) : (!dual.number<f32>, !dual.number<f64>) -> !dual.number<f32>
      return }"""
    with pytest.raises(passloom.CompileError, match=r"'rhs' must be !dual\.number<f32>, but"):
        passloom.Pipeline("cse").run(source)


def test_a_pickled_kernel_needs_no_dialect():
    passloom.load_plugin(DUAL.with_suffix(".py"))
    kernel = passloom.compile(DUAL.with_suffix(".mlir"), passes={"tensors": "dual-to-arith"})
    script = "import pickle, sys; print(*pickle.load(sys.stdin.buffer)(2.0))"
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(kernel), capture_output=True
    )
    assert run.stdout.split() == [b"32.0", b"80.0"], run.stderr


def test_interpret_sees_a_buffer_and_not_a_copy():
    class Mine(Dialect, name="mine"):
        pass

    class AroundOp(Mine.Operation, name="around"):
        first: Operand[T]
        second: Operand[T]
        alias: Result[T]
        body: Region

        def interpret(self, first, second, body):
            first[0] = 7
            body()
            second[1:] = second[1:] + first[0]
            return first

    module = passloom.Pipeline().run("""
    func.func @main(%m: memref<3xi32>, %v: i32) {
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %alias = "mine.around"(%m, %m) ({
        memref.store %v, %m[%c1] : memref<3xi32>
        gpu.yield
      }) : (memref<3xi32>, memref<3xi32>) -> memref<3xi32>
      memref.store %v, %alias[%c2] : memref<3xi32>
      return
    }""")
    assert interpret(module, "main", [[0, 0, 0], 5]).buffers[0].tolist() == [7, 12, 5]
    assert [type(op) for op in ops_in(module.operation, AroundOp)] == [AroundOp]


def test_a_subclass_can_weaken_traits_and_take_plain_values(block):
    class Mine(Dialect, name="mine"):
        pass

    class Base(Mine.Operation, traits=[Pure]):
        sizes: ir.DenseI64ArrayAttr
        callee: ir.FlatSymbolRefAttr
        fast: ir.UnitAttr | None

    class DivOp(Base, name="div", traits=[NoMemoryEffect]):
        pass

    assert not is_speculatable(op := DivOp([1, 2], "f", fast=True))
    assert "{callee = @f, fast, sizes = array<i64: 1, 2>}" in str(op)
    assert DivOp([], "f", fast=False).fast is None
    with pytest.raises(TypeError, match="only a base class"):
        Base([], "f")


def test_wrong_effects_are_blamed(toy):
    module = passloom.Pipeline().run(MAIN)
    toy.BumpOp.effects = lambda self: Effects(writes=self.buffer)
    with pytest.raises(passloom.CompileError, match=r"'effects' of 'toy\.bump'.*lists of values"):
        passloom.Pipeline("cse").run(module)


def test_an_illegal_dialect_leaves_no_type(toy):
    class Forget(Pass):
        name = "forget"

        def run(self, root):
            convert_types(root, lambda _: None, illegal=toy.Toy)

    with pytest.raises(
        passloom.CompileError, match=r"toy\.residue.* of an illegal dialect remains"
    ):
        passloom.Pipeline(Forget()).run("func.func private @f(tensor<2x!toy.residue<3>>)")
