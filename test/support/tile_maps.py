"""Every element-wise op on tiles, with NumPy's answer. Each function adds its ops to a case."""

import operator

import numpy as np
import scipy.special

from support.tile_kernels import TOLERANCES, Case, FactorCase, scalar, scalar_dtype, tile


def _unsigned(function):
    return lambda *arrays: function(*(each.view(f"u{each.itemsize}") for each in arrays))


def _numpy(*names):
    return {f"math.{name}": getattr(np, name) for name in names}


def _bit_length(x):
    return np.frexp(x.astype(float))[1]


def _high_half(x, y):
    return (x.astype(object) * y.astype(object) >> 8 * x.itemsize).astype(np.int64)


FLOAT_OPS = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.copysign": np.copysign,
}
UNARY_FLOAT_OPS = _numpy("ceil", "floor", "trunc") | {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "math.roundeven": np.rint,
}
# By the range of their operand.
FUNCTIONS = {
    (-2, 2): _numpy("sin", "cos", "atan", "sinh", "cosh", "tanh", "asinh", "cbrt")
    | _numpy("exp", "exp2", "expm1")
    | {"math.erf": scipy.special.erf, "math.erfc": scipy.special.erfc},
    (-0.9, 0.9): _numpy("tan", "asin", "acos", "atanh", "log1p"),
    (1, 9): _numpy("acosh", "log", "log2", "log10", "sqrt") | {"math.rsqrt": lambda x: x**-0.5},
}
INTEGER_OPS = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": lambda x, y: np.trunc(x / y).astype(int),
    "arith.divui": _unsigned(np.floor_divide),
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": lambda x, y: np.ceil(x / y).astype(int),
    "arith.ceildivui": _unsigned(lambda x, y: np.ceil(x / y).astype(int)),
    "arith.remsi": np.fmod,
    "arith.remui": _unsigned(np.remainder),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.shrui": _unsigned(np.right_shift),
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.maxui": _unsigned(np.maximum),
    "arith.minui": _unsigned(np.minimum),
    "math.ipowi": np.power,
}
UNARY_INTEGER_OPS = {
    "math.absi": np.abs,
    "math.ctpop": _unsigned(np.bitwise_count),
    "math.ctlz": _unsigned(lambda x: 8 * x.itemsize - _bit_length(x)),
    "math.cttz": _unsigned(lambda x: np.bitwise_count(~x & (x - 1))),
}
EXTENDED_PRODUCTS = {
    "arith.mulsi_extended": _high_half,
    "arith.mului_extended": _unsigned(_high_half),
}
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
# The kinds of gpu.subgroup_mma_elementwise that take two operands, and the ops that they stand for.
FLOAT_KINDS = {kind: f"arith.{kind}" for kind in ("addf", "subf", "mulf", "divf")} | {
    "maxf": "arith.maximumf",
    "minf": "arith.minimumf",
}
INTEGER_KINDS = {kind: f"arith.{kind}" for kind in ("addi", "subi", "muli")} | {
    "divs": "arith.divsi",
    "divu": "arith.divui",
}


def _floats(case, low, high):
    array = case.draw(case.shape, case.element, low, high)
    return case.given(array), array.astype(float)


def _kinds(case, kinds, negation, operands, arrays):
    def apply(kind, *values):
        types = f"({', '.join([case.tile] * len(values))}) -> {case.tile}"
        return case.emit(f"gpu.subgroup_mma_elementwise {kind} {', '.join(values)} : {types}")

    for kind, name in kinds.items():
        case.expect(kind, apply(kind, *operands), (FLOAT_OPS | INTEGER_OPS)[name](*arrays))
    case.expect(negation, apply(negation, operands[0]), -arrays[0])


def _choice(case, compare, x, y, number):
    """A map that picks x where it is less than y, and else a scalar from outside."""
    of = scalar(case.element)
    outside = case.argument(of, number)
    return case.emit(
        f'"loom.tile_map"({x}, {y}) ({{ ^bb0(%x: {of}, %y: {of}): '
        f"%less = {compare}, %x, %y : {of} %chosen = arith.select %less, %x, {outside} : {of} "
        f"gpu.yield %chosen : {of} }}) : ({case.tile}, {case.tile}) -> {case.tile}"
    )


