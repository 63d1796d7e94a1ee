"""What `--version` prints."""

import argparse
import platform
import subprocess
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NoReturn

from passloom.pipeline.toolchain import program


class PrintVersion(argparse.Action):
    """Unlike argparse's own action, it finds the text only when asked, and keeps its lines."""

    def __init__(self, option_strings: list[str], dest: str, help: str) -> None:
        super().__init__(option_strings, dest, nargs=0, help=help)

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(version_text())
        parser.exit()


def version_text() -> str:
    """The bindings do not know their build, but mlir-opt of the same one does."""
    printed = subprocess.run([program("mlir-opt"), "--version"], capture_output=True, text=True)
    build = [line.strip(" .") for line in printed.stdout.splitlines()[1:3]]
    return "\n".join(
        [
            f"{_release('passloom')}, on Python {platform.python_version()}",
            f"MLIR from {_release('xtc-mlir-python-bindings')}: {'; '.join(build)}",
        ]
    )


def _release(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"{package} (not installed by pip)"
