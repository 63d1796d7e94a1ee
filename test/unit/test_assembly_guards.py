"""The buffers of `assemble` and `disassemble` are checked, as a sparse argument's are."""

import numpy as np
import pytest

import passloom
from passloom import PassloomError
from passloom.check.interpreter import InterpreterError, interpret
from support.formats import tensor_type

VECTOR = "tensor<?xi32>"

# For each format, valid positions and coordinates, and the matrix that they give with 1, 2, 3, ...
VALID = {
    "csr": ([[0, 2, 3], [0, 3, 1]], [[1, 0, 0, 2], [0, 3, 0, 0]]),
    "dcsc": ([[0, 2], [1, 3], [0, 2, 3], [0, 1, 0]], [[0, 1, 0, 3], [0, 2, 0, 0]]),
    "coo-aos": ([[0, 3], [[0, 0], [0, 3], [1, 1]]], [[1, 0, 0, 2], [0, 3, 0, 0]]),
    "loose": ([[2, 4, 0, 1], [2, 9, 0, 1]], [[3, 4, 0, 0], [0, 0, 1, 0]]),
    "csr-unordered": ([[0, 3, 4], [3, 0, 2, 1]], [[2, 0, 3, 1], [0, 4, 0, 0]]),
    "2:4": ([[0, 3, 1, 2]], [[1, 0, 0, 2], [0, 3, 4, 0]]),
    "batch": ([[[0, 2], [0, 2]], [[0, 3], [1, 2]]], [[1, 0, 0, 2], [0, 3, 4, 0]]),
}


def assembling(name, arrays):
    types = [
        f"tensor<{'?x2' if each.ndim == 2 else '?'}x{of}>"
        for each, of in zip(arrays, ["i32"] * (len(arrays) - 1) + ["f64"], strict=True)
    ]
    *names, values = (f"%b{n}" for n in range(len(arrays)))
    of = tensor_type((2, 4), "f64", name, 32)
    parameters = ", ".join(f"%b{n}: {each}" for n, each in enumerate(types))
    return f"""
        func.func @f({parameters}) -> tensor<2x4xf64> {{
          %t = sparse_tensor.assemble ({", ".join(names)}), {values}
            : ({", ".join(types[:-1])}), {types[-1]} to {of}
          %r = sparse_tensor.convert %t : {of} to tensor<2x4xf64>
          return %r : tensor<2x4xf64>
        }}"""


def damaged(arrays):
    """Each with one buffer too short, or one index changed."""
    for number, array in enumerate(arrays):
        yield [*arrays[:number], array[:-1], *arrays[number + 1 :]]
        for at in np.ndindex(array.shape) if array.dtype == np.int32 else ():
            for index in (0, 1, 3, 4, 2**30, -1):
                changed = array.copy()
                changed[at] = index
                yield [*arrays[:number], changed, *arrays[number + 1 :]]


@pytest.mark.parametrize("name", VALID)
def test_assemble_refuses_what_the_interpreter_does(name):
    indices, expected = VALID[name]
    values = np.arange(1.0, np.max(expected) + 1).reshape((2, 2) if name == "batch" else -1)
    arrays = [*(np.array(each, np.int32) for each in indices), values]
    source = assembling(name, arrays)
    kernel, module = passloom.compile(source), passloom.Pipeline("").run(source)
    assert kernel(*arrays).tolist() == expected
    for given in damaged(arrays):
        try:
            (meaning,) = interpret(module, "f", given).results
        except InterpreterError:
            meaning = None
        try:
            assert np.array_equal(kernel(*given), meaning), given
        except PassloomError as error:
            assert "'sparse_tensor.assemble' needs" in str(error)
            # Compiled code also needs a compressed level's positions to start at 0.
            assert meaning is None or "positions" in str(error)


def test_disassemble_needs_room():
    of = tensor_type((None, None), "f64", "csr", 32)
    kernel = passloom.compile(f"""
        func.func @f(%t: {of}, %p: {VECTOR}, %c: {VECTOR}, %v: tensor<?xf64>)
            -> ({VECTOR}, {VECTOR}, tensor<?xf64>, i8) {{
          %rp, %rc, %rv, %np, %nc, %nv = sparse_tensor.disassemble %t : {of}
            out_lvls(%p, %c : {VECTOR}, {VECTOR}) out_vals(%v : tensor<?xf64>)
            -> ({VECTOR}, {VECTOR}), tensor<?xf64>, (index, index), i8
          return %rp, %rc, %rv, %nv : {VECTOR}, {VECTOR}, tensor<?xf64>, i8
        }}""")

    def call(matrix, *sizes):
        buffers = list(map(np.zeros, sizes, (np.int32, np.int32, float)))
        results = kernel(matrix, *buffers)
        assert not any(map(np.any, buffers))
        return [each.tolist() for each in results]

    assert call(np.diag([5.0, 7]), 3, 3, 2) == [[0, 1, 2], [0, 1, 0], [5, 7], 2]
    for what, sizes in {
        "positions": (2, 2, 2),
        "coordinates": (3, 1, 2),
        "values": (3, 2, 0),
    }.items():
        with pytest.raises(PassloomError, match=f"number of {what} .*at most their buffer's size"):
            call(np.diag([5.0, 7]), *sizes)
    with pytest.raises(PassloomError, match="number of values to fit i8"):
        call(np.ones((16, 16)), 17, 256, 256)
