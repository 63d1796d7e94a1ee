"""The entry points. Each command's slow imports happen under the supervisor."""

import importlib

from passloom.cli.command import exit_code
from passloom.cli.supervising import supervise
from passloom.preloading import preloading
from passloom_plugin.core.bindings import explaining_bindings


def opt() -> int:
    return _start("opt")


def run() -> int:
    return _start("run")


def check() -> int:
    return _start("check", failure=2)  # Its 1 says that a pass is at fault.


def _start(word: str, failure: int = 1) -> int:
    name = f"passloom-{word}"

    def command() -> int:
        with explaining_bindings(), preloading():
            module = importlib.import_module(f"passloom.cli.{word}")
        return int(module.main())

    return exit_code(name, lambda: supervise(name, command, failure), failure)
