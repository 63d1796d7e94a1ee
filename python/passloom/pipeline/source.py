"""MLIR source as bytes, and diagnostics shown against it. Nothing here imports MLIR."""

import codecs
import functools
import logging
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeGuard

from passloom.pipeline.old_syntax import hint_for
from passloom_plugin.core.errors import Diagnostic, PassloomError, Position

if TYPE_CHECKING:
    from mlir import ir

MOST_SOURCE_BYTES = 256 << 20

_STRING = "<string>"
UNNAMED = "-"  # The file name of every location that `Module.parse` makes.
_OWN_FILES = ("/dev/stdin", "/dev/fd/", "/proc/self/")
_BYTECODE_MAGIC = b"ML\xefR"
# The parser also recurses where no bracket shows it, as along a chain of aliases.
_MOST_SAFE_BYTES = 16 << 10
_FLAG_ADVICE = re.compile(r"If this is intended, .*-allow-unregistered-dialect.*")
_HINT_LINES = 16  # Enough for an attribute with one field to a line.


class CompileError(PassloomError):
    """The source does not parse or verify, or a pass failed on it."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


def _is_module(source: object) -> "TypeGuard[ir.Module]":
    """Whoever has one has imported MLIR already."""
    return "mlir.ir" in sys.modules and isinstance(source, sys.modules["mlir.ir"].Module)


def _plain(saved: bytes) -> bytes:
    """Text as MLIR reads it: UTF-8 with no byte-order mark, in lines that end in LF."""
    if saved.startswith(_BYTECODE_MAGIC):
        return saved
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        saved = saved.decode("utf-16", errors="replace").encode()
    return saved.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


@dataclass(frozen=True)
class Source:
    content: bytes
    name: str = _STRING
    is_file: bool = False
    """Whether `content` is all of the regular file `name`, but for its line endings."""

    @staticmethod
    def of(source: "str | Path | ir.Module | Source") -> "Source":
        if isinstance(source, Source):
            return source
        if _is_module(source):
            bytecode = BytesIO()
            source.operation.write_bytecode(bytecode)
            return Source(bytecode.getvalue())
        if isinstance(source, Path):
            try:
                with source.open("rb") as file:
                    saved = read_source(file, str(source))
            except OSError as error:
                raise PassloomError(f"cannot read '{source}': {error.strerror}") from None
            content = _plain(saved)
            parses_alike = content in (saved, saved.replace(b"\r\n", b"\n"))
            # In a child process, a path such as /dev/stdin names another file.
            is_shared = source.is_file() and not str(source).startswith(_OWN_FILES)
            return Source(content, str(source), parses_alike and is_shared)
        if not isinstance(source, str):
            kind = type(source).__name__
            raise PassloomError(f"the source must be MLIR text, a Path or a Module, not {kind}")
        check_size(len(source), _STRING)
        if source.endswith((".mlir", ".mlirbc")) and not re.search(r"^\s*//|[\n{}]", source):
            raise PassloomError(f"a string is taken for MLIR text: pass Path({source!r})")
        return Source(_plain(source.encode(errors="replace")))

    @staticmethod
    def from_argument(argument: str) -> "Source":
        """A file named on the command line, where `-` is standard input."""
        if argument == "-":
            return Source(_plain(read_source(sys.stdin.buffer, "<stdin>")), "<stdin>")
        return Source.of(Path(argument))

    @functools.cached_property
    def lines(self) -> list[str]:
        if self.content.startswith(_BYTECODE_MAGIC):
            return []
        return self.content.decode(errors="replace").split("\n")

    @property
    def may_crash_parser(self) -> bool:
        """Bytecode that `of` did not write may be malformed."""
        return len(self.content) > _MOST_SAFE_BYTES if self.lines else self.is_file

    def split(self, marker: str) -> list["Source"]:
        """The parts between markers, each after enough blank lines to keep its line numbers."""
        parts, skipped = [], 0
        for part in self.content.split(marker.encode()):
            parts.append(Source(b"\n" * skipped + part, self.name))
            skipped += part.count(b"\n")
        return parts if len(parts) > 1 else [self]

    def text_at(self, position: Position | None) -> str | None:
        """The line that `position` is in, if it lies in this source."""
        if position is None or position.file not in (self.name, UNNAMED) or not self.content:
            return None
        return self.lines[position.line - 1] if 0 < position.line <= len(self.lines) else None

    def locate(self, diagnostic: Diagnostic) -> Diagnostic:
        """Puts this source's name back into positions that lost it."""
        position = diagnostic.position
        if position is not None and position.file == UNNAMED:
            position = position._replace(file=self.name)
        return replace(
            diagnostic, position=position, notes=tuple(map(self.locate, diagnostic.notes))
        )

    def render(self, diagnostic: Diagnostic, *, quote: bool = True) -> str:
        """As `mlir-opt` prints it: the headline, the source line, and a caret. Then any hint."""
        lines, position = [diagnostic.headline], diagnostic.position
        if quote and position and (text := self.text_at(position)) is not None:
            lines += [text.rstrip(), re.sub(r"[^\t]", " ", text[: position.column - 1]) + "^"]
            following = "\n".join(self.lines[position.line - 1 : position.line + _HINT_LINES])
            if diagnostic.severity == "error" and (hint := hint_for(following, position.column)):
                lines.append(Diagnostic("note", hint, position).headline)
        notes = (self.render(note, quote=note.position != position) for note in diagnostic.notes)
        return "\n".join([*lines, *notes])

    def log(self, diagnostic: Diagnostic) -> None:
        logging.getLogger("passloom").warning("%s", self.render(self.locate(diagnostic)))

    def error(self, summary: str, diagnostics: Sequence[Diagnostic]) -> CompileError:
        located = [self.locate(with_our_advice(each)) for each in diagnostics]
        errors = [each for each in located if each.severity == "error"]
        return CompileError("\n".join([summary, *map(self.render, located)]), errors)


def with_our_advice(diagnostic: Diagnostic) -> Diagnostic:
    """On an unknown dialect, MLIR advises a flag that only `passloom-opt` has."""
    message = _FLAG_ADVICE.sub("Load the plugin file that declares it", diagnostic.message)
    return replace(diagnostic, message=message)


def read_source(file: IO[bytes], name: str) -> bytes:
    """Stops at the limit, as the file may be endless."""
    content = bytearray()
    while chunk := file.read(1 << 20):
        content += chunk
        check_size(len(content), name)
    return bytes(content)


def check_size(size: int, name: str) -> None:
    if size > MOST_SOURCE_BYTES:
        raise PassloomError(f"{name} is larger than the limit of {MOST_SOURCE_BYTES >> 20} MiB")
