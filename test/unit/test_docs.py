"""The snippets of the README and the docs, and the demo, run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.io
import scipy.sparse

from passloom.cli import pass_reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(language, containing=""):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if code.startswith(containing)
    ]


def run(*command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("code", snippets("python"))
def test_python_snippets(code):
    assert "assert" in code
    run(sys.executable, "-c", code)


@pytest.mark.parametrize("code", snippets("sh", "passloom-"))
def test_commands(code):
    assert run("bash", "-ec", code)


def test_the_example_pass(tmp_path):
    source = tmp_path / "input.mlir"
    source.write_text("""
        func.func @main() -> i32 {
          %x = arith.constant 5 : i32
          %eight = arith.constant 8 : i32
          %y = arith.muli %x, %eight : i32
          return %y : i32
        }""")
    plugin = "--load-pass-plugin=examples/strength_reduction.py"
    source.write_text(run("passloom-opt", plugin, "--shift-products", source))
    assert "arith.shli" in source.read_text()
    assert run("passloom-run", source) == "40\n"


@pytest.mark.parametrize("dtype", [int, complex])
def test_the_demo_on_a_file(tmp_path, dtype):
    scipy.io.mmwrite(
        tmp_path / "A.mtx", scipy.sparse.random_array((30, 20), density=0.2, dtype=dtype, rng=0)
    )
    assert "matches SciPy" in run(sys.executable, "examples/demo.py", tmp_path / "A.mtx")


def test_the_pass_reference_is_current():
    page = (ROOT / "docs" / "pass-reference.md").read_text()
    assert page == pass_reference.pass_reference(), f"run: {pass_reference.COMMAND}"
