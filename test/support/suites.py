"""For tests that run a user's own test suite."""

import os
import sysconfig
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def user_environment():
    """pytest loads just the plugin that this checkout declares, whatever is installed."""
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return os.environ | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(each) for each in paths if each),  # noqa: PTH100
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": PROJECT["entry-points"]["pytest11"]["passloom"],
    }
