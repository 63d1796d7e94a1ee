"""`convert_types`: signatures, regions, what must be gone, and mistakes in callbacks and rules."""

import re

import pytest
from mlir import ir
from mlir.dialects import arith, scf

import passloom
from passloom_plugin import flatten, inline_converted, move_converted, pattern
from support.converting import RULES, converted, results_of, to_scalars

CAST = "builtin.unrealized_conversion_cast"


def main(body, before=""):
    """`body` makes %out from %in, which is (x, 7). The result is 100 * %out[0] + %out[1]."""
    return f"""!v = vector<2xi64> {before}
    func.func @main(%x: i64) -> i64 {{
      %seven = arith.constant 7 : i64
      %in = vector.from_elements %x, %seven : !v
      {body}
      %a = vector.extract %out[0] : i64 from !v
      %b = vector.extract %out[1] : i64 from !v
      %hundred = arith.constant 100 : i64
      %high = arith.muli %a, %hundred : i64
      %result = arith.addi %high, %b : i64
      return %result : i64
    }}"""


DOUBLING = main("%out = arith.addi %in, %in : !v")


def error_of(*arguments, **options):
    with pytest.raises(passloom.CompileError) as failure:
        converted(*arguments, **options)
    (diagnostic,) = failure.value.diagnostics
    return diagnostic


def test_each_part_gets_the_attributes_of_its_argument_or_result():
    module = converted("""!v = vector<2xi64>
    !f = (tuple<>, !v, i8) -> (!v, i8)
    func.func private @f(tuple<> {my.a}, !v {my.b}, i8 {my.c}) -> (!v, i8 {my.d})
    func.func @g(%t: tuple<>, %v: !v, %n: i8, %f: !f) {
      %0:2 = call @f(%t, %v, %n) {arg_attrs = [{my.a}, {my.b}, {}], res_attrs = [{my.e}, {}]}
        : (tuple<>, !v, i8) -> (!v, i8)
      %1:2 = call_indirect %f(%t, %v, %n) {arg_attrs = [{}, {my.f}, {my.g}]} : !f
      return
    }""")
    for expected in (
        "@f(i64 {my.b}, i64 {my.b}, i8 {my.c}) -> (i64, i64, i8 {my.d})",
        "%arg3: (i64, i64, i8) -> (i64, i64, i8)",
        "arg_attrs = [{my.b}, {my.b}, {}], res_attrs = [{my.e}, {my.e}, {}]",
        "arg_attrs = [{my.f}, {my.f}, {my.g}]",
    ):
        assert expected in str(module)


def test_a_rule_sees_a_list_just_where_the_callback_gave_one():
    seen = []

    @pattern("func.return")
    def look(op, operands):
        seen.extend(len(each) if isinstance(each, list) else str(each.type) for each in operands)

    def callback(of):
        return [of] if str(of) == "f32" else to_scalars(of)

    types = "tuple<>, vector<1xi8>, vector<3xi8>, f32, i1"
    parameters = ", ".join(f"%{n}: {of}" for n, of in enumerate(types.split(", ")))
    source = f"func.func @f({parameters}) -> ({types}) {{ return %0, %1, %2, %3, %4 : {types} }}"
    assert "-> (i8, i8, i8, i8, f32, i1)" in str(converted(source, callback, [look]))
    assert seen == [0, "i8", 3, 1, "i1"]


@pytest.mark.parametrize("shape", [list, flatten])
def test_a_rule_gives_an_item_for_each_result_or_all_the_parts(shape):
    @pattern("vector.deinterleave")
    def split(op, operands):
        return shape([operands[0][::2], operands[0][1::2]])

    source = main("""%four = vector.from_elements %seven, %x, %x, %seven : vector<4xi64>
      %even, %out = vector.deinterleave %four : vector<4xi64> -> !v""")
    assert results_of(converted(source, rules=[*RULES, split]), [3]) == [307]


