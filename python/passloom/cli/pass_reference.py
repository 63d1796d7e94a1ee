"""Prints docs/pass-reference.md, from the passes' own docstrings and options."""

import itertools
from collections.abc import Iterator

from passloom_plugin.core.options import options_of, spell
from passloom_plugin.core.passes import Registered
from passloom_plugin.core.registry import registered_passes

COMMAND = "python -m passloom.cli.pass_reference > docs/pass-reference.md"

_INTRODUCTION = f"""\
# Pass reference

Every pass of passloom, with its options. Write an option as `--loom-lower=threads=2`, or in a
pipeline as `loom-lower{{threads=2 fallback=false}}`. [The passes](passes.md) says what they mean.

This page is generated: `{COMMAND}`."""

_TITLES = {
    "sparse": "Sparse iteration",
    "formats": "Sparse storage",
    "schedule": "The schedule",
    "guards": "Guards",
    "lowering": "Lowering",
    "handles": "Library handles",
    "tiles": "Matrix tiles",
}


def pass_reference() -> str:
    ours = [cls for _, cls in sorted(registered_passes().items()) if _is_ours(cls)]
    ours.sort(key=lambda cls: list(_TITLES).index(_package(cls)))
    blocks = [_INTRODUCTION]
    for package, passes in itertools.groupby(ours, _package):
        blocks += [f"## {_TITLES[package]}", *itertools.chain(*map(_section, passes))]
    return "\n\n".join(blocks) + "\n"


def _is_ours(cls: type[Registered]) -> bool:
    return cls.__module__.startswith("passloom_plugin.")


def _package(cls: type[Registered]) -> str:
    return cls.__module__.split(".")[1]


def _section(cls: type[Registered]) -> Iterator[str]:
    yield f"### `{cls.name}`"
    yield cls.help
    if cls.anchor:
        yield f"It runs on `{cls.anchor}`."
    rows = [
        _row(
            f"`{each.name}`",
            each.placeholder + (f", at least {each.minimum}" if each.minimum is not None else ""),
            f"`{spell(each.default)}`",
            each.help,
        )
        for each in options_of(cls)
    ]
    if rows:
        yield "\n".join([_row("Option", "Type", "Default", "Meaning"), _row(*["---"] * 4), *rows])


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(pass_reference(), end="")
