"""Lets pytest collect each lit test as one of its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

LIT = Path(sys.executable).with_name("lit")


def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".mlir" and "Inputs" not in file_path.parts:
        return LitFile.from_parent(parent, path=file_path)
    return None


class LitFile(pytest.File):
    def collect(self):
        yield LitTest.from_parent(self, name="lit")


class LitTest(pytest.Item):
    def runtest(self):
        with tempfile.TemporaryDirectory() as scratch:
            command = [LIT, "--verbose", "--workers=1", f"-Dscratch={scratch}", self.path]
            run = subprocess.run(command, capture_output=True, text=True, timeout=600)
        if run.returncode:
            pytest.fail(run.stdout + run.stderr, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.path.name