def test_a_type_may_be_one_of_its_own_parts():
    """Each i64 gets a derivative, and what a rule builds is not converted again."""

    @pattern("arith.muli")
    def multiply(op, operands):
        (a, da), (b, db) = operands
        region = scf.ExecuteRegionOp([a.type, a.type])
        with ir.InsertionPoint(region.region.blocks.append()):
            scf.yield_([arith.muli(a, b), arith.addi(arith.muli(a, db), arith.muli(da, b))])
        return region

    source = """func.func @cube(%x: i64) -> i64 {
      %square = arith.muli %x, %x : i64
      %cube = arith.muli %square, %x : i64
      return %cube : i64
    }"""
    cube = converted(source, lambda of: [of, of], [multiply]).body.operations[0]
    module = passloom.Pipeline().run(f"""{cube} func.func @main(%x: i64) -> i64 {{
      %one = arith.constant 1 : i64
      %value, %slope = call @cube(%x, %one) : (i64, i64) -> (i64, i64)
      return %slope : i64
    }}""")
    assert results_of(module, [2, 5]) == [12, 75]


def test_a_rule_inlines_the_body_of_its_op():
    @pattern("affine.for")
    def lower_loop(op, operands):
        start, stop, step = (arith.constant(ir.IndexType.get(), n) for n in (0, 3, 1))
        loop = scf.ForOp(start, stop, step, flatten(operands))
        with ir.InsertionPoint(loop.body):
            arguments = [loop.induction_variable, loop.inner_iter_args]
            scf.yield_(flatten(inline_converted(op.body, arguments)))
        return loop

    source = main("""%out = affine.for %i = 0 to 3 iter_args(%sum = %in) -> !v {
        %next = arith.addi %sum, %sum : !v
        affine.yield %next : !v
      }""")
    module = converted(source, rules=[*RULES, lower_loop], illegal="affine")
    assert results_of(module, [2]) == [1656]


def test_a_rule_moves_the_blocks_of_its_op():
    @pattern("ml_program.return")
    def lower_return(op, operands):
        return ir.Operation.create("func.return", operands=flatten(operands))

    @pattern("ml_program.func")
    def lower_function(op, operands):
        attributes = {name: op.attributes[name] for name in op.attributes}
        parts = to_scalars(op.regions[0].blocks[0].arguments[0].type)
        attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(parts, parts))
        function = ir.Operation.create("func.func", attributes=attributes, regions=1)
        move_converted(op.regions[0], function.regions[0])
        return function

    module = converted(
        """!v = vector<2xi64> ml_program.func @f(%v: !v) -> !v {
          cf.br ^next(%v : !v)
        ^next(%w: !v):
          %twice = arith.addi %v, %w : !v
          ml_program.return %twice : !v
        }""",
        rules=[*RULES, lower_return, lower_function],
    )
    body = """%low, %top = call @f(%x, %seven) : (i64, i64) -> (i64, i64)
      %out = vector.from_elements %low, %top : !v"""
    assert results_of(converted(main(body, module.body.operations[0])), [2]) == [414]


def test_a_rule_may_build_control_flow_with_the_old_types():
    @pattern("arith.maxsi")
    def first(op, operands):
        region = scf.ExecuteRegionOp([op.result.type])
        with ir.InsertionPoint(region.region.blocks.append()):
            scf.yield_([op.lhs])
        return ir.Operation.create(CAST, to_scalars(op.result.type), [region.result])

    module = converted(main("%out = arith.maxsi %in, %in : !v"), rules=[*RULES, first])
    assert results_of(module, [2]) == [207]


def test_conditions_and_bounds_keep_their_types():
    source = """func.func @f(%c: i1, %n: i64, %i: index) -> i64 {
      %r = scf.for %k = %n to %n step %n iter_args(%a = %n) -> i64 : i64 {
        %s = arith.select %c, %a, %k : i64
        scf.yield %s : i64
      }
      scf.forall (%k) in (%i) {}
      cf.switch %n : i64, [default: ^end(%r : i64), 1: ^end(%n : i64)]
    ^end(%x: i64):
      return %x : i64
    }"""
    text = str(converted(source, lambda _: [ir.IntegerType.get_signless(8)] * 2, []))
    assert re.search(r"scf.for .* -> \(i8, i8\) +: i64", text)
    assert re.search(r"cf.switch %\d+ : i64", text)
    assert text.count("arith.select") == 2


REDUCTION = main("""%zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %out = scf.parallel (%i) = (%zero) to (%one) step (%one) init (%in) -> !v {
        scf.reduce(%in : !v) {
        ^bb0(%left: !v, %right: !v):
          %sum = arith.addi %left, %right : !v
          scf.reduce.return %sum : !v
        }
      }""")


