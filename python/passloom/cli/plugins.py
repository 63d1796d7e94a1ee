"""The flags with which each command takes users' passes and dialects."""

import argparse
import re
import subprocess
from pathlib import Path

from passloom.pipeline.source import Source
from passloom.pipeline.toolchain import program
from passloom_plugin.core import registry


def add_plugin_flags(parser: argparse.ArgumentParser) -> None:
    for flag, file, text in (
        ("--load-pass-plugin", "FILE.py", "add the passes and dialects of a Python file"),
        ("--irdl-file", "FILE", "add the dialects that a file defines in IRDL"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=file, help=text)


def load_plugins(flags: argparse.Namespace) -> None:
    for path in flags.load_pass_plugin:
        registry.load_plugin(path)
    for path in flags.irdl_file:
        from passloom_plugin.dialects.known import IrdlFile  # This imports MLIR.

        registry.register_dialect(
            IrdlFile(str(Path(path).absolute()), Source.of(Path(path)).content)
        )


def dialect_list() -> str:
    """As `mlir-opt --show-dialects` prints it. The bindings cannot list them."""
    from passloom.pipeline.contexts import new_context
    from passloom_plugin.dialects.declaring.loading import loaded_in
    from passloom_plugin.dialects.known import load_dialects

    command = [str(program("mlir-opt")), "--show-dialects"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    load_dialects(context := new_context())
    names = {*re.findall(r"\w+", listed.partition(":")[2]), *loaded_in(context)}
    return f"Available Dialects: {','.join(sorted(names))}"
