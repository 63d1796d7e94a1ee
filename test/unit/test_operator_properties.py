"""Seeded random expressions give what dense NumPy gives, over formats, dtypes, fills and shapes."""

import os

import numpy as np
import pytest

import passloom
from support.notation import assert_like_numpy

SEEDS = range(*map(int, os.environ.get("PASSLOOM_TEST_SEEDS", "16").split()))

# Small integers keep all arithmetic exact, and no annihilation meets an inf or a NaN.
UNARY = [
    *("abs({})", "({} * 2)", "({} + 1)", "({} > 1)", "({} == 0)", "np.square({})", "(0.5 * {})"),
    *("{}.astype('i4')", "{}.astype('f4')", "np.minimum({}, 1)", "{}.T", "{}[::-1]", "{}[1:]"),
    *("{}[..., None]", "{}[None]", "{}[0]", "{}[[1, 0, 1]]", "{}[..., 1:3]", "{}.reshape(-1)"),
    *("{}.reshape(2, -1)", "{}.diagonal()", "{}.sum()", "{}.sum(axis=0)", "{}.max(axis=-1)"),
    *("{}.min(axis=0, keepdims=True)", "{}.sum(axis=-1, keepdims=True)", "{}.any(axis=0)"),
    *("{}.all(axis=-1)", "{}.argmax(axis=-1)", "{}.argmin(axis=0)"),
]
BINARY = [
    *("({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} @ {})", "({} @ {})", "({} < {})"),
    *("({} != {})", "np.maximum({}, {})", "np.where({}, {}, 0)", "np.where({} > 1, 2, {})"),
    *(
        "np.logical_and({}, {})",
        "np.tensordot({}, {}, 1)",
        "np.concatenate([{0}, {0}]) + {1}.sum()",
    ),
]
FORMATS = {
    1: ["coo", None],
    2: ["csr", "csr", "csc", "coo", "dcsr", "bsr", "ell", "dia", None],
    3: ["csf", "coo"],
}


def random_array(random, shape):
    dtype = random.choice(["f8", "f8", "f4", "i8", "i2", "u1", "?"])
    format, fill = random.choice(FORMATS[len(shape)]), random.choice([0, 0, 0, 1, 2])
    values = np.where(random.random(shape) < 0.4, random.integers(-2, 4, shape), fill).astype(dtype)
    if format is None:
        return values
    options = {"blocksize": (2, 2)} if format == "bsr" and not np.any(np.mod(shape, 2)) else {}
    return passloom.tensor(values, format, fill_value=values.dtype.type(fill), **options)


def random_expression(random, arrays, depth):
    """One that NumPy accepts."""
    if depth == 0:
        return random.choice(list(arrays))
    while True:
        form = random.choice(BINARY if random.random() < 0.55 else UNARY)
        parts = (random_expression(random, arrays, n) for n in (depth - 1, random.integers(depth)))
        text = form.format(*parts)
        try:
            if np.size(eval(text, {"np": np}, arrays)) <= 1000:
                return text
        except (TypeError, ValueError, IndexError):
            continue


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions(seed):
    random = np.random.default_rng(seed)
    m, n = random.choice([4, 4, 4, 3, 1, 0], 2)
    shapes = {"A": (m, n), "B": (m, n), "C": (n, n), "x": (n,), "T": (2, m, n)}
    arrays = {name: random_array(random, shape) for name, shape in shapes.items()}
    plain = {name: n if isinstance(n, np.ndarray) else n.toarray() for name, n in arrays.items()}
    texts = [random_expression(random, plain, depth) for depth in (1, 2, 2, 3)]
    function = eval(f"lambda {', '.join(arrays)}: [{', '.join(texts)}]", {"np": np})
    assert_like_numpy(function, *arrays.values(), label=f"{texts} on {arrays}")
