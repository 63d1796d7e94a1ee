"""MLIR source text: parsing it, and showing diagnostics against it."""

import codecs
import functools
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

from mlir import ir

from passloom.pipeline.limits import check_size, check_text, read_source
from passloom.pipeline.old_syntax import hint_for
from passloom.pipeline.tile_syntax import respell
from passloom.pipeline.tile_text import mentions_tiles, parse_with_tile_ops
from passloom_plugin.core.diagnostics import (
    Diagnostic,
    Handler,
    PassError,
    collect_diagnostics,
    report,
)
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.position import Position

MLIRError: type[Exception] = ir.MLIRError  # type: ignore[attr-defined]

_STRING = "<string>"
_UNNAMED = "-"  # The file name of every location that `Module.parse` makes.
_OWN_FILES = ("/dev/stdin", "/dev/fd/", "/proc/self/")
_BYTECODE_MAGIC = b"ML\xefR"
# The parser also recurses where no bracket shows it, as along a chain of aliases.
_MOST_SAFE_BYTES = 16 << 10
_HINT_LINES = 16  # Enough for an attribute with one field to a line.


class CompileError(PassloomError):
    """The source does not parse or verify, or a pass failed on it."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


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
        if isinstance(source, ir.Module):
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

    def parse(self, context: ir.Context) -> ir.Module:
        """An `arith` or `math` op on tiles comes out as a `loom.tile_map`."""
        try:
            if self.lines:
                check_text(self.content, self.name, context)
            if not mentions_tiles(self.content):
                return self._parse_valid(context)
            with suppress(MLIRError), collect_diagnostics(context, lambda _: None):
                return self._parse_valid(context)
            content = respell(self.content) if self.lines else self.content
            return parse_with_tile_ops(content, self.name if self.is_file else _UNNAMED, context)
        except PassError as error:
            report(error.diagnostic)
        except MLIRError:
            pass
        raise CompileError(f"cannot parse {self.name}")

    def _parse_valid(self, context: ir.Context) -> ir.Module:
        if self.is_file:
            return ir.Module.parseFile(self.name, context)
        return ir.Module.parse(self.content, context)

    def text_at(self, position: Position | None) -> str | None:
        """The line that `position` is in, if it lies in this source."""
        if position is None or position.file not in (self.name, _UNNAMED):
            return None
        return self.lines[position.line - 1] if 0 < position.line <= len(self.lines) else None

    def locate(self, diagnostic: Diagnostic) -> Diagnostic:
        """Puts this source's name back into positions that lost it."""
        position = diagnostic.position
        if position is not None and position.file == _UNNAMED:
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
            if diagnostic.severity == "error" and (hint := hint_for(diagnostic.message, following)):
                lines.append(Diagnostic("note", hint, position).headline)
        notes = (self.render(note, quote=note.position != position) for note in diagnostic.notes)
        return "\n".join([*lines, *notes])

    @contextmanager
    def reporting(self, context: ir.Context, handler: Handler) -> Iterator[None]:
        with collect_diagnostics(context, lambda diagnostic: handler(self.locate(diagnostic))):
            yield

    @contextmanager
    def raising(self, context: ir.Context) -> Iterator[None]:
        """Gathers errors into the `CompileError` that follows them, and logs other diagnostics."""
        errors: list[Diagnostic] = []

        def handle(diagnostic: Diagnostic) -> None:
            if diagnostic.severity == "error":
                errors.append(diagnostic)
            else:
                logging.getLogger("passloom").warning("%s", self.render(diagnostic))

        try:
            with self.reporting(context, handle):
                yield
        except CompileError as failure:
            details = map(self.render, errors)
            raise CompileError("\n".join([str(failure), *details]), errors) from None
