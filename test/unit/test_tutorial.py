"""Follows docs/tutorial.md: saves its files, makes its changes, and runs its commands."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.suites import user_environment

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:`([\w./]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def change(path, diff):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] == sign)
        for sign in "-+"
    )
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def run(session, directory):
    """`...` stands for any text."""
    lines = session.splitlines(keepends=True)
    script = "".join(line[2:] for line in lines if line.startswith("$ "))
    shown = "".join(line for line in lines if not line.startswith("$ "))
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=directory,
        env=user_environment(),
        capture_output=True,
        text=True,
    )
    pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
    assert re.fullmatch(pattern, done.stdout, re.DOTALL), script + done.stdout + done.stderr


def test_the_tutorial(tmp_path):
    blocks = BLOCK.findall((ROOT / "docs/tutorial.md").read_text())
    assert {language for _, language, _ in blocks} == {"py", "mlir", "console", "diff"}
    examples = [Path(shutil.copy(each, tmp_path)) for each in ROOT.glob("examples/dual_numbers.*")]
    for name, language, text in blocks:
        if language == "console":
            run(text, tmp_path)
        elif language == "diff":
            change(tmp_path / name, text)
        elif name:
            (tmp_path / name).write_text(text)
        else:
            assert any(text in each.read_text() for each in examples)


@pytest.mark.parametrize("page", ["checker.md", "fuzzing.md"])
def test_the_reports_in_the_manual(page):
    blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
    (session,) = (text for _, language, text in blocks if language == "console")
    run(session, ROOT)
