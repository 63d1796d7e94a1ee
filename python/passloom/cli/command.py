"""What the commands share: exit codes, and errors without tracebacks."""

import os
import signal
import sys
from collections.abc import Callable

from passloom_plugin.core.errors import PassloomError


def run_command(name: str, command: Callable[[], bool]) -> int:
    """The exit code of a command that returns whether it succeeded."""
    return exit_code(name, lambda: 0 if command() else 1)


def exit_code(name: str, command: Callable[[], int], failure: int = 1) -> int:
    """What the command returns, or `failure` after a message if it cannot do its work."""
    try:
        code = command()
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()  # The reader has gone.
        return failure
    except OSError as error:
        _discard_output()  # It may be stdout that is full.
        message = str(error).removeprefix(f"[Errno {error.errno}] ")
    except (PassloomError, MemoryError) as error:
        message = str(error) or "out of memory"
    print(f"{name}: error: {message}", file=sys.stderr)
    return failure


def _discard_output() -> None:
    """If it cannot be written, keeps the interpreter from trying again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
