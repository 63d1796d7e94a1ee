"""Each scalar op as lines of MLIR, and the values at the edges of each type."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    """Lines that compute %r of the type `result` from %a and %b, to within `ulps`."""

    lines: str
    result: str = "T"
    ulps: int = 0


def ops(dialect, names, operands, result="T", ulps=0):
    return [Case(f"%r = {dialect}.{name} {operands} : T", result, ulps) for name in names]


def casts(name, *targets):
    return [Case(f"%r = arith.{name} %a : T to {target}", target) for target in targets]


def through(down, middle, up):
    return Case(f"%m = arith.{down} %a : T to {middle} \n %r = arith.{up} %m : {middle} to T")


def integer_cases(width):
    narrower = [f"i{each}" for each in (1, 8, 32) if each < width]
    wider = [f"i{each}" for each in (32, 64) if each > width]
    binary = """addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori
        shli shrsi shrui maxsi maxui minsi minui"""
    tests = """eq ne slt sle sgt sge ult ule ugt uge"""
    return [
        *ops("arith", binary.split(), "%a, %b"),
        *ops("arith", ["addi", "subi", "muli", "shli"], "%a, %b overflow<nsw>"),
        *ops("arith", [f"cmpi {test}," for test in tests.split()], "%a, %b", "i1"),
        *ops("math", ["absi", "ctlz", "cttz", "ctpop"], "%a"),
        *(Case(f"%low, %r = arith.{name}i_extended %a, %b : T") for name in ("muls", "mulu")),
        Case("%low, %r = arith.addui_extended %a, %b : T, i1", "i1"),
        *casts("trunci", *narrower),
        *casts("extsi", *wider),
        *casts("extui", *wider),
        *casts("sitofp", "f16", "f32", "f64"),
        *casts("uitofp", "f16", "f32", "f64"),
        through("index_cast", "index", "index_cast"),
        through("index_castui", "index", "index_castui"),
        *([through("trunci", "i5", "extsi"), *ops("math", ["ipowi"], "%a, %b")] * (width > 1)),
    ]


def float_cases(width):
    tests = """false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"""
    functions = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 log log10 log2
        expm1 log1p rsqrt sin sinh tan tanh"""
    return [
        *ops("arith", ["addf", "subf", "mulf", "divf", "remf"], "%a, %b"),
        *ops("arith", ["maximumf", "minimumf"], "%a, %b"),
        *ops("arith", ["maxnumf", "minnumf"], "%a, %b", ulps=1),  # Either zero will do.
        Case("%low = arith.negf %b : T \n %r = math.clampf %a to [%low, %b] : T", ulps=1),
        *ops("arith", [f"cmpf {test}," for test in tests.split()], "%a, %b", "i1"),
        *ops("arith", ["negf"], "%a"),
        *ops("math", ["absf", "ceil", "floor", "round", "roundeven", "trunc", "sqrt"], "%a"),
        *ops("math", ["isnan", "isinf", "isfinite", "isnormal"], "%a", "i1"),
        *ops("math", functions.split(), "%a", ulps=4),
        *ops("math", ["atan2", "powf"], "%a, %b", ulps=4),
        *ops("math", ["copysign"], "%a, %b"),
        *ops("math", ["fma"], "%a, %b, %a"),
        Case("%sin, %r = math.sincos %a : T", ulps=4),
        Case("%n = arith.constant 3 : i32 \n %r = math.fpowi %a, %n : T, i32", ulps=4),
        *casts("fptosi", "i8", "i64"),
        *casts("fptoui", "i8", "i64"),
        *casts("truncf", *(f"f{each}" for each in (16, 32) if each < width)),
        *casts("extf", *(f"f{each}" for each in (32, 64) if each > width)),
        *casts("bitcast", f"i{width}" if width > 16 else "f16"),
        *[through("truncf", "bf16", "extf")] * (width == 32),
    ]


def complex_cases(part):
    functions = """cos exp expm1 log log1p sign sin sqrt rsqrt tan tanh"""
    return [
        *ops("complex", ["add", "sub"], "%a, %b"),
        *ops("complex", ["mul", "div", "pow", "atan2"], "%a, %b", ulps=64),
        *ops("complex", ["eq", "neq"], "%a, %b", "i1"),
        *ops("complex", ["neg", "conj"], "%a"),
        *ops("complex", ["re", "im", "abs", "angle"], "%a", part, ulps=4),
        *ops("complex", functions.split(), "%a", ulps=64),
    ]


def edge_values(dtype):
    if dtype == np.bool_:
        return [False, True]
    if np.issubdtype(dtype, np.complexfloating):
        return [1 + 2j, -0.5 + 0.25j, 3, 0.75j, -2 - 1.5j]
    if np.issubdtype(dtype, np.integer):
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
        # The last would round twice on its way through a double to an f32.
        tie = 2**60 + 2**36 + 1 if bits == 64 else 100
        return [0, 1, -1, 2, -7, bits - 1, bits, low, low + 1, high, tie]
    limits = np.finfo(dtype)
    small = [limits.smallest_subnormal, limits.tiny, 1 + limits.eps, 1 + 2**-8]
    return [0.0, -0.0, 1, -1, 0.5, -2.5, 0.1, 255.5, *small, limits.max, np.inf, -np.inf, np.nan]


CASES = {
    **{f"i{width}": integer_cases(width) for width in (1, 8, 32, 64)},
    **{f"f{width}": float_cases(width) for width in (16, 32, 64)},
    **{f"complex<{part}>": complex_cases(part) for part in ("f32", "f64")},
}
