"""The snippets of the README and the docs run, as does the demo, and their links resolve."""

import importlib.util
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import scipy.io
import scipy.sparse

import passloom
from passloom.cli import pass_reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_WITH_A_STAND_IN = """
import sys; sys.path.append("test")
import pytest, support.cuda.driver
support.cuda.driver.StandIn().install(pytest.MonkeyPatch())
"""


def snippets(language, start=""):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if re.match(start, code, re.S)
    ]


def run(*command, **environment):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path} | environment
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("code", snippets("python"))
def test_python_snippets(code):
    assert "assert" in code
    if "import torch" in code and importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is optional")
    if 'device="cuda"' in code:
        code = _WITH_A_STAND_IN + code
    run(sys.executable, "-c", code)


@pytest.mark.parametrize("code", snippets("sh", "passloom-"))
def test_commands(code):
    assert run("bash", "-ec", code)


@pytest.mark.parametrize("code", snippets("mlir", r"(?!// spmv\.ir).*func\.func"))
def test_mlir_snippets(code):
    passloom.Pipeline("loom-verify-tiles").run(code)


@pytest.mark.parametrize("code", snippets("mlir", r"// spmv\.ir"))
def test_the_excerpts_are_real_ir(code):
    heading, *lines = code.splitlines()
    text = passloom.compile(ROOT / "examples/spmv.mlir", threads=2).ir(heading.split('"')[1])
    real = map(str.strip, text.splitlines())
    for line in lines:
        pattern = ".*".join(map(re.escape, line.strip().split("...")))
        assert line.strip() == "..." or any(re.fullmatch(pattern, each) for each in real), line


@pytest.mark.parametrize("code", snippets("toml", r"\[project\.entry-points"))
def test_an_installed_package_offers_its_passes(code, tmp_path):
    ((group, entries),) = tomllib.loads(code)["project"]["entry-points"].items()
    ((name, module),) = entries.items()
    files = {
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/entry_points.txt": f"[{group}]\n{name} = {module}\n",
        f"{module.replace('.', '/')}.py": (ROOT / "examples/strength_reduction.py").read_text(),
    }
    for file, content in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(content)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert run("passloom-opt", "examples/spmv.mlir", "--shift-products", PYTHONPATH=path)


def without_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    def resolves(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(page))
    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", prose)
    assert [link for link in links if not resolves(link)] == []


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
