import ctypes
import importlib.util
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from passloom import PassloomError
from passloom.workers import (
    Limits,
    Worker,
    WorkerCrashedError,
    WorkerMemoryError,
    WorkerTimeoutError,
    note,
)


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


def has_ended(pid):
    for _ in range(3000):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.01)
    return False


def test_one_process_serves_many_calls(worker):
    first = worker.call(os.getpid).value
    assert worker.call(divmod, 7, 2).value == (3, 1)
    assert worker.call(os.getpid).value == first != os.getpid()
    worker.restart()
    assert worker.call(os.getpid).value != first


def test_output_belongs_to_its_call(worker):
    def talk():
        print("x" * 200_000, flush=True)
        ctypes.CDLL(None).puts(b"native")
        print("aside", file=sys.stderr)

    reply = worker.call(talk)
    assert (reply.stdout, reply.stderr) == ("x" * 200_000 + "\nnative\n", "aside\n")
    assert not reply.is_stdout_cut
    assert worker.call(int).stdout == ""
    assert worker.call(lambda: print("x" * (17 << 20))).is_stdout_cut


def test_an_exception_comes_back(worker):
    class PickyError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")
            self.first = first

    def fail():
        raise PickyError(1, 2)

    with pytest.raises(PickyError, match="1 and 2") as raised:
        worker.call(fail)
    assert raised.value.first == 1
    assert "in fail" in raised.value.__notes__[0]
    with pytest.raises(FileNotFoundError, match="absent"):
        worker.call(open, "absent")


def test_what_cannot_be_pickled_is_an_error(worker):
    with pytest.raises(PassloomError, match="cannot send a call"):
        worker.call(list, (each for each in ()))
    with pytest.raises(PassloomError, match="cannot send <generator"):
        worker.call(lambda: (each for each in ()))


def test_a_crash_tells_its_signal_its_stderr_and_the_last_note(worker):
    def crash():
        note("the first step")
        note("the second step")
        print("last words", file=sys.stderr)
        ctypes.string_at(0)

    with pytest.raises(WorkerCrashedError, match=r"\(SIGSEGV\) during the second step") as raised:
        worker.call(crash)
    assert (raised.value.signal, raised.value.stderr) == (signal.SIGSEGV, "last words\n")
    with pytest.raises(WorkerCrashedError, match=r"exited with status 3$"):
        worker.call(os._exit, 3)
    assert worker.call(abs, -1).value == 1


def test_a_hang_ends_the_worker_and_its_children(worker):
    def hang():
        note(subprocess.Popen(["sleep", "600"]).pid)
        ctypes.PyDLL(None).pause()

    with pytest.raises(WorkerTimeoutError, match="did not finish in 1 s") as raised:
        worker.call(hang, limits=Limits(seconds=1))
    assert has_ended(raised.value.note)


def test_the_limit_of_memory_holds_for_one_call(worker):
    def allocate():
        return len(bytes(256 << 20))

    with pytest.raises(WorkerMemoryError, match="64 MiB"):
        worker.call(allocate, limits=Limits(memory=64 << 20))
    worker.call(int, limits=Limits(memory=64 << 20))
    assert worker.call(allocate).value == 256 << 20


@pytest.mark.parametrize("victim", [os.getpid, os.getppid], ids=["worker", "supervisor"])
def test_a_death_between_calls_is_no_fault_of_the_next(worker, victim):
    pid = worker.call(os.getpid).value
    os.kill(worker.call(victim).value, signal.SIGKILL)
    assert has_ended(pid)
    assert worker.call(abs, -1).value == 1


def test_a_call_sees_the_current_directory_and_the_current_plugin(worker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert worker.call(Path.cwd).value == tmp_path
    for answer in (1, 22):
        Path("plugin.py").write_text(f"def answer(): return {answer}")
        spec = importlib.util.spec_from_file_location("not_on_the_path", tmp_path / "plugin.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        assert worker.call(module.answer).value == answer


def test_a_failed_import_is_explained():
    with Worker(["no_such_module"]) as worker, pytest.raises(PassloomError, match="no_such_module"):
        worker.call(int)


SCRIPT = """
import ctypes, os, signal
from passloom.workers import Worker

print("main", flush=True)
worker = Worker()
first = worker.call(os.getpid).value
if os.fork() == 0:
    print(worker.call(os.getpid).value != first, flush=True)
    raise SystemExit
os.wait()
print(worker.call(os.getpid).value == first, first, flush=True)

def kill_and_hang(parent):
    os.kill(parent, signal.SIGKILL)
    ctypes.PyDLL(None).pause()

worker.call(kill_and_hang, os.getpid())
"""


def test_a_script_that_forks_and_is_killed_leaves_no_worker(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    *printed, pid = run.stdout.split()
    assert (printed, run.stderr) == (["main", "True", "True"], "")
    assert has_ended(pid)
