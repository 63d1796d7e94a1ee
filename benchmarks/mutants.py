"""Small mechanical changes to the source of our passes, and a way to run with one in place."""

import ast
import functools
import gc
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlir import ir

import passloom_plugin
from passloom_plugin import Pass

_PLUGIN = Path(passloom_plugin.__file__).parent
_FOLDERS = tuple(str(_PLUGIN / each) for each in ("sparse", "formats", "schedule"))
_PAIRS = (
    ("add", "sub"),
    ("mul", "div"),
    ("minimum", "maximum"),
    ("less", "at_most"),
    ("equal", "unequal"),
)
_OPPOSITES = {f"ix.{a}": f"ix.{b}" for pair in _PAIRS for a, b in (pair, pair[::-1])}
_EMITTING = ("create", "for_each", "when", "ix.store")

Line = tuple[str, int]


@dataclass(frozen=True)
class Mutation:
    file: str
    start: tuple[int, int]
    """A line and a column."""
    end: tuple[int, int]
    new: str

    def applied_to(self, text: bytes) -> bytes:
        """The lines keep their numbers."""
        lines = text.splitlines(keepends=True)
        first, last = (sum(map(len, lines[: line - 1])) + at for line, at in (self.start, self.end))
        padding = "\n" * (self.end[0] - self.start[0])
        return text[:first] + f"({self.new}{padding})".encode() + text[last:]

    def __str__(self) -> str:
        return f"{Path(self.file).relative_to(_PLUGIN)}:{self.start[0]}: {self.new:.60}"


def lines_run_by(action: Callable[[], object]) -> set[Line]:
    """Those of the passes that build loops, storage and schedules."""
    lines = set[Line]()

    def trace(frame: types.FrameType, event: str, _: object) -> Any:
        if event == "line":
            lines.add((frame.f_code.co_filename, frame.f_lineno))
        return trace if frame.f_code.co_filename.startswith(_FOLDERS) else None

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(None)
    return lines


def mutations_of(file: str) -> Iterator[Mutation]:
    for node in ast.walk(ast.parse(Path(file).read_text(encoding="utf-8"))):
        for old, new in _changes(node):
            end = old.end_lineno or 0, old.end_col_offset or 0
            yield Mutation(file, (old.lineno, old.col_offset), end, new)


def _changes(node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    """In the code that a pass emits: an opposite operator, a number off by one, or a lost op."""
    match node:
        case ast.Call(function, arguments) if (name := ast.unparse(function)).startswith(
            ("ix.", "for_")
        ):
            if name in _OPPOSITES:
                yield function, _OPPOSITES[name]
            for each in arguments:
                if isinstance(each, ast.Constant) and type(each.value) is int:
                    yield each, str(each.value + 1)
        case ast.Expr(ast.Call(function) as call) if ast.unparse(function) in _EMITTING:
            yield call, "None"


_originals: dict[types.FunctionType, types.CodeType] = {}


def plant(mutation: Mutation | None) -> None:
    """Changes the functions of this process, once it has undone the last change."""
    for function, original in _originals.items():
        function.__code__ = original
    _originals.clear()
    if mutation is None:
        return
    text = mutation.applied_to(Path(mutation.file).read_bytes())
    changed = {_key(each): each for each in _code_in(compile(text, mutation.file, "exec"))}
    for function in _functions()[mutation.file]:
        if code := changed.get(_key(function.__code__)):
            _originals[function], function.__code__ = function.__code__, code


@functools.cache
def _functions() -> dict[str, list[types.FunctionType]]:
    """By their files. A function within another is made anew from the code of that."""
    found: dict[str, list[types.FunctionType]] = {}
    gc.unfreeze()  # A worker has frozen what it imported, which hides that.
    for each in gc.get_objects():
        if type(each) is types.FunctionType and "<" not in each.__code__.co_qualname:
            found.setdefault(each.__code__.co_filename, []).append(each)
    return found


def _code_in(code: types.CodeType) -> Iterator[types.CodeType]:
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield each
            yield from _code_in(each)


def _key(code: types.CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno


class Plant(Pass):
    """The passes after it have the mutation, in whichever process they run."""

    name = "plant"
    mutation: Mutation | None = None

    def run(self, root: ir.Operation) -> None:
        plant(self.mutation)

    def __str__(self) -> str:
        return self.name
