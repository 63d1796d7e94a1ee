"""Sends an array through each way into passloom, and checks that it comes to no harm."""

import re

import numpy as np
import pytest

import passloom
from support.formats import tensor_type

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 5], [6, 0, 0, 0]])


def identity(of):
    return passloom.compile(f"func.func @f(%x: {of}) -> {of} {{ return %x : {of} }}")


def ways_in(rank):
    """By the name that an error gives the array. Each returns it as an ndarray."""
    labels = "ijklm"[:rank]
    layouts = {1: ["vector"], 2: ["csr", "csc", "coo"]}.get(rank, [])

    def through(layout):
        kernel = identity(tensor_type([None] * rank, "f64", layout, 32))
        return lambda array: kernel(array).toarray()

    return [
        ("", lambda array: passloom.tensor(array).toarray()),
        ("operand 0: ", lambda array: passloom.einsum(f"{labels}->{labels}", array)),
        ("argument 0 (%x): ", identity(tensor_type([None] * rank, "f64"))),
        *(("argument 0 (%x): ", through(layout)) for layout in layouts),
    ]


def check_read_as(expected, array, state):
    """`state` tells what the caller can see of `array`."""
    before = state(array)
    for _, way in ways_in(np.ndim(expected)):
        np.testing.assert_array_equal(way(array), expected)
        assert state(array) == before


def check_refused(array, complaint, ways=slice(None)):
    for name, way in ways_in(len(array.shape))[ways]:
        with pytest.raises(
            passloom.PassloomError, match=f"^{re.escape(name)}.*{re.escape(complaint)}"
        ):
            way(array)


def forget_kernels():
    """Those of operators and of einsum. A kernel keeps the device of its first call."""
    from passloom.array import einsum, kernels, protocols
    from passloom.array.functions import registry

    for cache in einsum._staged, registry.staged, kernels.shared_kernel:
        cache.cache_clear()
    protocols.matmul._runners.clear()
    protocols.matmul._calls.clear()
