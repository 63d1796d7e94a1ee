"""Writes a failure as a lit test, which fails until the pass is mended."""

import os
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from passloom.check.literals import args_line
from passloom.check.reduce.reducer import Failure
from passloom.check.trial import Settings
from passloom.check.verdict import Kind, Verdict
from passloom.pipeline.steps import MODULE, NestedSteps, Step
from passloom_plugin.core.registry import plugin_files

_WIDTH = 100


def lit_test(failure: Failure, directory: Path) -> str:
    """The test finds its plugins from `directory`, where it is to lie."""
    example = failure.example
    plugins = ((flag, os.path.relpath(path, directory.resolve())) for flag, path in plugin_files())
    words = [f"{flag}=%S/{_quoted(path)}" for flag, path in plugins]
    words += _pass_flags(failure.trial.steps)
    if failure.is_runnable:
        words = ["passloom-check", "%s", *words, *_check_flags(failure)]
    else:  # All that can be asked is that the passes end well.
        words = ["passloom-opt", "%s", *words, "-o", "%t"]
    lines = _run_lines(words)
    if example.entry is not None and example.arguments:
        lines.append(args_line(example.entry, example.arguments))
    lines += ["", *(f"// {line}" for line in _story(failure.verdict))]
    return "\n".join([*lines, "", example.text.strip(), ""])


def _story(verdict: Verdict) -> list[str]:
    """What went wrong, without positions, which the test's own lines would shift."""
    story = f"The fault: {verdict.summary}"
    if verdict.kind is not Kind.DIFFERENT and verdict.details:
        story += ": " + verdict.details[0].partition("\n")[0].rpartition(" error: ")[2]
    return textwrap.wrap(story, _WIDTH - len("// "), max_lines=3, placeholder=" ...")


def _pass_flags(steps: tuple[Step, ...]) -> list[str]:
    if any(isinstance(step, NestedSteps) for step in steps):
        return [f"--pass-pipeline={_quoted(str(NestedSteps(MODULE, steps)))}"]
    parts = (str(step).removesuffix("}").partition("{") for step in steps)
    return [
        f"--{name}={_quoted(options)}" if options else f"--{name}" for name, _, options in parts
    ]


def _check_flags(failure: Failure) -> Iterator[str]:
    example, settings, usual = failure.example, failure.trial.settings, Settings()
    if example.entry is not None and example.text.count("func.func") > 1:
        yield f"--entry={_quoted(example.entry)}"
    if example.arguments is None and failure.seed:
        yield f"--seed={failure.seed}"
    if failure.trial.native:
        yield "--native"
    for name in ("rtol", "atol", "timeout"):
        if (number := getattr(settings, name)) != getattr(usual, name):
            yield f"--{name}={number}"
    if settings.memory != usual.memory:
        yield f"--memory={settings.memory >> 20}"


def _run_lines(words: list[str]) -> list[str]:
    lines = [f"// RUN: {words[0]}"]
    for word in words[1:]:
        if len(lines[-1]) + len(word) + len("  \\") > _WIDTH:
            lines[-1:] = [f"{lines[-1]} \\", "// RUN:  "]
        lines[-1] += f" {word}"
    return lines


def _quoted(word: str) -> str:
    return shlex.quote(word).replace("%", "%%")
