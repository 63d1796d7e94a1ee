"""Finding passes by name. What has been imported matters, so most tests start a new process."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from mlir import ir

from passloom.cli.pass_list import pass_list
from passloom.pipeline.steps import Native

SPMV = str(Path(__file__).parents[2] / "examples/spmv.mlir")
PRELUDE = """
import sys, passloom
from passloom_plugin import Pass, PassGroup
from passloom_plugin.core import registry
"""


def printed_by(script):
    return subprocess.check_output([sys.executable, "-c", PRELUDE + script], text=True)


def test_the_table_agrees_with_the_classes():
    script = """
import importlib, pkgutil, passloom_plugin
for module in pkgutil.walk_packages(passloom_plugin.__path__, "passloom_plugin."):
    importlib.import_module(module.name)
declared = {(name, cls.__module__) for name, cls in registry._passes.items()}
print(declared ^ {(name, registry._module_of(name)) for name in registry._OURS})
"""
    assert printed_by(script) == "set()\n"


@pytest.mark.parametrize(
    ("action", "imported"),
    [
        ("passloom.Pipeline('cse').run('')", []),
        ("passloom.Pipeline('loom-space-collapse').run('')", ["loom-space-collapse"]),
        (
            "from passloom.cli.opt import main\n"
            f"assert main([{SPMV!r}, '--loom-space-collapse', '-o', '/dev/null']) == 0",
            ["loom-space-collapse"],
        ),
        (
            f"passloom.load_plugin({SPMV.replace('spmv.mlir', 'strength_reduction.py')!r})",
            ["shift-products"],
        ),
    ],
    ids=["native", "ours", "command", "plugin"],
)
def test_one_pass_imports_no_other(action, imported):
    assert printed_by(f"{action}\nprint(list(registry._passes))") == f"{imported}\n"


def test_our_names_are_taken_before_their_passes_are_imported():
    script = """
try:
    class Mine(Pass, name="loom-prefetch"): ...
except passloom.PassloomError as error:
    print(error)
"""
    assert "'loom-prefetch' is taken by passloom_plugin." in printed_by(script)


def test_a_users_pass_replaces_mlirs_in_the_users_text_only():
    script = f"""
from pathlib import Path
class Mine(Pass, name="cse"):
    def run(self, root): print("mine")
class Group(PassGroup, name="group"):
    def members(self): return ["cse"]
for text in "cse", "group", "loom-lower":
    print(text)
    passloom.Pipeline(text).run(Path({SPMV!r}))
"""
    assert printed_by(script).split() == ["cse", "mine", "group", "mine", "loom-lower"]


def test_each_of_mlirs_passes_has_a_known_anchor():
    names = re.findall(r"^  --([\w-]+)", pass_list().partition("Native passes:")[2], re.MULTILINE)
    context = ir.Context()
    anchors = {name: Native(name).anchor(context) for name in names}
    assert anchors["cse"] is None
    assert anchors["affine-loop-tile"] == "func.func"
    assert anchors["convert-gpu-to-nvvm"] == "gpu.module"
