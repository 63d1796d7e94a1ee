"""A pass may append an argument that is another one in a second format."""

import numpy as np
import pytest
import scipy.sparse
from mlir import ir

import passloom
from passloom import PassloomError
from passloom_plugin import Pass

CSR = "#sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>"
CSC = "#sparse_tensor.encoding<{map = (i, j) -> (j : dense, i : compressed), crdWidth = 8}>"
SOURCE = f"""
func.func @f(%A: tensor<?x?xf64, {CSR}>, %x: tensor<?xf64>, %y: tensor<?xf64>) -> tensor<?xf64> {{
  %0 = linalg.matvec ins(%A, %x : tensor<?x?xf64, {CSR}>, tensor<?xf64>)
                     outs(%y : tensor<?xf64>) -> tensor<?xf64>
  return %0 : tensor<?xf64>
}}"""
A = scipy.sparse.random_array((7, 5), density=0.5, format="csr", rng=0)
X, Y = np.arange(5.0), np.ones(7)


class ReadByColumns(Pass, name="test-read-by-columns"):
    def run(self, root):
        function = ir.SymbolTable(root)["f"]
        block, of = function.regions[0].blocks[0], ir.Type.parse(f"tensor<?x?xf64, {CSC}>")
        block.arguments[0].replace_all_uses_with(block.add_argument(of, function.location))
        longer = ir.FunctionType.get([*function.type.inputs, of], function.type.results)
        function.attributes["function_type"] = ir.TypeAttr.get(longer)
        root.attributes["loom.forms"] = ir.Attribute.parse(f"[{{argument = 0, type = {of}}}]")


@pytest.fixture(scope="module")
def kernel():
    return passloom.compile(SOURCE, passes={"tensors": ReadByColumns()})


def test_the_caller_passes_the_argument_once(kernel):
    assert len(kernel.signature.parameters) == 3
    for matrix in A, A.tocsc(), passloom.tensor(A):
        np.testing.assert_allclose(kernel(matrix, X, Y), A @ X + Y)
    with pytest.raises(PassloomError, match=r"takes 3 argument\(s\), got 4"):
        kernel(A, X, Y, A)


def test_an_error_in_a_form_names_its_argument(kernel):
    with pytest.raises(PassloomError, match=r"argument 0 \(%A\): .*coordinates"):
        kernel(scipy.sparse.eye_array(300, format="csr"), np.ones(300), np.ones(300))


def test_a_bundle_keeps_the_forms(kernel, tmp_path):
    kernel.export(tmp_path)
    np.testing.assert_allclose(passloom.load_kernel(tmp_path)(A, X, Y), A @ X + Y)
    assert "two formats" in (tmp_path / "passloom_f.h").read_text()


def test_passes_may_lower_the_tensors_themselves():
    passes = {"tensors": [ReadByColumns(), "loom-lower{until=scheduled runtime}"]}
    np.testing.assert_allclose(passloom.compile(SOURCE, passes=passes)(A, X, Y), A @ X + Y)