def test_a_parallel_reduction_is_not_split():
    message = error_of(REDUCTION, illegal="vector").message
    assert "no rule has converted 'scf." in message


def test_a_parallel_reduction_takes_one_new_type():
    def callback(of):
        return ir.Type.parse("vector<2xi32>") if isinstance(of, ir.VectorType) else None

    assert "-> vector<2xi32>" in str(converted(REDUCTION, callback, []))


@pytest.mark.parametrize(
    ("illegal", "line", "message"),
    [
        (["ub", "arith"], 3, "'arith.constant' remains after the conversion: no rule matches it"),
        ("arith.muli", 9, "the illegal op 'arith.muli' remains"),
        (
            [arith.MulIOp, arith.AddIOp],
            5,
            "remains after the conversion: 'never' left it",
        ),
        ("vector", 5, "a cast remains after the conversion: no rule has converted 'arith.addi'"),
        (CAST, 5, "which takes a value of type vector<2xi64>"),
        ("airth", 0, "illegal= has 'airth', which is no op or dialect"),
        ("arith.add", 0, "illegal= has 'arith.add'"),
        ([3], 0, "illegal= has 3"),
    ],
)
def test_the_first_illegal_op_is_reported(illegal, line, message):
    @pattern("arith.addi")
    def never(op, operands):
        return None

    error = error_of(DOUBLING, rules=[*RULES[:2], never], illegal=illegal)
    assert message in error.message
    assert error.position.line == line


def test_a_cast_that_is_not_illegal_gets_a_remark(caplog):
    source = main("%out = arith.constant dense<1> : !v")
    assert CAST in str(converted(source, illegal="vector.extract"))
    assert ":5:14: remark: a cast remains" in caplog.text
    assert "'arith.constant', which defines a value of type vector<2xi64>" in caplog.text


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda of: "i64", "returned 'i64' for vector<2xi64>: expected a type, a list of types"),
        (lambda of: [[of], of], "returned [[<the type vector<2xi64>>], <the type"),
        (lambda of: [of, None], ", None] for"),
        (lambda of: 0, "returned 0 for"),
        (lambda of: ir.F32Type, "returned <class"),
        (lambda of: arith.constant(of.element_type, 1), "returned <a value of type i64> for"),
        (lambda of: ir.F32Type.get(ir.Context()), "returned a type of another context"),
        (lambda of: of.wdith, "raised AttributeError"),
    ],
)
def test_nonsense_from_the_callback(answer, message):
    def wrong(of):
        return answer(of) if isinstance(of, ir.VectorType) else None

    error = error_of(DOUBLING, wrong)
    assert error.message.startswith("the type callback 'wrong' ")
    assert message in error.message
    assert error.position.line == 4


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda op, x: "x", "returned 'x' for 1 result(s): expected values of types [[i64, i64]]"),
        (lambda op, x: x[0], "returned <a value of type i64> for 1 result(s)"),
        (lambda op, x: op.lhs, "returned <a value of type vector<2xi64>> for"),
        (lambda op, x: [], "returned [] for"),
        (lambda op, x: [x, x], "for 1 result(s)"),
        (lambda op, x: [[x]], "returned [[[<a value"),
        (lambda op, x: [x[0], 1], "returned [<a value of type i64>, 1] for"),
        (lambda op, x: [x[0], op.lhs], "(i64, vector<2xi64>) for result 0, whose type vector<2x"),
        (lambda op, x: x[2], "raised IndexError"),
    ],
)
def test_nonsense_from_a_rule(answer, message):
    @pattern("arith.addi")
    def wrong(op, operands):
        return answer(op, operands[0])

    error = error_of(DOUBLING, rules=[wrong])
    assert error.message.startswith("pattern 'wrong' ")
    assert message in error.message
    assert error.position.line == 5


def test_an_unknown_branch_needs_a_rule():
    source = main("llvm.br ^next(%in : !v) ^next(%out: !v):")
    assert "'llvm.br' needs a rule: it passes a value of type vector" in error_of(source).message


def test_a_rule_must_be_a_pattern():
    assert "is no pattern: declare it with @pattern" in error_of(DOUBLING, rules=[print]).message
