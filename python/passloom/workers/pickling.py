"""Pickles calls for a process that has imported neither `__main__` nor any plugin file.

cloudpickle copies what `__main__` or a function defines. Anything else travels by name, along with
the file of its module, as plugins and some test modules cannot be found by name.
"""

import importlib.util
import io
import pickle
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import FunctionType
from typing import Any

import cloudpickle


def dump(value: object) -> tuple[bytes, dict[str, ModuleSpec]]:
    """The pickle, and the modules that define its classes and functions."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(value)
    return file.getvalue(), pickler.modules


def load(pickled: bytes, module_files: Mapping[str, str]) -> Any:
    return _Unpickler(pickled, module_files).load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: dict[str, ModuleSpec] = {}

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__ != "__main__":
            spec = getattr(sys.modules.get(value.__module__), "__spec__", None)
            if spec is not None and spec.has_location:
                self.modules[value.__module__] = spec
        if isinstance(value, type) and value.__module__ == "nanobind":
            return _bindings_metaclass, ()
        if isinstance(value, BaseException) and type(value).__reduce__ is BaseException.__reduce__:
            # The usual way calls `__init__` with `args`, which fails if it takes anything else.
            return _bare_exception, (type(value), value.args), vars(value)
        return super().reducer_override(value)


def _bindings_metaclass() -> type:
    """That of a dialect's classes, which cannot be imported."""
    return type(importlib.import_module("mlir.ir").OpView)


def _bare_exception(cls: type[BaseException], arguments: tuple[object, ...]) -> BaseException:
    if cls.__module__ == "builtins":
        return cls(*arguments)
    error = cls.__new__(cls)
    error.args = arguments
    return error


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, module_files: Mapping[str, str]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._module_files = module_files

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except ModuleNotFoundError as error:
            is_missing = f"{module}.".startswith(f"{error.name}.")
            if not is_missing or module not in self._module_files:
                raise
        _import_file(module, self._module_files[module])
        return super().find_class(module, name)


def _import_file(name: str, path: str) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"cannot import '{name}' from '{path}'")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
