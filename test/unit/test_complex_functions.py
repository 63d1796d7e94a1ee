"""Complex functions are right where a part is tiny, huge or infinite."""

import itertools

import numpy as np
import pytest

import passloom
from support.cuda.driver import StandIn


def sign(z):
    """NumPy's own overflows in the length."""
    return np.sign(z.astype(np.clongdouble)).astype(z.dtype)


FUNCTIONS = {name: getattr(np, name) for name in ("abs", "exp", "log", "sqrt", "sin", "cos")}
FUNCTIONS["sign"] = sign


def extremes(dtype):
    limits = np.finfo(dtype)
    edge = np.log(limits.max) + 0.5  # exp overflows, but half of it does not.
    sizes = [0, 4 * limits.tiny, 1e-9, 0.5, 1, 2, 50, edge, edge + 9, 3 * edge, limits.max, np.inf]
    parts = [*sizes, *(-float(each) for each in sizes)]
    return np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], dtype)


def assert_like(function, z, found):
    """Each part by itself, wherever the answer is a number."""
    with np.errstate(all="ignore"):
        expected = function(z)
    known, limits = ~np.isnan(expected), np.finfo(z.dtype)
    assert known.mean() > 0.85
    for part in np.real, np.imag:
        want, got = part(expected)[known], part(found)[known]
        np.testing.assert_allclose(got, want, rtol=8 * limits.eps, atol=limits.tiny)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_on_the_cpu(dtype):
    z = extremes(dtype)
    results = passloom.jit(lambda z: [getattr(np, name)(z) for name in FUNCTIONS])(z)
    for function, found in zip(FUNCTIONS.values(), results, strict=True):
        assert_like(function, z, found)


def test_an_infinite_part_outweighs_a_nan():
    z = np.array([complex(-np.inf, np.nan), complex(np.nan, np.inf), complex(1, np.nan)])
    length, power = passloom.jit(lambda z: (abs(z), np.exp(z)))(z)
    np.testing.assert_array_equal(length, [np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(power, [0, np.nan, np.nan])


@pytest.mark.parametrize("name", [*FUNCTIONS][1:])  # The result of `abs` has another type.
def test_on_the_simulator_of_ptx(name, monkeypatch):
    StandIn().install(monkeypatch)
    of, z = "tensor<?xcomplex<f32>>", extremes(np.complex64)
    angle = z.imag if name == "exp" else z.real
    z = z[abs(angle) != np.finfo(z.dtype).max]  # The simulator cannot reduce so large an angle.
    source = f"""
    func.func @f(%z: {of}) -> {of} {{
      %mapped = linalg.map {{ complex.{name} }} ins(%z : {of}) outs(%z : {of})
      return %mapped : {of}
    }}"""
    assert_like(FUNCTIONS[name], z, np.asarray(passloom.compile(source, target="cuda")(z)))
