"""An exception in a user's pass leads to the user's lines, wherever the pass runs."""

import re
import subprocess
import sys

import numpy as np
import pytest
from mlir import ir
from mlir.passmanager import PassManager

import passloom
from passloom.pipeline.contexts import new_context
from passloom_plugin import Pass, PassError, apply_greedily, apply_once, convert_types, pattern

SOURCE = """func.func @f(%a: i32) -> i32 {
  %square = arith.muli %a, %a : i32
  return %square : i32
}"""

PLUGIN = """from mlir.dialects import arith
from passloom_plugin import Pass, apply_once, pattern

def increment(value):
    return arith.addi(value, 1)

@pattern(arith.MulIOp)
def add_one(op):
    return increment(op.lhs)

class AddOne(Pass, name="add-one"):
    def run(self, root):
        apply_once(root, [add_one])
"""


@pytest.mark.parametrize(
    "command",
    [("opt", "--add-one"), ("check", "--add-one"), ("run", "3", "--after", "tensors=add-one")],
)
def test_each_command_shows_the_users_frames_and_no_others(command, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "f.mlir").write_text(SOURCE)
    start = f"from passloom.cli.main import {command[0]} as main; raise SystemExit(main())"
    words = [sys.executable, "-c", start, "f.mlir", *command[1:], "--load-pass-plugin=mine.py"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == 1
    assert "f.mlir:2:13: error: pattern 'add_one' raised" in output
    assert re.findall(r"\w+\.py.*", output) == [
        "mine.py:5:12: note: in increment: return arith.addi(value, 1)",
        "mine.py:9:12: note: in add_one: return increment(op.lhs)",
        "mine.py:13:9: note: in run: apply_once(root, [add_one])",
    ]


class Probe(Pass):
    name = "probe"
    action: object

    def run(self, root):
        self.action(root)


def look_up(*_):
    return {}["missing"]


def failure_of(action):
    with pytest.raises(passloom.CompileError) as failure:
        passloom.Pipeline(Probe(action=action)).run(SOURCE)
    return failure.value


def places(error):
    notes = error.diagnostics[0].notes
    assert {note.position.file for note in notes} == {__file__}
    return [note.message.partition(":")[0] for note in notes]


@pytest.mark.parametrize(
    "action",
    [
        lambda root: look_up(),
        lambda root: apply_once(root, [pattern("arith.muli")(look_up)]),
        lambda root: apply_greedily(root, [pattern("arith.muli")(look_up).given(1)]),
        lambda root: convert_types(root, look_up),
        lambda root: convert_types(root, look_up, [pattern("arith.muli")(print)]),
        lambda root: convert_types(root, lambda _: None, [pattern("arith.muli")(look_up)]),
    ],
)
def test_the_exception_is_the_cause(action):
    error = failure_of(action)
    assert isinstance(error.__cause__, KeyError)
    assert places(error) == ["in look_up", "in <lambda>", "in run"]


def test_the_cause_comes_out_of_compile_and_of_a_run_in_place():
    probe = Probe(action=look_up)
    module = passloom.Pipeline().run(SOURCE)
    for call in (
        lambda: passloom.compile(SOURCE, passes={"loops": probe}),
        lambda: passloom.Pipeline(probe).run(module),
    ):
        with pytest.raises(passloom.CompileError) as failure:
            call()
        assert isinstance(failure.value.__cause__, KeyError)
        assert places(failure.value) == ["in look_up", "in run"]


def test_a_refusal_has_no_traceback_but_is_the_cause():
    def refuse(root):
        raise PassError(root, "not today")

    error = failure_of(refuse)
    assert error.diagnostics[0].notes == ()
    assert isinstance(error.__cause__, PassError)


@pytest.mark.parametrize(
    ("rule", "place"),
    [
        (lambda op: "nonsense", "<lambda> is defined here"),
        (lambda op, operands: None, "<lambda> is defined here"),
        (lambda op: op.erase(), "in <lambda>"),
        (lambda op: np.linalg.inv(np.zeros((2, 2))), "in <lambda>"),
    ],
)
def test_a_mistake_that_shows_in_other_code_leads_to_the_rule(rule, place):
    def action(root):
        apply_once(root, [pattern("arith.muli")(rule)])

    assert places(failure_of(action)) == [place, "in action", "in run"]


def test_a_run_method_that_cannot_be_called():
    class Rootless(Pass):
        name = "rootless"

        def run(self):
            pass

    with pytest.raises(passloom.CompileError) as failure:
        passloom.Pipeline(Rootless()).run(SOURCE)
    assert places(failure.value) == ["run is defined here"]


def test_a_callback_that_cannot_be_called():
    assert places(failure_of(lambda root: convert_types(root, {}))) == ["in <lambda>", "in run"]


def test_a_bug_in_one_of_our_passes_shows_our_frames(monkeypatch):
    monkeypatch.setattr("passloom_plugin.formats.specifier.specifier_encoding", None)
    with pytest.raises(passloom.CompileError, match=r"specifier\.py:\d+:\d+: note: in _converted"):
        passloom.Pipeline("loom-specifier-to-llvm").run(SOURCE)


def test_endless_recursion_is_told_briefly():
    def recurse(root):
        recurse(root)

    assert places(failure_of(recurse)) == ["in recurse", "in run"]


def test_a_plain_pass_manager_shows_the_frames():
    with new_context():
        module, manager = ir.Module.parse(SOURCE), PassManager()
        manager.add(Probe(action=look_up), name="Probe")
        with pytest.raises(ir.MLIRError, match=r'in look_up: return \{\}\["missing"\]'):
            manager.run(module.operation)
