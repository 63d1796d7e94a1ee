"""The commands under their supervisor: crashes, Ctrl-C, missing bindings and users' mistakes."""

import os
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from passloom_plugin.core.bindings import WHEELS

ROOT = Path(__file__).parents[2]
SPMV = ROOT / "examples" / "spmv.mlir"

DENSE_CONVERT = """
func.func @forget_size(%t: tensor<9xi8>) -> tensor<?xi8> {
  %unused = arith.constant 1234 : i32
  %u = sparse_tensor.convert %t : tensor<9xi8> to tensor<?xi8>
  return %u : tensor<?xi8>
}"""
PLUGIN = """
import ctypes, os
from passloom_plugin import Pass, option

class Die(Pass, name="die", anchor="func.func"):
    quietly: bool = option(False, "Exit as if all were well")

    def run(self, root):
        os._exit(0) if self.quietly else ctypes.string_at(0)
"""
ENDLESS = """
func.func @main(%x: i64) {
  vector.print str "running\\n"
  %null = llvm.mlir.zero : !llvm.ptr
  %0 = llvm.call @fflush(%null) : (!llvm.ptr) -> i32
  scf.while : () -> () {
    %1 = llvm.call @usleep(%x) : (i64) -> i32
    %true = arith.constant true
    scf.condition(%true)
  } do {
    scf.yield
  }
  return
}
llvm.func @fflush(!llvm.ptr) -> i32
llvm.func @usleep(i64) -> i32"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def command(name, *arguments, first=""):
    word = name.removeprefix("passloom-")
    script = f"import sys; {first}\nfrom passloom.cli.main import {word}; sys.exit({word}())"
    return [sys.executable, "-c", script, *map(str, arguments)]


def run(*words, text="", first="", **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run(command(*words, first=first), input=text, text=True, **options)
    assert "Traceback" not in done.stderr
    return done


def assert_repeats(done, headline):
    """Returns the IR that was left."""
    *lines, repeat = done.stderr.splitlines()
    error = next(line for line in reversed(lines) if ": error: " in line)
    assert (done.returncode, error.partition(": error: ")[2]) == (1, headline)
    again = run(*shlex.split(repeat))
    assert again.returncode == 1 and headline in again.stderr
    return Path(shlex.split(repeat)[1]).read_text()


def test_a_native_pass_that_aborts_is_named_and_left_with_its_own_input():
    Path("out.mlir").write_text("old")
    passes = "--cse", "--sparse-tensor-codegen", "--symbol-dce"
    done = run("passloom-opt", *passes, "-o", "out.mlir", text=DENSE_CONVERT)
    left = assert_repeats(done, "the pass 'sparse-tensor-codegen' crashed (SIGABRT)")
    assert "sparse_tensor.convert" in left and "1234" not in left
    assert Path("out.mlir").read_text() == "old"


@pytest.mark.parametrize(
    ("flag", "fate"), [("--die", "crashed (SIGSEGV)"), ("--die=quietly", "exited with status 0")]
)
def test_a_pass_of_a_plugin_that_dies(flag, fate):
    Path("my passes.py").write_text(PLUGIN)
    done = run("passloom-opt", SPMV, "--load-pass-plugin=my passes.py", flag)
    assert_repeats(done, f"the pass 'die' {fate}")


def test_a_pass_that_dies_under_passloom_run():
    source = """
        #V = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
        func.func @main(%v: tensor<?xf64, #V>) -> index {
          %too_far = arith.constant 7 : index
          %size = tensor.dim %v, %too_far : tensor<?xf64, #V>
          return %size : index
        }"""
    done = run(
        "passloom-run", "-", "ones", "--after=tensors=lower-sparse-ops-to-foreach", text=source
    )
    culprit = done.stderr.partition(": error: ")[2].splitlines()[0]
    assert culprit.startswith("the pass ") and "crashed" in culprit
    assert_repeats(done, culprit)


def test_a_program_that_crashes():
    source = "llvm.func @abort() func.func @main() { llvm.call @abort() : () -> () return }"
    done = run("passloom-run", "-", text=source)
    assert done.returncode == 1
    assert done.stderr == "passloom-run: error: the call of @main crashed (SIGABRT)\n"


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGINT, 130),
        (os.kill, signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_a_signal_ends_native_code_and_leaves_no_process(send, number, code):
    Path("endless.mlir").write_text(ENDLESS)
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        command("passloom-run", "endless.mlir", 1000, first=heeding),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            send(process.pid, number)
            # The pipes close only when no process is left that has them.
            assert process.communicate(timeout=60)[1] == b""
        finally:
            process.kill()
    assert process.returncode == code


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("passloom-opt", "."), "cannot read '.'"),
        (("passloom-opt", "/dev/zero"), "larger than the limit of 256 MiB"),
        (("passloom-opt", SPMV, "-o", "missing/out.mlir"), "cannot write"),
        (("passloom-opt", SPMV, "-p", "builtin.module(" * 2000 + ")" * 2000), "nested"),
        (("passloom-run", SPMV, "--threads", "many"), "--threads"),
    ],
    ids=range(5),
)
def test_a_mistake_gets_a_message(words, complaint):
    done = run(*words)
    assert done.returncode == 1 and complaint in done.stderr


def test_a_full_disk_gets_a_message():
    with Path("/dev/full").open("w") as full:
        done = run("passloom-opt", SPMV, stdout=full)
    assert (done.returncode, done.stderr) == (1, "passloom-opt: error: No space left on device\n")


@pytest.mark.parametrize("name", ["passloom-opt", "passloom-run"])
def test_the_version_shows_the_build_of_mlir(name):
    assert "LLVM version 22." in run(name, "--version").stdout


def test_missing_bindings():
    done = run("passloom-run", SPMV, first="sys.modules['mlir'] = None")
    assert done.returncode == 1
    assert "not installed" in done.stderr and "pip install xtc-" in done.stderr


USES = ["passloom.Pipeline", "passloom.compile('')", "passloom.einsum('i', [1])"]


@pytest.mark.parametrize("use", USES)
def test_old_bindings(use):
    Path("mlir").mkdir()
    for name in ("__init__", "ir", "passmanager"):
        Path("mlir", f"{name}.py").touch()
    script = f"import passloom\ntry: {use}\nexcept ImportError as error: print(error)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "too old" in printed and "pip install xtc-" in printed


@pytest.mark.parametrize("use", USES)
def test_bindings_that_do_not_load(use):
    Path("mlir").mkdir()
    Path("mlir/__init__.py").write_text("raise ImportError('a library is missing')")
    script = f"import passloom\ntry: {use}\nexcept ImportError as error: print(error)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "they do not load (a library is missing)" in printed


def test_the_advice_names_the_wheels_that_passloom_depends_on():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert sorted(WHEELS) == sorted(each for each in project["dependencies"] if "xtc-" in each)
