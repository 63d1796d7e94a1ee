"""The instructions of PTX that each thread computes alone, on NumPy arrays of 32 lanes."""

import operator
from fractions import Fraction

import numpy as np

TYPES = {
    **{f"{k}{bits}": np.dtype(f"uint{bits}") for k in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "pred": np.dtype(bool),
    "tf32": np.dtype("float32"),
    "f16x2": np.dtype("2float16"),
}
_ROUNDINGS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def _exact(a):
    return a.astype(np.longdouble if a.dtype.kind == "f" else object)


def _fused(a, b, c):
    """Through fractions, as `longdouble` cannot hold the product of two f64."""
    near = (_exact(a) * _exact(b) + _exact(c)).astype(a.dtype)
    for at in np.flatnonzero(np.isfinite(near) & (a * b != 0)) if a.itemsize == 8 else ():
        near[at] = Fraction(a[at]) * Fraction(b[at]) + Fraction(c[at])
    return near


def _extreme(name, a, b, *, keeps_nan):
    """-0 is less than 0."""
    choose = getattr(np, f"{name}imum" if keeps_nan else f"f{name}")
    return np.where(a == b, np.where(np.signbit(a) == (name == "min"), a, b), choose(a, b))


def _quotient(a, b):
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _permute(a, b, selectors):
    both = np.stack([a, b], 1).view(np.uint8)
    nibbles = selectors[:, None] >> np.arange(0, 16, 4)
    picked = np.take_along_axis(both, nibbles & 7, 1)
    signs = (picked.view(np.int8) >> 7).view(np.uint8)
    return np.where(nibbles & 8, signs, picked).view(np.uint32)[:, 0]


def _insert_bits(field, into, at, count):
    mask = ((1 << count) - 1).astype(into.dtype) << at
    return into & ~mask | field << at & mask


def _shifted(shift):
    return lambda a, count: shift(a, np.minimum(count, 64).astype(a.dtype))


_PLAIN = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "bfe": lambda a, at, n: a << (8 * a.itemsize - at - n) >> (8 * a.itemsize - n),
    "bfi": _insert_bits,
    "clz": lambda a: np.uint32([8 * a.itemsize - int(x).bit_length() for x in a]),
    "copysign": lambda sign, size: np.copysign(size, sign),
    "cvta": lambda a: a,
    "div": _quotient,
    "ex2": np.exp2,
    "fma": _fused,
    "lg2": np.log2,
    "mad": lambda a, b, c: a * b + c,
    "mul": np.multiply,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "popc": lambda a: np.bitwise_count(a).astype(np.uint32),
    "prmt": _permute,
    "rcp": np.reciprocal,
    "rem": np.fmod,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "selp": lambda a, b, holds: np.where(holds, a, b),
    "shl": _shifted(np.left_shift),
    "shr": _shifted(np.right_shift),
    "sqrt": np.sqrt,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}


def compute(name, modifiers, read):
    """`read(n, dtype)` is source operand `n`; `read.count` is how many there are."""
    dtype = TYPES[modifiers[-1]]
    if name == "cvt":
        return _convert(modifiers, read(0, dtype))
    types = [dtype] * read.count
    if name in ("selp", "shl", "shr"):
        types[-1] = TYPES["pred" if name == "selp" else "u32"]
    if "wide" in modifiers:
        wide = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")
        product = read(0, dtype).astype(wide) * read(1, dtype)
        return product + read(2, wide) if name == "mad" else product
    sources = [read(number, of) for number, of in enumerate(types)]
    if name == "setp":
        return _compare(modifiers[0], *sources)
    if "hi" in modifiers:
        return (_exact(sources[0]) * _exact(sources[1]) >> 8 * dtype.itemsize).astype(dtype)
    if name in ("max", "min"):
        return _extreme(name, *sources, keeps_nan="NaN" in modifiers)
    if name == "add" and "rz" in modifiers:
        exact, near = _exact(sources[0]) + sources[1], sources[0] + sources[1]
        return np.where(abs(near) > abs(exact), np.nextafter(near, dtype.type(0)), near)
    if name == "sqrt" and "approx" in modifiers:  # As wrong as it may be.
        root = np.sqrt(*sources)
        return np.where((root > 0) & np.isfinite(root), np.nextafter(root, dtype.type(0)), root)
    if name == "fma" and "rm" in modifiers:
        exact = _exact(sources[0]) * sources[1] + sources[2]
        near = exact.astype(dtype)
        return np.where(near > exact, np.nextafter(near, dtype.type(-np.inf)), near)
    result = _PLAIN[name](*sources)
    return np.clip(result, 0, 1) if "sat" in modifiers else result


_ATOMICS = {
    **{name: _PLAIN[name] for name in ("add", "and", "or", "xor")},
    "min": np.minimum,
    "max": np.maximum,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


def updated(modifiers, old, *sources):
    """What `atom` or `red` leaves in memory."""
    (name,) = _ATOMICS.keys() & modifiers
    if (name, modifiers[-1]) == ("add", "f32") and "shared" not in modifiers:
        return _flushed(_flushed(old) + _flushed(*sources))
    return _ATOMICS[name](old, *sources)


def _flushed(a):
    return np.where(abs(a) < np.finfo(a.dtype).smallest_normal, 0 * a, a)


def _compare(relation, a, b):
    unordered = (a != a) | (b != b)
    if relation in ("nan", "num"):
        return unordered == (relation == "nan")
    holds = getattr(operator, relation[:2])(a, b)
    return holds | unordered if relation.endswith("u") else holds & ~unordered


def _convert(modifiers, source):
    target = TYPES[modifiers[-2]]
    if modifiers[-2] == "tf32":
        return (source.view(np.uint32) + 0x1000) & 0xFFFFE000
    if modifiers[0] in _ROUNDINGS:
        source = _ROUNDINGS[modifiers[0]](source)
    if source.dtype.kind == "f" and target.kind != "f":
        limits = np.iinfo(target)
        source = np.clip(np.nan_to_num(_exact(source)), limits.min, limits.max)
    return (np.clip(source, 0, 1) if "sat" in modifiers else source).astype(target)
