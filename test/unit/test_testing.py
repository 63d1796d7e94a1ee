"""What other people's suites use: the assertions and the strategies."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from mlir import ir

from passloom import PassloomError
from passloom.check.interpreter import interpret
from passloom.pipeline.contexts import new_context
from passloom.testing import assert_preserves, filecheck
from passloom.testing.strategies import encodings, tensor_types, tensors
from passloom_plugin import Pass
from support.formats import tensor_type
from support.suites import user_environment

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)
SUBTRACT = """
func.func @f(%x: i8, %y: i8) -> i8 {
  %z = arith.subi %x, %y : i8
  return %z : i8
}"""


def test_assert_preserves_fails_with_the_report():
    class Swap(Pass, name="test-swap"):
        def run(self, root):
            op = root.regions[0].blocks[0].operations[0].regions[0].blocks[0].operations[0]
            op.operands[0], op.operands[1] = op.operands[1], op.operands[0]

    assert assert_preserves(SUBTRACT.replace("i8", "i4"), [Swap(), Swap()]).changed
    with pytest.raises(AssertionError, match=r"^different: 'test-swap' changes the result of @f"):
        assert_preserves(SUBTRACT, Swap())
    with pytest.raises(AssertionError, match=r"^cannot tell"):
        assert_preserves("module {}", "cse")


def test_filecheck(tmp_path):
    (tmp_path / "checks").write_text("OWN: two")
    filecheck("one\ntwo", tmp_path / "checks", "--check-prefix=OWN")
    with pytest.raises(AssertionError, match=r"<checks>:2:8: error: CHECK: expected string not"):
        filecheck("one\ntwo", "CHECK: two\nCHECK: one")
    with pytest.raises(AssertionError, match="no check strings"):
        filecheck("one", "")


def test_the_fixture_reads_the_checks_of_its_own_test(tmp_path):
    (tmp_path / "test_own.py").write_text(
        "def test_a(filecheck):\n    # CHECK: a\n    filecheck('a')\n"
        "def test_b(filecheck):\n    # CHECK: b\n    filecheck('a')\n"
        "def test_light():\n    import sys\n    assert 'hypothesis' not in sys.modules\n"
    )
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(
        command, cwd=tmp_path, env=user_environment(), capture_output=True, text=True
    )
    assert "<checks>:5:" in done.stdout
    assert "1 failed, 2 passed" in done.stdout


@st.composite
def typed_tensors(draw):
    rank = draw(st.integers(1, 3))
    elements = st.sampled_from(["f32", "i8", "i1", "complex<f64>"])
    own = st.sampled_from([tensor_type([None, 8], "f32", "2:4"), "memref<?x2xi16>", "tensor<f64>"])
    of = draw(tensor_types(rank, elements, encodings(rank, ordered=False)) | own)
    return of, draw(tensors(of))


@QUICK
@given(typed_tensors())
def test_a_tensor_fits_its_type(pair):
    of, value = pair
    module = ir.Module.parse(
        f"func.func @f(%x: {of}) -> {of} {{ return %x : {of} }}", new_context()
    )
    (stored,) = interpret(module, "f", [value]).results
    dense = [each.toarray() if "sparse" in of else each for each in (value, stored)]
    np.testing.assert_array_equal(*dense, strict=True)


@pytest.mark.parametrize(
    "feature", ["floordiv", "singleton(soa)", "loose", "crdWidth = 8", "(d1 :"]
)
def test_encodings_vary(feature):
    assert feature in find(encodings(), lambda text: feature in text, settings=QUICK)


def test_tensors_store_zeros_and_take_a_shape():
    matrices = tensors(tensor_type([None, None], "f64", "csr"), shape=(7, None))
    found = find(matrices, lambda matrix: 0 in matrix.values, settings=QUICK)
    assert (found.shape[0], found.values.tolist()) == (7, [0])


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        (tensors("tensor<"), "cannot parse"),
        (tensors("f32"), "no tensor or memref"),
        (tensors("tensor<2xf32>", shape=[3]), "got shape"),
        (encodings(0), "a rank of 1 or more"),
    ],
)
def test_a_wrong_request_is_explained(strategy, words):
    with pytest.raises(PassloomError, match=words):
        find(strategy, lambda _: True, settings=QUICK)
