"""Dominance, dataflow and cloning, against the verifier, plain searches and the interpreter."""

import contextlib
import itertools
import operator
import random

import pytest
from mlir import ir
from mlir.dialects import arith

import passloom
from passloom.check.interpreter import interpret
from passloom_plugin import (
    Dominance,
    PassError,
    captured_values,
    clone,
    is_defined_outside,
    is_pure,
    ops_in,
    solve_backward,
    solve_forward,
)
from passloom_plugin.core.traversal import values_defined_by


def parse(text):
    module = passloom.Pipeline().run(text)
    return module, module.body.operations[0]


def random_branches(seed):
    """Loops with several entries and blocks that nothing reaches are among them."""
    dice = random.Random(seed)
    count = dice.randint(2, 9)
    edges = [dice.choices(range(1, count), k=dice.choice([0, 1, 2, 2, 2])) for _ in range(count)]
    ends = ["return", "cf.br ^b{}", "cf.cond_br %if, ^b{}, ^b{}"]
    blocks = [ends[len(targets)].format(*targets) for targets in edges]
    body = "\n".join(f"^b{at}: {text}" if at else text for at, text in enumerate(blocks))
    return f"func.func @f(%if: i1) {{ {body} }}", edges


def reached(edges, without):
    found = [0] if without != 0 else []
    for block in found:
        found += set(edges[block]) - {without, *found}
    return found


@pytest.mark.parametrize("seed", range(60))
def test_a_block_dominates_those_that_are_cut_off_without_it(seed):
    text, edges = random_branches(seed)
    _module, function = parse(text)
    blocks, dominance = list(function.body.blocks), Dominance()
    numbers = range(len(blocks))
    above = {b: {a for a in numbers if b not in reached(edges, a)} for b in numbers}
    for a, b in itertools.product(numbers, repeat=2):
        assert dominance.dominates(blocks[a], blocks[b]) == (a in above[b])
    for b in numbers:
        nearest = max(above[b] - {b}, key=lambda a: len(above[a]), default=None)
        expected = blocks[nearest] if b and b in reached(edges, None) else None
        assert dominance.immediate_dominator(blocks[b]) == expected


NESTED = """
func.func @f(%a: index, %if: i1) -> index {
  %b = arith.addi %a, %a : index
  cf.cond_br %if, ^left(%b : index), ^right
^end(%c: index):
  %d = scf.for %i = %a to %c step %b iter_args(%e = %a) -> index {
    %f = scf.if %if -> index {
      %g = arith.addi %e, %i : index
      scf.yield %g : index
    } else {
      %h = scf.execute_region -> index {
        cf.br ^next(%e : index)
      ^next(%j: index):
        scf.yield %j : index
      }
      scf.yield %h : index
    }
    scf.yield %f : index
  }
  return %d : index
^left(%k: index):
  cf.br ^end(%k : index)
^right:
  %l = arith.muli %b, %b : index
  cf.cond_br %if, ^right, ^end(%l : index)
}"""


def values_in(root):
    return [value for op in ops_in(root) for value in values_defined_by(op)]


def test_a_value_dominates_the_ops_that_the_verifier_lets_use_it():
    module, function = parse(NESTED)
    dominance, answers = Dominance(), []
    for value, op in itertools.product(values_in(function), ops_in(function)[1:]):
        with ir.InsertionPoint(op), op.location:
            use = ir.Operation.create("builtin.unrealized_conversion_cast", [value.type], [value])
        is_valid = False
        with contextlib.suppress(ir.MLIRError):
            is_valid = module.operation.verify()
        use.erase()
        assert dominance.dominates(value, op) == is_valid
        answers.append(is_valid)
    assert set(answers) == {True, False}


def test_an_op_dominates_itself_its_contents_and_what_follows():
    module, function = parse(NESTED)
    first, loop, branch, inner, last = ops_in(
        function, "arith.addi", "scf.for", "scf.if", "arith.muli"
    )
    dominates = Dominance().dominates
    assert dominates(loop, loop) and dominates(loop, inner) and dominates(first, inner.opview)
    assert dominates(branch, inner.block) and dominates(inner.block, inner)
    assert dominates(module.operation, last) and dominates(first.opview, last)
    assert not (dominates(inner, branch) or dominates(last, loop) or dominates(inner, inner.block))
    assert not (dominates(loop.result, inner.block) or dominates(first, module.operation))


