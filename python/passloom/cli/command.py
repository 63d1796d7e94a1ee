"""What the commands share: exit codes, and errors without tracebacks."""

import os
import sys
from collections.abc import Callable

from passloom_plugin.core.errors import PassloomError


def run_command(name: str, command: Callable[[], bool]) -> int:
    """The exit code of a command that returns whether it succeeded."""
    try:
        succeeded = command()
        sys.stdout.flush()
    except (PassloomError, MemoryError) as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has gone. Keep the interpreter from flushing to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0 if succeeded else 1
