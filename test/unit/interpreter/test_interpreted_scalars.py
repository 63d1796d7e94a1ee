"""Each scalar op on edge values, in the interpreter and as native code."""

import contextlib
import itertools

import numpy as np
import pytest
from mlir.dialects import arith, math
from mlir.dialects import complex as complex_dialect

import passloom
from passloom.check.interpreter import UndefinedBehaviourError
from passloom.check.interpreter.machine import RULES
from support.formats import ELEMENTS
from support.interpreting import program
from support.scalar_ops import CASES, edge_values


def source_for(element, cases):
    """A function for each case, and @main, which calls each on the pairs that a mask allows."""
    results = [case.result.replace("T", element) for case in cases]
    functions = (
        f"func.func @case{n}(%a: T, %b: T) -> {of} {{ {case.lines} \n return %r : {of} }}"
        for n, (case, of) in enumerate(zip(cases, results, strict=True))
    )
    calls = (
        f"""%n{n} = arith.constant {n} : index
        %on{n} = memref.load %mask[%n{n}, %i] : memref<?x?xi1>
        scf.if %on{n} {{
          %r = func.call @case{n}(%a, %b) : (T, T) -> {of}
          memref.store %r, %out{n}[%i] : memref<?x{of}>
        }}"""
        for n, of in enumerate(results)
    )
    outputs = ", ".join(f"%out{n}: memref<?x{of}>" for n, of in enumerate(results))
    newline = "\n"
    return f"""{newline.join(functions)}
    func.func @main(%A: memref<?xT>, %B: memref<?xT>, %mask: memref<?x?xi1>, {outputs}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %count = memref.dim %A, %c0 : memref<?xT>
      scf.for %i = %c0 to %count step %c1 {{
        %a = memref.load %A[%i] : memref<?xT>
        %b = memref.load %B[%i] : memref<?xT>
        {newline.join(calls)}
      }}
      return
    }}""".replace("T", element)


def agree(found, expected, ulps):
    if found.dtype.kind in "bi":
        return found == expected
    with np.errstate(all="ignore"):
        same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        if ulps:
            return same | (abs(found - expected) <= ulps * np.spacing(abs(expected)))
    return same & ((np.signbit(found.real) == np.signbit(expected.real)) | np.isnan(found))


@pytest.mark.parametrize("element", CASES)
def test_edge_values(element):
    cases, dtype = CASES[element], ELEMENTS[element]
    A, B = np.array(list(itertools.product(edge_values(dtype), repeat=2)), dtype).T.copy()
    source = source_for(element, cases)
    interpreted, is_defined = program(source), np.zeros((len(cases), len(A)), bool)
    found = [np.zeros(len(A), ELEMENTS[case.result.replace("T", element)]) for case in cases]
    native = [each.copy() for each in found]
    for n, i in np.ndindex(is_defined.shape):
        with contextlib.suppress(UndefinedBehaviourError):
            (found[n][i],) = interpreted.run(f"case{n}", [A[i], B[i]]).results
            is_defined[n, i] = True
    passloom.compile(source, "main")(A, B, is_defined, *native)
    wrong = [
        f"{case.lines} on {A[i]}, {B[i]}: {ours[i]}, but natively {theirs[i]}"
        for case, ours, theirs in zip(cases, found, native, strict=True)
        for i in np.flatnonzero(~agree(ours, theirs, case.ulps))[:3]
    ]
    assert not wrong, "\n".join(wrong)
    assert is_defined.any(axis=1).all()


def test_every_op_of_the_scalar_dialects_has_a_rule():
    classes = [
        each for dialect in (arith, math, complex_dialect) for each in vars(dialect).values()
    ]
    names = {each.OPERATION_NAME for each in classes if hasattr(each, "OPERATION_NAME")}
    assert names - RULES.keys() == {"arith.scaling_extf", "arith.scaling_truncf"}
