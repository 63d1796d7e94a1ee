"""On symbols that are pinned to numbers, each rule and each ufunc gives what it does on those.

PROVE_SAMPLES sets how many inputs each gets.
"""

import itertools
import os
import random

import numpy as np
import pytest

from passloom.check.interpreter import UndefinedBehaviourError
from passloom.check.interpreter.arrays import filled
from passloom.check.interpreter.boundary import elements_of, give_out
from passloom.check.interpreter.elementwise import FUNCTIONS
from passloom.check.interpreter.scalars import FLOATS, Complex, Integer, type_of
from passloom.check.interpreter.symbols import complex_of
from passloom.check.interpreter.types import TensorType
from passloom.check.prove import terms
from passloom.check.prove.leave import recording
from passloom.check.prove.merging import terms_in
from passloom.check.prove.numbers import UNKNOWN_UFUNCS, number_of
from passloom.check.prove.numpy_like import cells_of
from passloom.check.prove.paths import explore
from passloom.check.prove.solver import solve
from passloom.check.prove.ufuncs import MEANINGS
from support.interpreting import program
from support.scalar_ops import CASES, Case, casts, edge_values, float_cases, ops

SAMPLES = int(os.environ.get("PROVE_SAMPLES", "3"))

FLAGGED = [
    *ops("arith", ["addi", "subi", "muli", "shli"], "%a, %b overflow<nuw>"),
    *ops("arith", ["divsi", "divui", "shrsi", "shrui"], "%a, %b exact"),
    *(Case(f"%r = arith.trunci %a overflow<{flag}> : T to i1", "i1") for flag in ("nsw", "nuw")),
    *casts("sitofp", "bf16"),
]
PROMISES = [
    *ops("arith", ["addf", "divf", "maximumf"], "%a, %b fastmath<nnan>"),
    *ops("arith", ["mulf"], "%a, %b fastmath<ninf>"),
    *ops("arith", ["cmpf ult,"], "%a, %b fastmath<fast>", "i1"),
    Case("%c = arith.cmpf olt, %a, %b : T \n %r = arith.select %c, %a, %b : T"),
    Case("%r = llvm.intr.maximum(%a, %b) : (T, T) -> T"),
    Case("%r = llvm.intr.minimum(%a, %b) : (T, T) -> T"),
    Case('%r = "llvm.intr.is.fpclass"(%a) {bit = 665 : i32} : (T) -> i1', "i1"),
]
INDEX_OPS = sorted(name for name in FUNCTIONS if name.startswith("index.") and ".c" not in name)
ALL_CASES = {
    **{name: cases + FLAGGED * (name != "i1") for name, cases in CASES.items() if name[0] == "i"},
    **{name: cases + PROMISES for name, cases in CASES.items() if name[0] == "f"},
    "bf16": [each for each in float_cases(16) if "bitcast" not in each.lines],
    "complex<f32>": [
        *CASES["complex<f32>"],
        Case("%r = complex.bitcast %a : T to i64", "i64"),
        Case("%x = complex.im %a : T \n %y = complex.re %b : T \n %r = complex.create %x, %y : T"),
        Case("%n = arith.constant 3 : i32 \n %r = complex.powi %a, %n : T, i32"),
    ],
    "index": [
        *(Case(f"%r = {name} %a, %b") for name in (*INDEX_OPS, "index.ceildivs", "index.ceildivu")),
        Case("%r = index.cmp ult(%a, %b)", "i1"),
        *(Case(f"%r = index.cast{sign} %a : T to i8", "i8") for sign in "su"),
    ],
}
for name in ("f16", "bf16", "f64"):  # The approximated functions are alike for every type.
    ALL_CASES[name] = [each for each in ALL_CASES[name] if each.ulps < 4]
ALL_CASES["f64"] += casts("truncf", "bf16")
NOT_FOLLOWED = ("complex.angle", "complex.rsqrt", "complex.atan2")


def symbol(name, of, number, pins):
    """Adds to `pins` what makes it equal to the number."""
    if isinstance(of, Complex):
        parts = zip("ri", (number.real, number.imag), strict=True)
        return complex_of(*(symbol(name + part, of.part, each, pins) for part, each in parts))
    variable = terms.variable((name, of), 0, (1 << of.width) - 1)
    pins.append(terms.equal(variable, terms.integer(of.to_bits(number))))
    return of.from_bits(number_of(variable))


def symbols_for(types, numbers):
    pins, given = [], []
    for name, of, number in zip("abc", types, numbers, strict=False):
        open_number = symbol(name, of, elements_of(of, number).item(), pins)
        given.append(give_out(TensorType((), of), filled((), open_number), name)[()])
    return given, pins