def test_what_is_defined_outside():
    _module, function = parse(NESTED)
    (loop,), (branch,) = ops_in(function, "scf.for"), ops_in(function, "scf.if")
    values = values_in(function)

    def count_inside(scope):
        return sum(not is_defined_outside(value, scope) for value in values)

    scopes = [function, function.body, loop, loop.regions[0], branch, *branch.regions]
    assert list(map(count_inside, scopes)) == [len(values), len(values), 6, 6, 3, 1, 2]
    assert all(is_defined_outside(value, loop) for value in [loop.result, *captured_values(loop)])


def test_a_clone_reads_the_mapping_and_adds_all_its_values():
    _module, function = parse(NESTED)
    (loop,) = ops_in(function, "scf.for")
    before, condition = str(loop), function.arguments[1]
    with ir.InsertionPoint.after(loop), loop.location:
        never = arith.constant(condition.type, 0)
        mapping = {condition: never}
        copy = clone(loop, mapping)
    assert [mapping[value] for value in values_in(loop)] == values_in(copy)
    assert set(values_in(copy)).isdisjoint(values_in(loop))
    assert captured_values(copy) == [mapping.get(each, each) for each in captured_values(loop)]
    assert condition in captured_values(loop) and len(str(loop).split()) == len(before.split())
    assert function.verify()


def constant(op, facts):
    if isinstance(op, arith.ConstantOp):
        return {op.result: op.literal_value}
    combine = {"arith.addi": operator.add, "arith.muli": operator.mul}.get(op.operation.name)
    if combine and None not in (operands := [facts[each] for each in op.operands]):
        return {op.result: combine(*operands)}
    return None


def live(op, facts):
    return dict.fromkeys(op.operands, not is_pure(op) or any(facts[each] for each in op.results))


def liveness(root):
    return solve_backward(root, live, default=True, unused=False, join=operator.or_)


def named(root, facts):
    """The facts of the values of each op that has a `name`, results first."""
    ops = (op for op in ops_in(root) if "name" in op.attributes)
    return {op.attributes["name"].value: [facts[v] for v in values_defined_by(op)] for op in ops}


CARRIED = """
func.func @f(%n: index, %if: i1) -> (index, index, index, index) {
  %1 = arith.constant 1 : index
  %2 = arith.constant 2 : index
  %for:3 = scf.for %i = %1 to %n step %1 iter_args(%a = %2, %b = %2, %c = %2)
      -> (index, index, index) {
    %same = arith.muli %a, %1 : index
    %more = arith.addi %b, %1 : index
    scf.yield %same, %more, %b : index, index, index
  } {name = "for"}
  %if2:2 = scf.if %if -> (index, index) { scf.yield %for#0, %1 : index, index }
    else { scf.yield %2, %2 : index, index } {name = "if"}
  %while:2 = scf.while (%a = %if2#0, %b = %1) : (index, index) -> (index, index) {
    %go = arith.cmpi slt, %b, %n : index
    scf.condition(%go) %b, %a : index, index
  } do {
  ^bb(%b: index, %a: index):
    %more = arith.addi %b, %1 : index
    scf.yield %a, %more : index, index
  } attributes {name = "while"}
  cf.br ^head(%while#1, %1, %for#2 : index, index, index)
^exit(%e: index):
  %sum = arith.addi %e, %e {name = "sum"} : index
  return %sum, %for#0, %while#1, %q : index, index, index, index
^head(%p: index, %q: index, %idle: index):
  %next = arith.addi %q, %p {name = "next"} : index
  %later = arith.addi %idle, %p {name = "later"} : index
  %done = arith.cmpi sgt, %next, %n : index
  %flag = arith.extui %done : i1 to i32
  cf.switch %flag : i32, [
    default: ^exit(%p : index), 0: ^head(%p, %next, %later : index, index, index)]
}"""


