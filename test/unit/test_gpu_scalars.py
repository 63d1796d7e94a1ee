"""Scalar ops in SPIR-V give NumPy's answers, at the edges of their types too."""

import itertools

import numpy as np
import pytest
import scipy.special

from support.shaders import element_of, evaluate

pytestmark = pytest.mark.vulkan

EDGES = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2, -2, 2.5, 3, -3, np.inf, -np.inf, np.nan]

UNARY = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "cbrt", "sqrt")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def pairs(values, dtype):
    return np.array(list(itertools.product(values, values))).T.astype(dtype, order="C")


def assert_within(ulps, found, exact, name):
    """A device may flush what is subnormal."""
    info, rounded = np.finfo(found.dtype), exact.astype(found.dtype)
    np.testing.assert_allclose(found, rounded, ulps * info.eps, info.tiny, err_msg=name)


def assert_each(formulas, dtype, **arrays):
    results = evaluate([f"%r = {each}" for each in formulas], dtype, **arrays)
    for found, (name, expected) in zip(results, formulas.items(), strict=True):
        expected = np.broadcast_to(expected, found.shape).astype(dtype)
        np.testing.assert_array_equal(found, expected, name)
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]), name)


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float16, 1), (np.float32, 4)])
def test_transcendental_functions(dtype, ulps):
    random = np.random.default_rng(0)
    sizes = np.concatenate([10 ** random.uniform(-8, 4, 1000), random.uniform(0, 10, 1000)])
    x = np.concatenate([EDGES, sizes, -sizes, 1 + random.normal(0, 1e-3, 100)]).astype(dtype)
    results = evaluate([f"%r = math.{name} %x : {element_of(x)}" for name in UNARY], dtype, x=x)
    for found, (name, function) in zip(results, UNARY.items(), strict=True):
        assert_within(ulps, found, function(x.astype(float)), name)


def test_functions_of_two_arguments():
    drawn = np.random.default_rng(0).uniform(-4, 4, (2, 500))
    x, y = np.hstack([pairs(EDGES, float), drawn]).astype(np.float32)
    n = np.resize(np.arange(-5, 6, dtype=np.int32), len(x))
    formulas = ["math.atan2 %x, %y : f32", "math.powf %x, %y : f32", "math.fpowi %x, %n : f32, i32"]
    angle, power, whole = evaluate([f"%r = {each}" for each in formulas], "f4", x=x, y=y, n=n)
    assert_within(4, angle, np.atan2(x.astype(float), y), "atan2")
    assert_within(32, power, x.astype(float) ** y, "powf")
    assert_within(4, whole, x.astype(float) ** n, "fpowi")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_exact_float_ops(dtype):
    x, y = pairs([*EDGES, 0.1, 1000.7, np.nextafter(dtype(0.5), dtype(0))], dtype)
    of, ties = element_of(x), x == y
    larger = np.where(ties, np.where(np.signbit(x), y, x), np.fmax(x, y))
    smaller = np.where(ties, np.where(np.signbit(x), x, y), np.fmin(x, y))
    unordered = np.isnan(x) | np.isnan(y)
    away = np.trunc(x) + np.where(abs(x - np.trunc(x)) >= 0.5, np.sign(x), 0)
    formulas = {
        f"arith.maxnumf %x, %y : {of}": larger,
        f"arith.minnumf %x, %y : {of}": smaller,
        f"arith.maximumf %x, %y : {of}": np.where(unordered, np.nan, larger),
        f"arith.minimumf %x, %y : {of}": np.where(unordered, np.nan, smaller),
        f"arith.remf %x, %y : {of}": np.fmod(x, y),
        f"math.copysign %x, %y : {of}": np.copysign(x, y),
        f"math.trunc %x : {of}": np.trunc(x),
        f"math.round %x : {of}": np.copysign(away, x),
    }
    assert_each(formulas, dtype, x=x, y=y)

    orders = {"eq": x == y, "ne": (x < y) | (x > y), "lt": x < y, "le": x <= y}
    orders |= {"gt": x > y, "ge": x >= y}
    tests = {f"o{name}": each for name, each in orders.items()}
    tests |= {f"u{name}": each | unordered for name, each in orders.items()}
    tests |= {"ord": ~unordered, "uno": unordered, "true": True, "false": False}
    formulas = {f"arith.cmpf {name}, %x, %y : {of}": each for name, each in tests.items()}
    for name in "isnan", "isinf", "isfinite":
        formulas[f"math.{name} %x : {of}"] = getattr(np, name)(x)
    formulas[f"math.isnormal %x : {of}"] = np.isfinite(x) & (x != 0)
    assert_each(formulas, bool, x=x, y=y)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_integer_ops(dtype):
    info = np.iinfo(dtype)
    x, y = pairs([info.min + 1, -100, -7, -2, -1, 1, 2, 3, 7, 96, info.max], dtype)
    of, (u, v) = element_of(x), (each.view(f"u{each.itemsize}") for each in (x, y))
    powers = [pow(int(a), int(b), 2**info.bits) for a, b in zip(x, v, strict=True)]
    formulas = {
        f"arith.remsi %x, %y : {of}": np.fmod(x, y),
        f"arith.floordivsi %x, %y : {of}": x // y,
        f"arith.ceildivsi %x, %y : {of}": -(-x // y),
        f"arith.ceildivui %x, %y : {of}": u // v + (u % v != 0),
        f"math.ctpop %x : {of}": np.bitwise_count(u),
        f"math.ctlz %x : {of}": [info.bits - int(each).bit_length() for each in u],
        f"math.cttz %x : {of}": [int(each).bit_length() - 1 for each in u & -u],
        f"math.ipowi %x, %y : {of}": np.array(powers, u.dtype) * ((y > 0) | (abs(x) == 1)),
    }
    assert_each(formulas, dtype, x=x, y=y)


def test_extended_arithmetic():
    x, y = pairs([-(2**31), -77, -1, 0, 5, 2**30], np.int32)
    u, v = (each.view(np.uint32).astype(np.uint64) for each in (x, y))
    formulas = [
        "%low, %r = arith.mulsi_extended %x, %y : i32",
        "%low, %r = arith.mului_extended %x, %y : i32",
        "%sum, %c = arith.addui_extended %x, %y : i32, i1  %r = arith.extui %c : i1 to i32",
    ]
    expected = [x.astype(np.int64) * y, u * v, u + v]
    found = evaluate(formulas, np.int32, x=x, y=y)
    np.testing.assert_array_equal(found, [(each >> 32).astype(np.int32) for each in expected])


def test_booleans():
    x, y = pairs([False, True], bool)
    formulas = {"addi": x ^ y, "muli": x & y, "andi": x & y, "ori": x | y, "maxsi": x & y}
    formulas |= {"xori": x ^ y, "cmpi ult,": ~x & y, "cmpi slt,": x & ~y}
    assert_each({f"arith.{k} %x, %y : i1": v for k, v in formulas.items()}, bool, x=x, y=y)
    floats = {"arith.sitofp %x : i1 to f32": 0 - x, "arith.uitofp %x : i1 to f32": x}
    assert_each(floats, np.float32, x=x)
