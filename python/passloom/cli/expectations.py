"""`--verify-diagnostics`: checks diagnostics against the `expected-*` comments of the source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from passloom.pipeline.source import Source
from passloom_plugin.core.errors import Diagnostic, PassloomError, Position

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d+|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)
# MLIR adds this note to errors; mlir-opt turns it off when it verifies them.
AUTOMATIC_NOTE = "see current operation"


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    """Where the diagnostic must be; None for one with no position."""
    written_at: Position

    def describes(self, diagnostic: Diagnostic) -> bool:
        position = diagnostic.position
        place = position and (position.file, position.line)
        is_there = place == (None if self.line is None else (self.written_at.file, self.line))
        return is_there and self.pattern.search(diagnostic.message) is not None


def mismatches(
    source: Source, diagnostics: list[Diagnostic], *, only_expected: bool = False
) -> Iterator[Diagnostic]:
    """An error for each diagnostic that nothing expects, and each expectation that none meets."""
    expectations = list(_expectations(source))
    met: set[_Expectation] = set()
    for diagnostic in (each for top in diagnostics for each in (top, *top.notes)):
        similar = [each for each in expectations if each.describes(diagnostic)]
        exact = [each for each in similar if each.severity == diagnostic.severity]
        # Two equal expectations need two diagnostics.
        met.update([each for each in exact if each not in met][:1])
        is_automatic = diagnostic.severity == "note" and (
            diagnostic.message.startswith(AUTOMATIC_NOTE) or _is_in_python(diagnostic)
        )
        if exact or only_expected or is_automatic:
            continue
        message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
        if similar:
            message = f"'{diagnostic.severity}' diagnostic emitted when expecting a "
            message += f"'{similar[0].severity}'"
        yield Diagnostic("error", message, diagnostic.position)
    for each in expectations:
        if each not in met:
            message = f'expected {each.severity} "{each.text}" was not produced'
            yield Diagnostic("error", message, each.written_at)


def _is_in_python(note: Diagnostic) -> bool:
    return note.position is not None and note.position.file.endswith(".py")


def _expectations(source: Source) -> Iterator[_Expectation]:
    matches = {n: _EXPECTATION.search(line) for n, line in enumerate(source.lines, start=1)}
    for number, match in matches.items():
        if match is None:
            continue
        line: int | None = number
        match match["where"]:
            case "unknown":
                line = None
            case "above" | "below" as direction:
                step = 1 if direction == "below" else -1
                target = number
                while matches.get(target):
                    target += step
                line = target
            case str(offset):
                line = number + int(offset)
        written_at = Position(source.name, number, match.start() + 1)
        pattern = _pattern(match["text"], bool(match["regex"]), written_at)
        yield _Expectation(match["severity"], match["text"], pattern, line, written_at)


def _pattern(text: str, has_regexes: bool, written_at: Position) -> re.Pattern[str]:
    """With `-re`, what stands between double braces is a regular expression."""
    parts = re.split(r"\{\{(.*?)\}\}", text) if has_regexes else [text]
    try:
        return re.compile(
            "".join(f"(?:{p})" if n % 2 else re.escape(p) for n, p in enumerate(parts))
        )
    except re.error as error:
        raise PassloomError(f"{written_at}: invalid regular expression: {error}") from None