def test_constants_pass_through_loops_and_branches():
    module, function = parse(CARRIED)
    facts = solve_forward(module.operation, constant, default=None)
    assert named(function, facts) == {
        "for": [2, None, None, None, 2, None, None],
        "if": [2, None],
        "while": [None, 2, 2, None, None, 2],
        "sum": [4],
        "next": [None],
        "later": [None],
    }
    returned = [facts[each] for each in ops_in(function, "func.return")[0].operands]
    runs = [interpret(module, "f", [n, n % 2 == 0]).results for n in (0, 3, 8)]
    assert returned == [
        set(each).pop() if len(set(each)) == 1 else None for each in zip(*runs, strict=True)
    ]


def test_a_fact_may_be_an_op():
    _module, function = parse(CARRIED)

    def origin(op, facts):
        return {op.result: op} if isinstance(op, arith.ConstantOp) else None

    facts = solve_forward(function, origin, default=None)
    (branch,) = ops_in(function, "scf.if")
    assert facts[branch.results[1]] is None
    assert facts[ops_in(function, "scf.while")[0].operands[1]].literal_value == 1


def test_values_that_only_feed_each_other_are_dead():
    _module, function = parse(CARRIED)
    assert named(function, liveness(function)) == {
        "for": [True, False, False, False, True, False, False],
        "if": [True, False],
        "while": [False, True, True, True, True, True],
        "sum": [True],
        "next": [True],
        "later": [False],
    }


def test_what_comes_from_outside_the_root_or_leaves_it_is_the_default():
    _module, function = parse(CARRIED)
    (loop,) = ops_in(function, "scf.for")
    assert set(solve_forward(loop, constant, default=None).values()) == {None}
    assert named(loop, liveness(loop)) == {"for": [True, True, True, False, True, True, False]}


def test_an_unknown_branch_or_region_passes_anything():
    _module, function = parse("""
        func.func @f(%if: i1) -> i32 {
          %1 = arith.constant 1 : i32
          %2 = arith.constant {name = "two"} 2 : i32
          %for = affine.for %i = 0 to 4 iter_args(%a = %1) -> i32 {
            affine.yield %2 : i32
          } {name = "for"}
          cf.cond_br %if, ^end(%1 : i32), ^other
        ^other:
          llvm.br ^end(%2 : i32)
        ^end(%e: i32):
          %sum = arith.addi %e, %e {name = "sum"} : i32
          return %1 : i32
        }""")
    facts = solve_forward(function, constant, default=None)
    assert named(function, facts) == {"two": [2], "for": [None] * 3, "sum": [None]}
    assert named(function, liveness(function))["two"] == [True]


def test_a_rule_may_describe_arguments_and_counters():
    _module, function = parse(CARRIED)

    def sources(op, facts):
        if op == function:
            return {each: frozenset([each.arg_number]) for each in function.arguments}
        found = frozenset().union(*(facts[each] for each in op.operands))
        return dict.fromkeys(values_defined_by(op), found)

    facts = solve_forward(function, sources, default=frozenset(), join=operator.or_)
    assert named(function, facts)["for"][3] == {0} and named(function, facts)["sum"] == [{0, 1}]


def test_a_rule_runs_a_few_times_for_each_op_however_many_loops_there_are():
    loop = """%r{1} = scf.for %i = %1 to %n step %1 iter_args(%a = %r{0}) -> index {{
        %b = arith.addi %a, %1 : index  scf.yield %b : index }}"""
    loops = "\n".join(loop.format(at, at + 1) for at in range(200))
    start = "%1 = arith.constant 1 : index %r0 = arith.constant 0 : index"
    _module, function = parse(f"func.func @f(%n: index) {{ {start} {loops} return }}")
    visits = []
    solve_forward(
        function, lambda op, facts: visits.append(op) or constant(op, facts), default=None
    )
    assert len(visits) < 2 * len(ops_in(function))


@pytest.mark.parametrize(
    ("rule", "join", "message"),
    [
        (constant, lambda a, b: None if None in (a, b) else max(a, b), "keeps changing"),
        (lambda op, facts: 3, None, "for 'func.func', a rule returned 3, not None or a dict"),
        (lambda op, facts: {op: 3}, None, "not None or a dict from values to facts"),
    ],
)
def test_a_faulty_analysis_is_named(rule, join, message):
    _module, function = parse(CARRIED)
    with pytest.raises(PassError, match=message):
        solve_forward(function, rule, default=None, join=join)