def float_maps(case):
    (x, X), (y, Y) = _floats(case, -2, 2), _floats(case, 0.5, 2)
    for name, meaning in FLOAT_OPS.items():
        case.expect(name, case.apply(name, x, y), meaning(X, Y))
    for name, meaning in UNARY_FLOAT_OPS.items():
        case.expect(name, case.apply(name, x), meaning(X))
    case.expect("math.fma", case.apply("math.fma", x, y, x), X * Y + X)
    _kinds(case, FLOAT_KINDS, "negatef", [x, y], [X, Y])
    case.expect("select", _choice(case, "arith.cmpf olt", x, y, 7.0), np.where(X < Y, X, 7))
    return case


def float_functions(case):
    for bounds, functions in FUNCTIONS.items():
        x, X = _floats(case, *bounds)
        for name, meaning in functions.items():
            case.expect(name, case.apply(name, x), meaning(X))
    (x, X), (y, Y) = _floats(case, -2, 2), _floats(case, 0.5, 2)
    case.expect("math.atan2", case.apply("math.atan2", y, x), np.atan2(Y, X))
    case.expect("math.powf", case.apply("math.powf", y, x), Y**X)
    exponent = case.argument("i32", -3)
    power = case.emit(f'"math.fpowi"({y}, {exponent}) : ({case.tile}, i32) -> {case.tile}')
    case.expect("math.fpowi", power, Y**-3)
    case.lines.append(f"%sine, %cosine = math.sincos {x} : {case.tile}")
    case.expect("the sine of math.sincos", "%sine", np.sin(X))
    case.expect("the cosine of math.sincos", "%cosine", np.cos(X))
    return case


def float_tests(case):
    """Comparisons, the tests for classes of floats, and a clamp."""
    X, Y = (case.draw(case.shape, case.element).round() for _ in range(2))
    X[0, :4] = np.inf, -np.inf, np.nan, np.finfo(X.dtype).tiny
    x, y, unordered = case.given(X), case.given(Y), np.isnan(X)
    tests = {f"arith.cmpf ord, {x}, {y}": ~unordered, f"arith.cmpf uno, {x}, {y}": unordered}
    for name, order in ORDERS.items():
        tests[f"arith.cmpf o{name}, {x}, {y}"] = order(X, Y) & ~unordered
        tests[f"arith.cmpf u{name}, {x}, {y}"] = order(X, Y) | unordered
    tests |= {f"{name} {x}": test(X) for name, test in _numpy("isnan", "isinf", "isfinite").items()}
    tests[f"math.isnormal {x}"] = np.isfinite(X) & (abs(X) >= np.finfo(X.dtype).tiny)
    for test, expected in tests.items():
        mask = case.emit(f"{test} : {case.tile}")
        case.expect(test, case.emit(f"arith.uitofp {mask} : i1 to {case.tile}"), expected)
    zero = case.given(np.zeros_like(X))
    minus_zero, one = case.apply("arith.negf", zero), case.given(np.ones_like(X))
    for name, operands, sign in (
        ("arith.maximumf", (zero, minus_zero), 1),
        ("arith.minimumf", (minus_zero, zero), -1),
    ):
        found = case.apply("math.copysign", one, case.apply(name, *operands))
        case.expect(f"{name} of zeros", found, sign)
        case.expect(f"{name} of NaN", case.apply(name, y, x), FLOAT_OPS[name](Y, X))
    low, high = (case.emit(f"arith.constant dense<{at}> : {case.tile}") for at in (-1.0, 0.5))
    clamped = case.emit(f"math.clampf {x} to [{low}, {high}] : {case.tile}")
    case.expect("math.clampf", clamped, X.clip(-1, 0.5))
    return case