def outcome(function, arguments):
    try:
        with recording(), np.errstate(all="ignore"):
            return function(*arguments)
    except UndefinedBehaviourError:
        return None


def disagreements(function, types, inputs):
    arguments, _ = symbols_for(types, inputs[0])
    paths = list(explore(lambda: outcome(function, arguments)))
    for numbers in inputs:
        expected, pins = outcome(function, numbers), symbols_for(types, numbers)[1]
        taken = [
            each for each in paths if not each[0].truths or solve([*pins, *each[0].truths]) == []
        ]
        ((_, found),) = taken
        if expected is None or found is None:
            if expected is not found:
                yield numbers
            continue
        assert found.dtype == expected.dtype
        new, old = (terms_in(list(cells_of(each).flat)) for each in (found, expected))
        agrees = terms.all_of(map(terms.identical, new, old))
        if solve([*pins, terms.negation(agrees)]) is None:
            continue
        if not is_left_open(new, numbers) or solve([*pins, agrees]) is None:
            yield numbers


def is_left_open(results, numbers):
    """Whether the prover takes the result for any of several."""
    parts = list(terms.parts_of(results))
    is_tie = all(each == 0 for each in numbers) and "'tie'" in str([p.operands[:1] for p in parts])
    return is_tie or any(each.operation == "unknown" for each in parts)


def sampled(values, seed, count=2):
    inputs = list(itertools.product(values, repeat=count))
    return random.Random(seed).sample(inputs, min(SAMPLES, len(inputs)))


@pytest.mark.parametrize("element", ALL_CASES)
def test_each_op(element):
    cases = [each for each in ALL_CASES[element] if not any(n in each.lines for n in NOT_FOLLOWED)]
    functions = (
        f"func.func @case{n}(%a: T, %b: T) -> {case.result} {{ {case.lines} \n"
        f"return %r : {case.result} }}"
        for n, case in enumerate(cases)
    )
    code = program("\n".join(functions).replace("T", element))
    of = code.function("case0").attributes["function_type"].inputs[0]
    values = [of.dtype.type(each) for each in edge_values(of.dtype.type)]
    if element == "bf16":
        values = [np.float32(of.fit(float(each))) for each in values]
    wrong = [
        f"{case.lines} on {numbers}"
        for n, case in enumerate(cases)
        for numbers in disagreements(
            lambda *given, n=n: code.run(f"case{n}", given).results[0],
            [of, of],
            sampled(values, n),
        )
    ]
    assert not wrong, "\n".join(wrong)


def test_no_op_is_left_out():
    lines = " ".join(case.lines for cases in ALL_CASES.values() for case in cases)
    assert [name for name in FUNCTIONS if name not in lines] == []


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.int64, np.float32, np.float64])
def test_each_ufunc(dtype):
    of, values = type_of(np.dtype(dtype)), np.array(edge_values(dtype)).astype(dtype)
    wrong = []
    for name in sorted(MEANINGS[np.dtype(dtype).kind].keys() - {"power", *UNKNOWN_UFUNCS}):
        ufunc = getattr(np, name)
        if any(each.startswith(np.dtype(dtype).char) for each in ufunc.types):
            inputs = sampled(values, name, ufunc.nin)
            wrong += [(name, each) for each in disagreements(ufunc, [of, of], inputs)]
    assert not wrong


IDIOMS = [
    lambda x, y: x * 2 + y * 0.5,
    lambda x, y: (x.astype(np.int16) * x) >> 3,
    lambda x, y: np.where(x < 200, x, 1) ** 3,
    lambda x, y: np.clip(x, -3, 5).astype(np.uint8),
    lambda x, y: x / 3 + y.astype(np.float16),
    lambda x, y: np.stack([x, x + 1]).sum(),
    lambda x, y: np.stack([x, x]) @ np.stack([x, ~x]),
    lambda x, y: np.stack([y, -y, y * y]).max(),
    lambda x, y: (abs(y) < 1) & (x != 0),
    lambda x, y: x.view(np.uint8) // 7 if y > 0 else x.view(np.uint8) % 7,
]


@pytest.mark.parametrize("idiom", IDIOMS)
def test_what_an_interpret_method_may_do(idiom):
    inputs = itertools.product(np.int8([-128, -7, 0, 127]), np.float32([-0.3, 2.5, np.nan]))
    assert not list(disagreements(idiom, [Integer(8), FLOATS["f32"]], list(inputs)))
