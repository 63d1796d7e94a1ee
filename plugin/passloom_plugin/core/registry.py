"""Finds passes by name: ours, those of installed packages, and those of plugin files."""

import functools
import importlib
import importlib.util
import pkgutil
import re
import sys
import traceback
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from passloom_plugin.core.errors import PassloomError

_passes: dict[str, type[Any]] = {}
_plugin_files: dict[Path, None] = {}


def register(name: str, cls: type[Any]) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise PassloomError(f"'{name}' cannot name a pass: use letters, digits and hyphens")
    # The same class may come again, from a reloaded module or a notebook cell.
    if (previous := _passes.get(name)) and _origin(previous) != _origin(cls):
        raise PassloomError(f"the pass name '{name}' is taken by {_origin(previous)}")
    _passes[name] = cls


def registered_passes() -> Mapping[str, type[Any]]:
    _load_installed_passes()
    return _passes


def plugin_files() -> list[Path]:
    """Those that `load_plugin` has loaded, in order."""
    return list(_plugin_files)


def load_plugin(path: str | Path) -> None:
    """Imports a Python file, which registers the passes that it declares."""
    _load_installed_passes()
    path = Path(path)
    spec = importlib.util.spec_from_file_location(f"passloom_user_plugin_{path.stem}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise PassloomError(f"cannot load the pass plugin '{path}': it is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:  # An exit with 0 would look like success.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == spec.origin]
        raise PassloomError(
            f"cannot load the pass plugin '{path}{''.join(lines[-1:])}': "
            f"{type(error).__name__}: {error}"
        ) from error
    _plugin_files[path.resolve()] = None


@functools.cache
def _load_installed_passes() -> None:
    package = sys.modules["passloom_plugin"]
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    for entry in entry_points(group="passloom.passes"):
        try:
            entry.load()
        except Exception as error:
            raise PassloomError(f"cannot load the passes of '{entry.value}': {error}") from error


def _origin(cls: type[Any]) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
