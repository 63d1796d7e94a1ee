"""Kernels of scalar ops with NumPy's answers, at the edges of their types too, for any target."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import scipy.special

from support.gpu_source import element_of, kernel_source

EDGES = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2, -2, 2.5, 3, -3, np.inf, -np.inf, np.nan]
UNARY = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "cbrt", "sqrt")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_NOT_IN_VULKANS_F64 = ("sin", "cos", "tan", "erf", "erfc")
_BLOCK = 32


@dataclass
class Formulas:
    """Each thread evaluates every formula on one element of each array."""

    arrays: dict
    """By the name that the formulas give to an element."""
    dtype: type
    expected: dict
    """By formula: an op, or ops that define %r."""
    ulps: int = 0
    """The error allowed. With any, a subnormal result may be flushed, and a zero has any sign."""

    @property
    def source(self):
        types = {name: f"memref<?x{element_of(array)}>" for name, array in self.arrays.items()}
        output = f"memref<?x?x{element_of(np.zeros(0, self.dtype))}>"
        lines = ["%at = gpu.global_id x"]
        lines += [f"%{name} = memref.load %{name}s[%at] : {of}" for name, of in types.items()]
        lines += [
            f"""scf.execute_region {{
              %row = arith.constant {number} : index
              {formula if formula.startswith("%") else f"%r = {formula}"}
              memref.store %r, %out[%row, %at] : {output}
              scf.yield
            }}"""
            for number, formula in enumerate(self.expected)
        ]
        parameters = [*(f"%{name}s: {of}" for name, of in types.items()), f"%out: {output}"]
        return kernel_source(", ".join(parameters), "\n".join(lines))

    def check(self, kernel):
        count = len(next(iter(self.arrays.values())))
        grid = math.ceil(count / _BLOCK)
        results = np.zeros((len(self.expected), grid * _BLOCK), self.dtype)
        padded = (np.resize(array, grid * _BLOCK) for array in self.arrays.values())
        kernel(*padded, results, grid=grid, block=_BLOCK)
        wrong = []
        for found, (formula, exact) in zip(results[:, :count], self.expected.items(), strict=True):
            with np.errstate(all="ignore"):
                expected = np.broadcast_to(exact, found.shape).astype(self.dtype)
                differing = np.flatnonzero(~self._agree(found, expected))
            examples = (
                f"{[array[at].item() for array in self.arrays.values()]} gives "
                f"{found[at].item()}, not {expected[at].item()}"
                for at in differing[:3]
            )
            if differing.size:
                wrong.append(f"'{formula}' in {differing.size} of {count}: {'; '.join(examples)}")
        assert not wrong, "\n".join(wrong)

    def _agree(self, found, expected):
        if found.dtype.kind != "f":
            return found == expected
        if self.ulps:
            info = np.finfo(found.dtype)
            return np.isclose(found, expected, self.ulps * info.eps, info.tiny, equal_nan=True)
        is_same = (found == expected) & (np.signbit(found) == np.signbit(expected))
        return is_same | np.isnan(found) & np.isnan(expected)


def cases():
    """By name."""
    floats, integers = (np.float16, np.float32, np.float64), (np.int8, np.int16, np.int32, np.int64)
    with np.errstate(all="ignore"):
        return {
            f"{build.__name__[1:]}-{np.dtype(dtype).name}": build(dtype)
            for builds, dtypes in [
                ([_exact_ops, _comparisons, _rounding, _fused], floats),
                ([_functions], floats),
                ([_angles], floats[1:]),
                ([_powers], [np.float32]),
                ([_integer_ops], integers),
                ([_extended_ops], [np.int32]),
                ([_logic, _to_floats], [np.bool_]),
            ]
            for build, dtype in itertools.product(builds, dtypes)
        }


def _pairs(values, dtype):
    return np.array(list(itertools.product(values, values))).T.astype(dtype, order="C")


def _functions(dtype):
    random = np.random.default_rng(0)
    sizes = np.concatenate([10 ** random.uniform(-8, 4, 1000), random.uniform(0, 10, 1000)])
    x = np.concatenate([EDGES, sizes, -sizes, 1 + random.normal(0, 1e-3, 100)]).astype(dtype)
    names = list(UNARY)
    if dtype is np.float64:
        x = np.concatenate([x, 10 ** random.uniform(-300, 300, 200), [709.7, -708, 710.4]])
        names = [name for name in names if name not in _NOT_IN_VULKANS_F64]
    of, wide = element_of(x), x.astype(float)
    expected = {f"math.{name} %x : {of}": UNARY[name](wide) for name in names}
    return Formulas({"x": x}, dtype, expected, ulps=1 if dtype is np.float16 else 4)


def _two_arguments(dtype):
    drawn = np.random.default_rng(0).uniform(-4, 4, (2, 500))
    return np.hstack([_pairs(EDGES, float), drawn]).astype(dtype)


def _angles(dtype):
    x, y = _two_arguments(dtype)
    n, of = np.resize(np.arange(-5, 6, dtype=np.int32), len(x)), element_of(x)
    expected = {
        f"math.atan2 %x, %y : {of}": np.atan2(x.astype(float), y),
        f"math.fpowi %x, %n : {of}, i32": x.astype(float) ** n,
    }
    return Formulas({"x": x, "y": y, "n": n}, dtype, expected, ulps=4)


def _powers(dtype):
    x, y = _two_arguments(dtype)
    expected = {f"math.powf %x, %y : {element_of(x)}": x.astype(float) ** y}
    return Formulas({"x": x, "y": y}, dtype, expected, ulps=32)


def _edges(dtype):
    return _pairs([*EDGES, 0.1, 1000.7, np.nextafter(dtype(0.5), dtype(0))], dtype)


def _exact_ops(dtype):
    x, y = _edges(dtype)
    of, ties = element_of(x), x == y
    larger = np.where(ties, np.where(np.signbit(x), y, x), np.maximum(x, y))
    smaller = np.where(ties, np.where(np.signbit(x), x, y), np.minimum(x, y))
    away = np.trunc(x) + np.where(abs(x - np.trunc(x)) >= 0.5, np.sign(x), 0)
    # Of 0 and -0, the `num` forms may give either. Adding 0 makes it 0.
    unsigned = f"%zero = arith.constant 0.0 : {of}  %r = arith.addf %either, %zero : {of}"
    expected = {
        f"%either = arith.maxnumf %x, %y : {of} {unsigned}": np.fmax(x, y) + 0,
        f"%either = arith.minnumf %x, %y : {of} {unsigned}": np.fmin(x, y) + 0,
        f"arith.maximumf %x, %y : {of}": larger,
        f"arith.minimumf %x, %y : {of}": smaller,
        f"arith.remf %x, %y : {of}": np.fmod(x, y),
        f"arith.negf %x : {of}": -x,
        f"math.copysign %x, %y : {of}": np.copysign(x, y),
        f"math.absf %x : {of}": abs(x),
        f"math.round %x : {of}": np.copysign(away, x),
        f"math.roundeven %x : {of}": np.rint(x),
        **{f"math.{name} %x : {of}": getattr(np, name)(x) for name in ("trunc", "floor", "ceil")},
    }
    return Formulas({"x": x, "y": y}, dtype, expected)


def _comparisons(dtype):
    x, y = _edges(dtype)
    of, unordered = element_of(x), np.isnan(x) | np.isnan(y)
    orders = {"eq": x == y, "ne": (x < y) | (x > y), "lt": x < y, "le": x <= y}
    orders |= {"gt": x > y, "ge": x >= y}
    tests = {f"o{name}": each for name, each in orders.items()}
    tests |= {f"u{name}": each | unordered for name, each in orders.items()}
    tests |= {"ord": ~unordered, "uno": unordered, "true": True, "false": False}
    expected = {f"arith.cmpf {name}, %x, %y : {of}": each for name, each in tests.items()}
    for name in "isnan", "isinf", "isfinite":
        expected[f"math.{name} %x : {of}"] = getattr(np, name)(x)
    expected[f"math.isnormal %x : {of}"] = np.isfinite(x) & (x != 0)
    return Formulas({"x": x, "y": y}, np.bool_, expected)


def _spread(dtype, count):
    """Rows of numbers of many sizes, whose products and quotients are normal."""
    random, reach = np.random.default_rng(0), np.finfo(dtype).maxexp // 3
    signs, shape = random.choice([-1, 1], (count, 1000)), (count, 1000)
    return (signs * 2 ** random.uniform(-reach, reach, shape)).astype(dtype)


def _rounding(dtype):
    """What IEEE 754 defines to the last bit."""
    x, y = np.hstack([_edges(dtype), _spread(dtype, 2)])
    of = element_of(x)
    expected = {
        f"arith.addf %x, %y : {of}": x + y,
        f"arith.subf %x, %y : {of}": x - y,
        f"arith.mulf %x, %y : {of}": x * y,
        f"arith.divf %x, %y : {of}": x / y,
        f"math.sqrt %x : {of}": np.sqrt(x),
        f"%p = arith.mulf %x, %y : {of}  %r = arith.addf %p, %x : {of}": x * y + x,
    }
    return Formulas({"x": x, "y": y}, dtype, expected)


def _fused(dtype):
    """The rounding error of a product, which an unfused `fma` takes for 0."""
    x, y = np.random.default_rng(0).uniform(64, 128, (2, 200)).astype(dtype)
    z = -(x * y)
    exact = ([Fraction(each.item()) for each in triple] for triple in zip(x, y, z, strict=True))
    expected = {f"math.fma %x, %y, %z : {element_of(x)}": [float(a * b + c) for a, b, c in exact]}
    return Formulas({"x": x, "y": y, "z": z}, dtype, expected)


def _integer_ops(dtype):
    info = np.iinfo(dtype)
    x, y = _pairs([info.min + 1, -100, -7, -2, -1, 1, 2, 3, 7, 96, info.max], dtype)
    of, (u, v) = element_of(x), (each.view(f"u{each.itemsize}") for each in (x, y))
    powers = [pow(int(a), int(b), 2**info.bits) for a, b in zip(x, v, strict=True)]
    expected = {
        f"arith.remsi %x, %y : {of}": np.fmod(x, y),
        f"arith.floordivsi %x, %y : {of}": x // y,
        f"arith.ceildivsi %x, %y : {of}": -(-x // y),
        f"arith.ceildivui %x, %y : {of}": u // v + (u % v != 0),
        f"math.ctpop %x : {of}": np.bitwise_count(u),
        f"math.ctlz %x : {of}": [info.bits - int(each).bit_length() for each in u],
        f"math.cttz %x : {of}": [int(each).bit_length() - 1 for each in u & -u],
        f"math.ipowi %x, %y : {of}": np.array(powers, u.dtype) * ((y > 0) | (abs(x) == 1)),
    }
    return Formulas({"x": x, "y": y}, dtype, expected)


def _extended_ops(dtype):
    x, y = _pairs([-(2**31), -77, -1, 0, 5, 2**30], dtype)
    u, v = (each.view(np.uint32).astype(np.uint64) for each in (x, y))
    carry = "%sum, %c = arith.addui_extended %x, %y : i32, i1  %r = arith.extui %c : i1 to i32"
    expected = {
        "%low, %r = arith.mulsi_extended %x, %y : i32": x.astype(np.int64) * y >> 32,
        "%low, %r = arith.mului_extended %x, %y : i32": u * v >> 32,
        carry: u + v >> 32,
    }
    return Formulas({"x": x, "y": y}, dtype, expected)


def _logic(dtype):
    x, y = _pairs([False, True], dtype)
    ops = {"addi": x ^ y, "muli": x & y, "andi": x & y, "ori": x | y, "maxsi": x & y}
    ops |= {"xori": x ^ y, "cmpi ult,": ~x & y, "cmpi slt,": x & ~y}
    return Formulas({"x": x, "y": y}, dtype, {f"arith.{k} %x, %y : i1": v for k, v in ops.items()})


def _to_floats(dtype):
    x = np.array([False, True], dtype)
    expected = {"arith.sitofp %x : i1 to f32": 0 - x, "arith.uitofp %x : i1 to f32": x}
    return Formulas({"x": x}, np.float32, expected)
