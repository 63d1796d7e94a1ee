"""A write to a result of a loop, a branch or a call changes no other tensor, constant or buffer."""

import numpy as np
import pytest

import passloom

X = np.arange(1.0, 5)
TWICE = "%first = arith.addf %x, %x : !T\n"
PAIRS = {
    "a constant": (
        "%second = arith.constant dense<3.0> : !T\n%first = arith.negf %x : !T",
        (-X, np.full(4, 3.0)),
    ),
    "a buffer": (
        TWICE + "%second = bufferization.to_tensor %m : memref<4xf64> to !T",
        (2 * X, 10 * X),
    ),
    "a view of the other": (
        TWICE + "%second = tensor.extract_slice %first[3] [4] [-1] : !T to !T",
        (2 * X, 2 * X[::-1]),
    ),
    "the other, from a branch": (
        TWICE + "%second = scf.if %yes -> !T { scf.yield %first : !T } else { scf.yield %x : !T }",
        (2 * X, 2 * X),
    ),
}
PARAMETERS = "%x: !T, %m: memref<4xf64>, %yes: i1"


def from_a_loop(body):
    loop = f"""scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x, %b = %x) -> (!T, !T) {{
        {body}
        scf.yield %first, %second : !T, !T }}"""
    return loop, ""


def from_a_call(body):
    callee = f"""func.func private @pair({PARAMETERS}) -> (!T, !T) attributes {{no_inline}} {{
        {body}
        return %first, %second : !T, !T }}"""
    return "func.call @pair(%x, %m, %yes) : (!T, memref<4xf64>, i1) -> (!T, !T)", callee


@pytest.mark.parametrize("handed_on", [from_a_loop, from_a_call])
@pytest.mark.parametrize(("body", "expected"), PAIRS.values(), ids=PAIRS)
def test_the_second_result_is_overwritten(handed_on, body, expected):
    op, beside = handed_on(body)
    kernel = passloom.compile(f"""
    !T = tensor<4xf64>
    func.func @f({PARAMETERS}) -> (!T, !T) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %pair:2 = {op}
      %old = tensor.extract %pair#1[%c0] : !T
      %new = arith.negf %old : f64
      %written = tensor.insert %new into %pair#1[%c0] : !T
      return %pair#0, %written : !T, !T
    }}
    {beside}""")
    first, second = expected
    found = kernel(X, buffer := 10 * X, True)
    np.testing.assert_array_equal([*found, buffer], [first, second * [-1, 1, 1, 1], 10 * X])


def test_a_loop_hands_on_a_view_that_is_overwritten_later():
    kernel = passloom.compile("""
    !T = tensor<?xf64>
    func.func @f(%x: tensor<4xf64>, %n: index) -> (!T, !T) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %view = tensor.cast %x : tensor<4xf64> to !T
      %kept = scf.for %i = %c0 to %n step %c1 iter_args(%a = %view) -> !T { scf.yield %view : !T }
      %zero = arith.constant 0.0 : f64
      %written = tensor.insert %zero into %view[%c0] : !T
      return %kept, %written : !T, !T
    }""")
    np.testing.assert_array_equal(kernel(X, 2), [X, [0, *X[1:]]])


SWITCH = """
    %own = arith.addf %x, %x : !T
    %pair:2 = scf.index_switch %n -> !T, !T
    case 7 { scf.yield %x, %x : !T, !T }
    case 0 { scf.yield %own, %own : !T, !T }
    default { scf.yield %own, %x : !T, !T }
    cf.br ^next(%pair#0, %pair#1 : !T, !T)"""
TWIN_EDGES = """
    %own = arith.addf %x, %x : !T
    %is_zero = arith.cmpi eq, %n, %c0 : index
    cf.cond_br %is_zero, ^next(%own, %own : !T, !T), ^next(%own, %x : !T, !T)"""
REPEATS = """
    %own = arith.addf %x, %x : !T
    %slice = tensor.extract_slice %own[0] [4] [%n] : !T to !T
    cf.br ^next(%x, %slice : !T, !T)"""


@pytest.mark.parametrize(
    ("start", "at_zero", "at_one"),
    [
        (SWITCH, (2 * X, 2 * X), (2 * X, X)),
        (TWIN_EDGES, (2 * X, 2 * X), (2 * X, X)),
        (REPEATS, (X, [2] * 4), (X, 2 * X)),
    ],
    ids=["a switch", "two edges to a block", "a stride of 0"],
)
def test_what_is_shared_depends_on_an_argument(start, at_zero, at_one):
    kernel = passloom.compile(f"""
    !T = tensor<4xf64>
    func.func @f(%x: !T, %n: index) -> (!T, !T) {{
      %c0 = arith.constant 0 : index
      {start}
    ^next(%first: !T, %second: !T):
      %zero = arith.constant 0.0 : f64
      %written = tensor.insert %zero into %second[%c0] : !T
      return %first, %written : !T, !T
    }}""")
    for n, (first, second) in enumerate([at_zero, at_one]):
        np.testing.assert_array_equal(kernel(X, n), [first, [0, *second[1:]]])


@pytest.mark.parametrize(
    "choice",
    [
        "%either = scf.if %flag -> !T { scf.yield %a : !T } else { scf.yield %b : !T }",
        "%either = arith.select %flag, %a, %b : !T",
        "%either = call @choose(%a, %b, %flag) : (!T, !T, i1) -> !T",
        """cf.cond_br %flag, ^next(%a : !T), ^other
        ^other: cf.br ^next(%b : !T)
        ^next(%either: !T):""",
    ],
    ids=["if", "select", "call", "blocks"],
)
def test_a_callee_returns_one_of_the_arguments_that_it_chooses_from(choice):
    kernel = passloom.compile(f"""
    !T = tensor<4xf64>
    func.func private @choose(%a: !T, %b: !T, %flag: i1) -> !T attributes {{no_inline}} {{
      %either = arith.select %flag, %a, %b : !T
      return %either : !T
    }}
    func.func private @helper(%a: !T, %b: !T, %flag: i1) -> (!T, f64) attributes {{no_inline}} {{
      {choice}
      %c0 = arith.constant 0 : index
      %first = tensor.extract %either[%c0] : !T
      return %b, %first : !T, f64
    }}
    func.func @f(%x: !T, %flag: i1) -> (!T, !T, !T) {{
      %a = arith.addf %x, %x : !T
      %b = arith.addf %a, %x : !T
      %same, %first = call @helper(%a, %b, %flag) : (!T, !T, i1) -> (!T, f64)
      %c1 = arith.constant 1 : index
      %written = tensor.insert %first into %same[%c1] : !T
      return %a, %b, %written : !T, !T, !T
    }}""")
    for flag, first in [(True, 2 * X[0]), (False, 3 * X[0])]:
        np.testing.assert_array_equal(
            kernel(X, flag), [2 * X, 3 * X, [3 * X[0], first, *3 * X[2:]]]
        )
