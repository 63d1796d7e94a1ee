"""The arguments that the checker makes up, and their text."""

import numpy as np
import pytest

from passloom.check import SparseValue
from passloom.check.inputs.recipes import generate
from passloom.check.literals import args_line, as_arguments, calls_in, spell
from passloom.check.survey import survey
from passloom.pipeline.source import Source
from support.formats import ELEMENTS, tensor_type


def inputs_of(parameters, body="", seed=0):
    found = survey(
        Source.of(f"func.func @f({parameters}) {{\n{body}\nreturn }}"), None, frozenset()
    )
    signature = found.functions[0].signature
    firsts = map(next, generate(signature, found.functions[0].traits, seed))
    return signature, {each.name: each.arguments for each in firsts}


def test_the_patterns():
    _, inputs = inputs_of(f"%A: {tensor_type([None, None], 'f64', 'csr')}")
    A = {name: arguments[0] for name, arguments in inputs.items()}
    assert [len(A[name].values) for name in ("empty", "one entry", "full")] == [0, 1, 20]
    assert set(A["empty rows"].coordinates[:, 0]) == {1, 3}
    assert 0 < np.count_nonzero(A["stored zeros"].values) < len(A["stored zeros"].values)


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_coordinates_reach_the_limit_of_their_width(bits):
    _, inputs = inputs_of(f"%A: {tensor_type([None, None], 'f64', 'dcsr', bits)}")
    (A,) = inputs[f"coordinates at the limit of {bits} bits"]
    assert A.coordinates.max() == 2**bits - 1


def test_positions_reach_the_limit_of_their_width_and_no_more():
    _, inputs = inputs_of(f"%A: {tensor_type([None, None], 'f64', 'csr', 8)}")
    assert max(len(A.values) for (A,) in inputs.values()) == 255


def test_sizes_differ_unless_an_op_ties_them():
    matrix, result = "tensor<?x?xf32>", "tensor<?x7xf32>"
    parameters = f"%A: {matrix}, %B: {matrix}, %C: {result}"
    body = f"linalg.matmul ins(%A, %B : {matrix}, {matrix}) outs(%C : {result}) -> {result}"
    _, inputs = inputs_of(parameters, body)
    assert [each.shape for each in inputs["full"]] == [(5, 4), (4, 7), (5, 7)]


def test_a_seed_fixes_the_inputs():
    texts = [args_line("f", inputs_of("%x: tensor<9xi32>", seed=n)[1]["full"]) for n in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize("element", ELEMENTS)
def test_text_gives_back_every_bit(element):
    unordered = tensor_type([None, 3], element, "coo-unordered")
    dense = f"%a: {element}, %b: tensor<?x?x{element}>, %c: tensor<{element}>"
    for parameters in (dense, f"%A: {unordered}, %v: {tensor_type([None], element, 'vector')}"):
        signature, inputs = inputs_of(parameters)
        for arguments in inputs.values():
            again = as_arguments(calls_in([args_line("f", arguments)])[0][1], signature)
            for old, new in zip(arguments, again, strict=True):
                assert (type(old), old.shape, spell(old)) == (type(new), new.shape, spell(new))
                if isinstance(old, SparseValue):
                    old, new = old.values, new.values
                assert old.tobytes() == new.tobytes()
