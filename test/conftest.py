"""Lets pytest collect each lit test as one of its own, and skips what needs a missing Vulkan."""

import gc
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import vulkan

LIT = Path(sys.executable).with_name("lit")


def pytest_configure(config):
    os.environ["PASSLOOM_CACHE_DIR"] = ""  # The tests of the cache name a folder of their own.
    config.addinivalue_line("markers", "vulkan: needs lavapipe; see test/support/vulkan.py")
    if (reason := vulkan.why_unavailable()) is None:
        os.environ.update(vulkan.ENVIRONMENT)
        os.environ["PATH"] += os.pathsep + str(vulkan.PROGRAMS)
    elif vulkan.IS_REQUIRED:
        raise pytest.UsageError(reason)


def pytest_itemcollected(item):
    snippet = item.callspec.params.get("code") if hasattr(item, "callspec") else None
    if isinstance(snippet, str) and re.search(r'target[= ]"?vulkan', snippet):
        item.add_marker("vulkan")


def pytest_collection_finish():
    gc.freeze()  # Visiting the tests and all that they import took a tenth of their time.


def pytest_runtest_setup(item):
    if item.get_closest_marker("vulkan") and (reason := vulkan.why_unavailable()):
        pytest.skip(reason)


def pytest_terminal_summary(terminalreporter):
    reason = vulkan.why_unavailable()
    skipped = terminalreporter.stats.get("skipped", [])
    if reason and (count := sum(reason in report.longreprtext for report in skipped)):
        terminalreporter.write_line(f"Skipped {count}: {reason}", yellow=True)


@pytest.fixture(scope="session")
def checker():
    from passloom.check import Checker

    with Checker() as checker:
        yield checker


def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".mlir" and "Inputs" not in file_path.parts:
        return LitFile.from_parent(parent, path=file_path)
    return None


class LitFile(pytest.File):
    def collect(self):
        test = LitTest.from_parent(self, name="lit")
        if re.search(r"REQUIRES:.*\bvulkan\b", self.path.read_text(errors="replace")):
            test.add_marker("vulkan")
        yield test


class LitTest(pytest.Item):
    def runtest(self):
        with tempfile.TemporaryDirectory() as scratch:
            command = [LIT, "--verbose", "--workers=1", f"-Dscratch={scratch}", self.path]
            run = subprocess.run(command, capture_output=True, text=True, timeout=600)
        if run.returncode:
            pytest.fail(run.stdout + run.stderr, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.path.name
