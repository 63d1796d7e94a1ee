"""Runs a command in a child process, so that its parent can report a crash and heed Ctrl-C."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable

from passloom.pipeline.crashes import CrashLog
from passloom.pipeline.progress import supervised
from passloom.scratch import memory_file

_SET_PARENT_DEATH_SIGNAL = 1
_SECONDS_TO_CLEAN_UP = 0.5


def supervise(name: str, command: Callable[[], int], failure: int) -> int:
    """Returns twice, like `fork`: the child and then the parent exit with what it returns."""
    with memory_file() as file:
        trail, parent = CrashLog(os.dup(file.fileno())), os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Were it ignored, no status would come back.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt_once)
    child = os.fork()
    if child == 0:
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if os.getppid() != parent:
            return failure
        with supervised(trail):
            return command()
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except KeyboardInterrupt:
        _stop(child)
        raise
    if code == -signal.SIGINT:
        raise KeyboardInterrupt
    if code >= 0 and not trail.is_unfinished:
        return code
    print(f"{name}: error: {trail.report(_fate(code))}", file=sys.stderr)
    return failure


def _interrupt_once(*_: object) -> None:
    """The child hears of Ctrl-C from both the terminal and its parent."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def _stop(child: int) -> None:
    """Native code never sees a KeyboardInterrupt, so a child that lingers is killed."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    try:
        if os.waitpid(child, os.WNOHANG)[0]:
            return
    except ChildProcessError:
        return  # The interrupted wait had already seen it end.
    os.kill(child, signal.SIGINT)
    signal.sigtimedwait([signal.SIGCHLD], _SECONDS_TO_CLEAN_UP)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def _fate(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps for want of memory"
    names = {each.value: each.name for each in signal.Signals}
    return f"crashed ({names.get(-code, f'signal {-code}')})"
