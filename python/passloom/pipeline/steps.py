"""Parses pipeline text. MLIR's own parser cannot, as it knows nothing of Python passes."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from mlir import ir
from mlir.passmanager import PassManager

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.options import split_outside_brackets
from passloom_plugin.core.passes import Pass, PassGroup
from passloom_plugin.core.registry import find_pass, is_ours, registered_passes

MODULE = "builtin.module"
MOST_PIPELINE_NESTING = 64
_ANCHORS = (MODULE, "func.func", "gpu.module", "spirv.module")
"""Each op that one of MLIR's passes is restricted to."""
_ELEMENT = re.compile(r"([\w.-]+)\s*(?:\{(.*)\}|\((.*)\))?", re.DOTALL)


@dataclass(frozen=True)
class Native:
    """One of MLIR's own passes or pipelines."""

    name: str
    options: str = ""
    knows_dialects: bool = field(default=True, compare=False)
    """Whether `canonicalize` and `cse` also work on the ops of Python dialects."""

    def __str__(self) -> str:
        return f"{self.name}{{{self.options}}}" if self.options else self.name

    def add_to(self, manager: PassManager) -> None:
        try:
            manager.add(str(self))
        except ValueError as error:
            raise PassloomError(f"{self.name}: {' '.join(str(error).split())}") from None

    def anchor(self, context: ir.Context) -> str | None:
        """The op that the pass is restricted to, if not a module. The bindings do not tell."""
        for anchor in _ANCHORS:
            with suppress(ValueError):
                PassManager(anchor, context).add(self.name)
                return None if anchor == MODULE else anchor
        close = difflib.get_close_matches(self.name, registered_passes(), n=1, cutoff=0.75)
        hint = f"; did you mean '{close[0]}'?" if close else ""
        raise PassloomError(
            f"'{self.name}' does not refer to a registered pass or pass pipeline{hint}"
        )


@dataclass(frozen=True)
class NestedSteps:
    """Steps that run on each directly nested op of one name."""

    anchor: str
    steps: tuple["Step", ...]

    def __str__(self) -> str:
        return f"{self.anchor}({','.join(map(str, self.steps))})"


Step = Native | Pass | NestedSteps


def expand(items: Iterable[str | Step | PassGroup], *, only_ours: bool = False) -> Iterator[Step]:
    """Text is parsed, and groups give way to their members.

    With `only_ours`, as in our own groups, no user's pass stands in for MLIR's of the same name.
    """
    for item in items:
        if isinstance(item, str):
            yield from _parse(item, only_ours)
        elif isinstance(item, PassGroup):
            yield from expand(item.members(), only_ours=is_ours(type(item)))
        elif isinstance(item, Step):
            yield item
        else:
            raise PassloomError(f"a pipeline takes text or instances of passes, not {item!r}")


def named_pass(name: str, options: str, only_ours: bool = False) -> Native | Pass | PassGroup:
    cls = find_pass(name, only_ours=only_ours)
    return (
        Native(name, options.strip(), not only_ours) if cls is None else cls.from_options(options)
    )


def _parse(text: str, only_ours: bool, depth: int = 0) -> Iterator[Step]:
    if depth > MOST_PIPELINE_NESTING:
        raise PassloomError(f"the pipeline is nested past the limit of {MOST_PIPELINE_NESTING}")
    for element in split_outside_brackets(text, ",") if text.strip() else ():
        match = _ELEMENT.fullmatch(element.strip())
        if match is None:
            raise PassloomError(
                f"cannot parse '{element.strip()}' in the pipeline: "
                "expected 'pass', 'pass{options}' or 'op.name(passes)'"
            )
        name, options, nested = match.groups()
        if nested is None:
            yield from expand([named_pass(name, options or "", only_ours)])
        else:
            yield NestedSteps(name, tuple(_parse(nested, only_ours, depth + 1)))
