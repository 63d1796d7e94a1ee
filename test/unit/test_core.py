"""Mistakes in a pass become located errors, where the bare bindings would abort."""

from typing import Literal

import pytest
from mlir import ir
from mlir.dialects import arith
from mlir.passmanager import PassManager

import passloom
from passloom.pipeline.contexts import new_context
from passloom_plugin import (
    ERASE,
    MODIFIED,
    Pass,
    PassGroup,
    apply_greedily,
    apply_once,
    convert_types,
    is_pure,
    option,
    pattern,
)
from passloom_plugin.core.traversal import ops_in

SOURCE = """func.func @f(%a: i32, %c: i1) -> i32 {
  %sum = arith.addi %a, %a : i32
  %r = scf.if %c -> i32 {
    %p = arith.muli %sum, %sum : i32
    scf.yield %p : i32
  } else {
    scf.yield %sum : i32
  }
  return %r : i32
}"""


def run_as_pass(action, source=SOURCE):
    class Probe(Pass):
        name = "probe"

        def run(self, root):
            action(root)

    return passloom.Pipeline(Probe()).run(source)


def two_values(op):
    return [op.lhs, op.rhs]


def wrong_type(op):
    return arith.constant(ir.F32Type.get(), 1.0)


def itself(op):
    return op.result


def wrapped(op):
    return arith.addi(op.result, op.result)


def detach(op):
    op.detach_from_parent()


def not_a_value(op):
    return True


def erase_used(op):
    return ERASE


def erase_by_hand(op):
    op.erase()


def divide(op):
    return 1 // 0


@pytest.mark.parametrize("driver", [apply_once, apply_greedily])
@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (two_values, "replaces the 1 result(s) of 'arith.addi' with 2 value(s)"),
        (wrong_type, "replaces a result of type i32 with a value of type f32"),
        (itself, "replaces an op with one of its own values"),
        (wrapped, "replaces an op with one of its own values"),
        (detach, "detaches an op"),
        (not_a_value, "returned True"),
        (erase_used, "erases 'arith.addi', which still has uses"),
        (erase_by_hand, "calls erase()"),
        (divide, "raised ZeroDivisionError"),
    ],
)
def test_a_faulty_pattern_is_named_and_located(driver, rule, complaint):
    with pytest.raises(passloom.CompileError) as failure:
        run_as_pass(lambda root: driver(root, [pattern(arith.AddIOp)(rule)]))
    (diagnostic,) = failure.value.diagnostics
    assert diagnostic.message.startswith(f"pattern '{rule.__name__}' {complaint}")
    assert diagnostic.position == ("<string>", 2, 10)


def test_a_value_cannot_escape_from_a_replaced_op():
    @pattern("scf.if")
    def leak(op):
        inner = op.then_block.operations[0].result
        return arith.addi(inner, inner)

    with pytest.raises(
        passloom.CompileError, match=r"'leak' erases 'scf\.if', which still has uses"
    ):
        run_as_pass(lambda root: apply_once(root, [leak]))


def test_a_pattern_that_never_settles_is_an_error():
    @pattern("arith.addi")
    def restless(op):
        return MODIFIED

    with pytest.raises(passloom.CompileError, match="pattern 'restless' does not converge"):
        run_as_pass(lambda root: apply_greedily(root, [restless]))


def test_a_malformed_op_and_a_misspelt_root():
    def malformed(op):
        return ir.Operation.create("arith.subi", [op.result.type], [op.lhs])

    with pytest.raises(passloom.CompileError, match="pattern 'malformed' builds an invalid"):
        run_as_pass(lambda root: apply_greedily(root, [pattern("arith.addi")(malformed)]))
    with pytest.raises(passloom.CompileError, match=r"matches 'arith\.add', which is no op"):
        run_as_pass(lambda root: apply_once(root, [pattern("arith.add")(malformed)]))


def test_the_greedy_driver_revisits_new_ops():
    @pattern("arith.addi")
    def to_subtraction(op):
        return arith.subi(op.lhs, op.rhs)

    @pattern("arith.subi")
    def to_xor(op):
        return arith.xori(op.lhs, op.rhs)

    rules = [to_subtraction, to_xor]
    assert "arith.subi" in str(run_as_pass(lambda root: apply_once(root, rules)))
    assert "arith.xori" in str(run_as_pass(lambda root: apply_greedily(root, rules, fold=False)))


@pytest.mark.parametrize("driver", [apply_once, apply_greedily])
def test_patterns_are_tried_by_benefit_and_then_in_order_until_one_matches(driver):
    tried = []

    def rule(name, benefit, matches=False):
        def attempt(op):
            tried.append(name)
            return arith.subi(op.lhs, op.rhs) if matches else None

        return pattern("arith.addi", benefit=benefit)(attempt)

    rules = [rule("last", 1), rule("second", 2), rule("third", 2, True), rule("first", 3)]
    run_as_pass(lambda root: driver(root, rules))
    assert tried == ["first", "second", "third"]


def test_a_driver_runs_only_its_own_patterns_even_inside_another():
    seen = []

    def notes(who, *roots):
        return pattern(*roots)(lambda op: seen.append((who, op.name)))

    @pattern("arith.addi")
    def look_ahead(op):
        branch = ops_in(op.parent, "scf.if")[0]
        apply_once(branch, [notes("inner", "arith.muli", "arith.shrui")])

    def twice(root):
        apply_once(root, [look_ahead, notes("outer", "scf.if")])
        apply_once(root, [notes("later", "func.return")])

    run_as_pass(twice)
    assert seen == [("inner", "arith.muli"), ("outer", "scf.if"), ("later", "func.return")]


