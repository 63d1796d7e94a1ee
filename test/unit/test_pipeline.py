"""`Pipeline.run` on text or a file: the life of its result, and passes that abort."""

import gc
import os
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import pytest

import passloom
from support.rewriting import python_pass

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCE = """func.func @f(%x: i32) -> (i32, i32) {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  return %a, %b : i32, i32
}"""


def collect():
    gc.collect()
    passloom.Pipeline().run("")


@pytest.mark.parametrize("passes", ["", "cse", "cse,loom-sparsify,canonicalize"])
def test_a_handle_keeps_its_module_and_no_longer(passes):
    module = passloom.Pipeline(passes).run(SOURCE)
    context = weakref.ref(module.context)
    collect()
    op = module.body.operations[0]
    del module
    collect()
    assert "func.func @f" in str(op)
    value = op.regions[0].blocks[0].operations[0].result
    del op
    collect()
    assert "arith.muli" in str(value)
    del value
    collect()
    assert context() is None


def test_python_passes_run_here_and_in_their_turn():
    seen = []
    look = python_pass(lambda function: seen.append((os.getpid(), function)))
    passloom.Pipeline(look, "func.func(cse)", look).run(SOURCE)
    collect()
    assert [(pid, str(op).count("muli")) for pid, op in seen] == [(os.getpid(), n) for n in (2, 1)]


@pytest.mark.parametrize("passes", ["sparsifier", "loom-reuse-buffers,sparsifier"])
@pytest.mark.parametrize("read", [Path, Path.read_text])
def test_a_pass_that_aborts_is_an_error(passes, read, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(passloom.CompileError, match=r"(?s)^the pass 'sparsifier' crashed.*repeat"):
        passloom.Pipeline(passes).run(read(EXAMPLES / "spgemm.mlir"))
    assert str(passloom.Pipeline("cse").run(SOURCE)).count("muli") == 1


@pytest.mark.parametrize("passes", ["", "cse"])
def test_a_source_that_crashes_the_parser_is_an_error(passes):
    with pytest.raises(passloom.CompileError, match="MLIR's parser crashed"):
        passloom.Pipeline(passes).run(f"#deep = affine_map<(d) -> ({'-' * 1_000_000}d)>")


@pytest.mark.parametrize("first", ["", "loom-reuse-buffers"])
def test_a_native_failure_quotes_the_source(first, tmp_path):
    (path := tmp_path / "view.mlir").write_text("""func.func @f(%m: memref<f32>) -> tensor<f32> {
      %t = bufferization.to_tensor %m : memref<f32> to tensor<f32>
      return %t : tensor<f32>
    }""")
    with pytest.raises(passloom.CompileError, match=r"(?s)'one-shot-bufferize' failed.*%t =") as e:
        passloom.Pipeline(first, "one-shot-bufferize").run(path)
    assert e.value.diagnostics[0].position[:2] == (str(path), 2)


def test_what_a_native_pass_prints_is_shown(capsys):
    passloom.Pipeline("print-op-stats").run(SOURCE)
    assert "arith.muli" in "".join(capsys.readouterr())


def test_a_file_on_standard_input():
    program = """
import passloom, pathlib
print(passloom.Pipeline("cse").run(pathlib.Path("/dev/stdin")))
"""
    with (EXAMPLES / "spmv.mlir").open() as file:
        assert b"@spmv" in subprocess.check_output([sys.executable, "-c", program], stdin=file)
