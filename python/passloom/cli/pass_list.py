"""The list of passes that `passloom-opt --help` prints."""

import subprocess
import textwrap
from collections.abc import Iterator

from passloom.pipeline.toolchain import program
from passloom_plugin.core.options import options_of, spell
from passloom_plugin.core.registry import registered_passes


def pass_list() -> str:
    return "\n".join(["Python passes:", *_python_passes(), "", "Native passes:", _native_passes()])


def _python_passes() -> Iterator[str]:
    for name, cls in sorted(registered_passes().items()):
        yield f"  --{name}"
        if cls.help:
            yield _paragraph(cls.help, 6)
        for each in options_of(cls):
            yield f"      {each.name}=<{each.placeholder}>  (default: {spell(each.default)})"
            if each.help:
                yield _paragraph(each.help, 10)


def _native_passes() -> str:
    """The bindings cannot list what is registered, but mlir-opt of the same build can."""
    listing = subprocess.run(
        [program("mlir-opt"), "--list-passes"], capture_output=True, text=True, check=True
    )
    return listing.stdout.removeprefix("Passes:\n").rstrip()


def _paragraph(text: str, indent: int) -> str:
    return textwrap.indent(textwrap.fill(" ".join(text.split()), 96 - indent), " " * indent)