def test_erasing_a_used_op_outside_a_pattern_is_an_error():
    with pytest.raises(passloom.CompileError, match=r"erases 'arith\.addi', which still has uses"):
        run_as_pass(lambda root: ops_in(root, "arith.addi")[0].erase())


def test_an_exception_points_at_the_python_line():
    with pytest.raises(passloom.CompileError, match="pass 'probe' raised KeyError") as failure:
        run_as_pass(lambda root: {}["missing"])
    assert failure.value.diagnostics[0].notes[0].position.file == __file__


def test_an_interrupt_in_a_pass_stays_an_interrupt():
    def interrupt(root):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_as_pass(interrupt)


def test_invalid_output_fails_the_pass():
    def retype(root):
        ops_in(root, "arith.addi")[0].result.set_type(ir.F32Type.get())

    with pytest.raises(passloom.CompileError, match="the pass 'probe' failed"):
        run_as_pass(retype)


def test_a_pass_runs_in_a_plain_pass_manager():
    class Failing(Pass):
        name = "failing"

        def run(self, root):
            apply_once(root, [pattern("arith.addi")(erase_used)])

    with new_context():
        module, manager = ir.Module.parse(SOURCE), PassManager()
        manager.add(Failing(), name="Failing")
        with pytest.raises(ir.MLIRError, match="erase_used"):
            manager.run(module.operation)


def test_type_conversion_rewrites_forwards_and_leaves_other_ops_behind_casts():
    @pattern("arith.addi")
    def widen_add(op, operands):
        return arith.addi(*operands)

    def widen(of):
        return ir.IntegerType.get_signless(64) if str(of) == "i32" else None

    module = run_as_pass(lambda root: convert_types(root, widen, [widen_add]))
    types = {
        op.name: str(op.result.type) for op in ops_in(module.operation) if len(op.results) == 1
    }
    assert (types["arith.addi"], types["scf.if"], types["arith.muli"]) == ("i64", "i64", "i32")
    assert "@f(%arg0: i64, %arg1: i1) -> i64" in str(module)
    assert len(ops_in(module.operation, "builtin.unrealized_conversion_cast")) == 2


def test_purity_looks_into_regions_and_distrusts_the_unknown():
    module = passloom.Pipeline().run(
        SOURCE.replace("scf.yield %sum", "vector.print %a : i32 scf.yield %sum")
    )
    purity = {op.name: is_pure(op) for op in ops_in(module.operation)}
    assert (purity["arith.muli"], purity["scf.if"], purity["vector.print"]) == (True, False, False)


class Configurable(Pass, name="test-configurable"):
    """Has an option of each type."""

    dry_run: bool = False
    count: int = option(1, "A number", minimum=1)
    scale: float = 1.0
    label: str = ""
    mode: Literal["fast", "exact"] = "fast"
    sizes: tuple[int, ...] = option((), "Some numbers", minimum=1)

    def run(self, root):
        root.attributes["test.options"] = ir.StringAttr.get(str(self))


def test_options_round_trip():
    parsed = Configurable.from_options('dry-run count=3 scale=.5 label="a b" mode=exact sizes=4,8')
    assert parsed == Configurable(
        dry_run=True, count=3, scale=0.5, label="a b", mode="exact", sizes=(4, 8)
    )
    assert str(passloom.Pipeline(str(parsed))) == f"builtin.module({parsed})"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("test-configurable{colour=red}", "no option 'colour': its options are dry-run, count"),
        ("test-configurable{count=many}", "option 'count' takes <int>, not 'many'"),
        ("test-configurable{count=0}", "must be at least 1"),
        ("test-configurable{sizes=4,0}", "must be at least 1"),
        ("test-configurable{count}", "needs a value"),
        ("test-configurable{mode=slow}", r"takes <fast\|exact>"),
        ("func.func(cse", r"missing '\)'"),
        ("cse,,cse", "cannot parse ''"),
        ("loom-sparsifie", "did you mean 'loom-sparsify'"),
        ("cse{colour=red}", "no such option colour"),
        ("func.func(csee)", "'csee' does not refer to a registered pass"),
        ("func.func(convert-gpu-to-nvvm)", "runs on 'gpu.module', not on 'func.func'"),
        ("funk.func(cse)", "there is no such op"),
        ("func.func(loom-parallelize)", "runs on 'builtin.module', not on 'func.func'"),
    ],
)
def test_bad_pipelines(text, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint):
        passloom.Pipeline(text).run(SOURCE)


def test_a_name_cannot_be_taken_twice():
    passloom.Pipeline("loom-sparsify")
    with pytest.raises(passloom.PassloomError, match="is taken by passloom_plugin"):

        class Impostor(Configurable, name="loom-sparsify"):
            pass


def test_groups_nests_and_instances_mix():
    class Both(PassGroup, name="test-both"):
        def members(self):
            return ["func.func(canonicalize,test-configurable{count=2})", Configurable(count=3)]

    module = passloom.Pipeline("cse", Both()).run(SOURCE)
    marks = [
        op.attributes["test.options"].value
        for op in ops_in(module.operation, "builtin.module", "func.func")
    ]
    assert marks == ["test-configurable{count=3}", "test-configurable{count=2}"]


def test_a_module_is_changed_in_place():
    module = ir.Module.parse(SOURCE, ir.Context())
    assert passloom.Pipeline("test-configurable").run(module) is module
    assert "test.options" in module.operation.attributes


def test_a_plugin_that_exits_is_an_error(tmp_path):
    (tmp_path / "leaves.py").write_text("import sys\nsys.exit(0)")
    with pytest.raises(passloom.PassloomError, match=r"leaves\.py:2': SystemExit"):
        passloom.load_plugin(tmp_path / "leaves.py")