def integer_maps(case):
    signed = scalar_dtype(case.element)
    X = case.draw(case.shape, case.element).view(signed)
    Y = case.random.integers(1, 8, case.shape).astype(signed)
    X[0, :2] = 0, Y[0, 1]
    x, y = case.given(X), case.given(Y)
    for name, meaning in INTEGER_OPS.items():
        case.expect(name, case.apply(name, x, y), meaning(X, Y))
    base = case.random.choice([-2, -1, 1, 3], case.shape).astype(signed)
    power = case.apply("math.ipowi", case.given(base), case.given(-Y))
    case.expect("a negative power", power, np.trunc(base.astype(float) ** -Y).astype(int))
    for name, meaning in UNARY_INTEGER_OPS.items():
        case.expect(name, case.apply(name, x), meaning(X))
    for number, (name, meaning) in enumerate(EXTENDED_PRODUCTS.items()):
        case.lines.append(f"%low{number}, %high{number} = {name} {x}, {y} : {case.tile}")
        case.expect(f"the low half of {name}", f"%low{number}", X * Y)
        case.expect(f"the high half of {name}", f"%high{number}", meaning(X, Y))
    _kinds(case, INTEGER_KINDS, "negates", [x, y], [X, Y])
    case.expect("select", _choice(case, "arith.cmpi slt", x, y, 7), np.where(X < Y, X, 7))
    for name, order in ORDERS.items():
        signs = {"": order} if name in ("eq", "ne") else {"s": order, "u": _unsigned(order)}
        for sign, test in signs.items():
            mask = case.apply(f"arith.cmpi {sign}{name},", x, y)
            found = case.emit(f"arith.extui {mask} : i1 to {case.tile}")
            case.expect(f"arith.cmpi {sign}{name}", found, test(X, Y))
    chosen = case.apply("arith.select", case.apply("arith.cmpi sgt,", x, y), x, y)
    case.expect("arith.select", chosen, np.maximum(X, Y))
    return case


CONVERSIONS = {
    "f16": [("truncf", "f32"), ("sitofp", "i32"), ("uitofp", "i32")],
    "f32": [("extf", "f16"), ("sitofp", "i32"), ("uitofp", "i32"), ("bitcast", "i32")],
    "i32": [(name, of) for name in ("fptosi", "fptoui") for of in ("f16", "f32")]
    + [("bitcast", "f32")],
    "f64": [("extf", "f32"), ("sitofp", "si8"), ("uitofp", "ui8")],
    "si8": [("trunci", "i32"), ("fptosi", "f32")],
}


def conversions(case):
    """Into the case's type. Each result is then added to a tile that was loaded as that type."""
    Y = case.draw(case.shape, case.element)
    y, add = case.given(Y), "arith.addf" if case.element[0] == "f" else "arith.addi"
    for name, source in CONVERSIONS[case.element]:
        X = case.draw(case.shape, source, -100, 100)
        if (name, source) == ("bitcast", "i32"):
            X = case.draw(case.shape, "f32").view(np.int32)  # Small integers would be subnormal.
        if "ui" in name:
            X = abs(X)
        expected = X.view(Y.dtype) if name == "bitcast" else X.astype(Y.dtype)
        types = f"{tile(*case.shape, source)} to {case.tile}"
        found = case.emit(f"arith.{name} {case.given(X, source)} : {types}")
        case.expect(f"{name} of {source}", found, expected)
        case.expect(f"{name} of {source} + y", case.apply(add, found, y), expected + Y)
    if case.element == "f32":
        X = case.draw(case.shape, "f16")
        types = f"({tile(*case.shape, 'f16')}) -> {case.tile}"
        found = case.emit(f"gpu.subgroup_mma_elementwise extf {case.given(X, 'f16')} : {types}")
        case.expect("extf", found, X)
    return case


def widened_bytes(case):
    """No GPU has these wide tiles, but fusion leaves only the bytes."""
    X = case.draw(case.shape, case.element).view(np.int8)
    x, wide = case.given(X), tile(*case.shape, "i32", "AOp")
    for name, widened in ("extsi", X), ("extui", X.view(np.uint8)):
        found = case.emit(f"arith.{name} {x} : {case.tile} to {wide}")
        shift = case.emit(f"arith.constant dense<4> : {wide}")
        found = case.emit(f"arith.shrsi {found}, {shift} : {wide}")
        found = case.emit(f"arith.trunci {found} : {wide} to {case.tile}")
        case.expect(name, found, widened.astype(int) >> 4)
    return case


def sum_cases(element, m, n):
    """By name, all the ops on accumulators of `element`."""
    builds = [float_maps, float_functions, float_tests] if element[0] == "f" else [integer_maps]
    return {
        f"{build.__name__}-{element}": build(Case(m, n, element, TOLERANCES.get(element, 0)))
        for build in builds + [conversions] * (element in CONVERSIONS)
    }


def factor_cases(element, m, n, k):
    """The same on A operands, the only role that a GPU gives to bytes."""
    builds = [float_maps] if element == "f16" else [integer_maps, widened_bytes]
    return {
        f"{build.__name__}-{element}-factors": build(FactorCase(element, m, n, k)).sums
        for build in builds
    }
