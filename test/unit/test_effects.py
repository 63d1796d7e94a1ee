"""What passloom says of an op's effects, against upstream's passes and the interpreter."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mlir import ir
from mlir.passmanager import PassManager

import passloom
from passloom.check.interpreter import (
    LimitError,
    NotCoveredError,
    UndefinedBehaviourError,
    interpret,
)
from passloom_plugin import Effects, clone, effects_of, is_pure, is_speculatable, ops_in
from passloom_plugin.core import effects
from passloom_plugin.core.pure_ops import TERMINATORS
from support.effect_cases import ACCESSES, FAULTY, OTHERS, SPECULATABLE, parse_case

ALL = [*SPECULATABLE, *FAULTY, *ACCESSES, *OTHERS]


def upstream_merges(module, op, across_a_call):
    """Whether CSE leaves one of two copies. Across a call, it does so only for a pure op."""
    with op.context, op.location, ir.InsertionPoint.after(op):
        op.attributes["probe"] = ir.UnitAttr.get()
        callee = {"callee": ir.FlatSymbolRefAttr.get("opaque")}
        if across_a_call:
            ir.Operation.create("func.call", attributes=callee)
        ir.Operation.create("func.call", [], [*op.results, *clone(op).results], callee)
        manager = PassManager.parse("builtin.module(cse)")
        manager.enable_verifier(False)
        manager.run(module.operation)
    return sum("probe" in each.attributes for each in ops_in(module.operation)) < 2


@pytest.mark.parametrize("line", ALL)
def test_an_op_is_pure_if_upstream_merges_it(line):
    module, op = parse_case(line)
    assert is_pure(op) == upstream_merges(module, op, across_a_call=True)


@pytest.mark.parametrize("line", ALL)
def test_an_op_only_reads_if_upstream_merges_it_with_its_neighbour(line):
    module, op = parse_case(line)
    assert effects_of(op).only_reads == upstream_merges(module, op, across_a_call=False)


DIALECTS = "affine arith bufferization complex gpu index llvm math memref scf sparse_tensor tensor"
# Threads must reach these together. A region decides for the others.
STRICTER = ("gpu.subgroup_mma", "gpu.subgroup_broadcast", "gpu.shuffle", "gpu.rotate")
STRICTER += ("gpu.launch", "gpu.warp_execute")
UNUSUAL = ("llvm.intr.", "llvm.inline_asm", "llvm.blockaddress", "llvm.dso_local")


@pytest.mark.parametrize("dialect", [*DIALECTS.split(), "ub", "vector"])
def test_no_op_of_a_dialect_is_overlooked(dialect):
    """Each gets buffers for operands and no attributes, which CSE does not mind."""
    classes = vars(importlib.import_module(f"mlir.dialects._{dialect}_ops_gen")).values()
    names = {getattr(each, "OPERATION_NAME", None) for each in classes} - {None, *TERMINATORS}
    differing = []
    with ir.Context(), ir.Location.unknown():
        for name in sorted(names - {"tensor.parallel_insert_slice"}):
            module = ir.Module.parse("func.func @f(%m: memref<4xf32>) { return }")
            block = module.body.operations[0].entry_block
            with ir.InsertionPoint.at_block_begin(block):
                op = ir.Operation.create(name, block.arguments.types, [block.arguments[0]] * 4)
            ours = is_pure(op)
            is_excused = not ours and name.startswith(STRICTER + UNUSUAL)
            if not is_excused and ours != upstream_merges(module, op.operation, True):
                differing.append(name)
    assert names and differing == []


def arguments(a, b, n, k, length):
    floats = [np.arange(size, dtype=np.float32) + 10 * at for at, size in enumerate([4, length, 3])]
    square = np.eye(2, dtype=np.float32)
    buffers = [floats[0], floats[1] + 100, floats[1] + 200]
    vectors = [floats[0] + 50, square, np.int32([0, 1, 2, 3])]
    matrix = np.eye(length, dtype=np.float32)
    scalars = [a, b, -1.5, n, k, True, 0j]
    return [*scalars, floats[0] + 70, *floats[1:], square, *buffers, *vectors, matrix]


AWKWARD = [arguments(-(2**31), 0, -1, 0, 0), arguments(-(2**31), -1, 9, 20, 1)]


def faults(module):
    """None if the interpreter cannot say."""
    try:
        for each in AWKWARD:
            interpret(module, "f", each, step_limit=1000)
    except (UndefinedBehaviourError, LimitError):
        return True
    except NotCoveredError:
        return None
    return False


def without_the_pointer(module):
    (pointer,) = ops_in(module.operation, "llvm.mlir.zero")
    if not list(pointer.result.uses):
        pointer.erase()
    return module


@pytest.mark.parametrize("line", SPECULATABLE)
def test_speculatable_ops_survive_awkward_operands(line):
    module, op = parse_case(line)
    assert is_speculatable(op)
    assert op.name.startswith("gpu.") or not faults(without_the_pointer(module))


@pytest.mark.parametrize("line", FAULTY)
def test_pure_ops_that_fault_are_not_speculatable(line):
    module, op = parse_case(line)
    assert is_pure(op) and not is_speculatable(op)
    assert op.name.startswith("llvm.") or faults(without_the_pointer(module))


def test_no_terminator_or_access_is_speculatable():
    for line in [*ACCESSES, "memref.alloc() : !m"]:
        module, op = parse_case(line)
        assert not is_speculatable(op)
        assert not any(map(is_speculatable, ops_in(module.operation, "scf.yield", "func.return")))


@pytest.mark.parametrize("line", ACCESSES)
def test_the_buffers_that_an_op_reads_and_writes(line):
    module, op = parse_case(line)
    parameters = list(op.block.arguments)[11:14]
    buffers = dict(zip(["m", "md", "nd"], parameters, strict=True))
    reads, writes = ({buffers[name] for name in each.split()} for each in ACCESSES[line])
    found = effects_of(op)
    assert (set(found.reads), set(found.writes), found.unknown) == (reads, writes, False)
    given = arguments(1, 1, 0, 0, 4)
    outcome = interpret(without_the_pointer(module), "f", given)
    changed = {
        each
        for each in parameters
        if (outcome.buffers[each.arg_number] != given[each.arg_number]).any()
    }
    assert changed == writes


def test_allocating_and_freeing():
    _module, op = parse_case("memref.realloc %m : !m to memref<8xf32>")
    found = effects_of(op)
    assert (found.allocates, found.frees) == ((op.result,), (op.operands[0],))


def test_declared_effects_add_to_those_of_the_contents(monkeypatch):
    monkeypatch.setattr(effects, "_declared", {})
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        module = ir.Module.parse("""
            func.func @f(%a: memref<f32>, %b: memref<f32>) {
              "my.fill"(%a) ({ %x = memref.load %b[] : memref<f32> }) : (memref<f32>) -> ()
              return
            }""")
    (op,), (a, b) = ops_in(module.operation, "my.fill"), module.body.operations[0].arguments
    assert effects_of(op).unknown
    effects.declare_effects("my.fill", lambda op: Effects(writes=[op.operands[0]]))
    assert effects_of(op) == Effects(reads=(b,), writes=(a,))


HOISTING = Path(__file__).parents[2] / "examples" / "hoisting.py"
LOOPS = """
// ARGS: @f(7, 0, 0, [1, 2])
// ARGS: @f(7, 2, 3, [1, 2])
func.func @f(%a: i32, %b: i32, %n: index, %m: memref<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %n step %c1 {
      %three = arith.constant 3 : i32
      %third = arith.divsi %a, %three : i32
      %ratio = arith.divsi %a, %b : i32
      %row = arith.index_cast %i : index to i32
      %old = memref.load %m[%c0] : memref<2xi32>
      %small = arith.cmpi slt, %a, %three : i32
      %chosen = scf.if %small -> i32 { scf.yield %third : i32 } else { scf.yield %old : i32 }
      %sum = arith.addi %chosen, %ratio : i32
      %new = arith.addi %sum, %row : i32
      memref.store %new, %m[%c0] : memref<2xi32>
    }
  }
  return
}"""


def check_hoisting(plugin):
    command = [Path(sys.executable).with_name("passloom-check"), "--load-pass-plugin", plugin]
    done = subprocess.run(
        [*command, "--hoist-invariants", "-"], input=LOOPS, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def test_the_example_hoists_what_it_may():
    passloom.load_plugin(HOISTING)
    module = passloom.Pipeline("hoist-invariants").run(LOOPS)
    outer, inner = ops_in(module.operation, "scf.for")

    def names(block):
        return " ".join(op.operation.name.split(".")[1] for op in block)

    assert names(outer.block) == "constant constant constant divsi cmpi for return"
    assert names(inner.block) == "index_cast for yield"
    assert check_hoisting(HOISTING).startswith("same")


@pytest.mark.parametrize("careless", ["is_pure(op)", "op.name == 'memref.load'"])
def test_the_checker_catches_a_careless_hoisting(tmp_path, careless):
    """The first moves the division before a loop that never runs, the second the load."""
    text = HOISTING.read_text().replace("is_speculatable(op)", f"len(op.results) and {careless}")
    (tmp_path / "careless.py").write_text(text.replace("is_speculatable", "is_pure"))
    assert check_hoisting(tmp_path / "careless.py").startswith("different")


SWEEP = """
func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %view = memref.reinterpret_cast %x to offset: [%i], sizes: [], strides: []
      : memref<?xf32> to memref<f32, strided<[], offset: ?>>
    %e = memref.load %view[] : memref<f32, strided<[], offset: ?>>
    %size = llvm.intr.fabs(%e) : (f32) -> f32
    memref.store %size, %y[%i] : memref<?xf32>
  } FACTS
  return
}"""


def test_a_loop_with_any_pure_ops_gets_threads():
    kernel = passloom.compile(SWEEP.replace("FACTS", "{loom.parallel}"), threads=2)
    x, y = np.linspace(-9, 9, 200_001, dtype=np.float32), np.zeros(200_001, np.float32)
    kernel(x, y, len(x))
    assert "loom_task" in kernel.ir("scheduled") and (y == abs(x)).all()


def test_a_loop_with_pure_ops_that_no_kernel_can_hold_stays_on_the_host():
    module = passloom.Pipeline("loom-map-to-gpu").run(SWEEP.replace("FACTS", ""))
    assert not ops_in(module.operation, "gpu.launch")
