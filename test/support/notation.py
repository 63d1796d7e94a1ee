"""Compares a function under `jit` with the same function on dense arrays."""

import numpy as np

import passloom


def dense(array):
    return array.toarray() if hasattr(array, "toarray") else array


def assert_like_numpy(function, *arguments, label=""):
    """`function` returns a list or a dict."""
    found = passloom.jit(function, threads=1)(*arguments)
    with np.errstate(all="ignore"):
        expected = function(*map(dense, arguments))
    for key in expected if isinstance(expected, dict) else range(len(expected)):
        actual, wanted = dense(found[key]), np.asarray(expected[key])
        message = f"{label} result {key}"
        if wanted.dtype.kind in "fc":
            error = 30 * np.finfo(wanted.dtype).eps
            np.testing.assert_allclose(actual, wanted, error, error, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(actual, wanted, message, strict=True)
