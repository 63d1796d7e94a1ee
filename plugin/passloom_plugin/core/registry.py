"""Finds passes, dialects and formats by name: ours, and those of packages and plugin files."""

import functools
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from passloom_plugin.core.errors import PassloomError

# The module of each of our passes, so that finding one imports no other.
_OURS = {
    "loom-lower-storage": "formats.buffers.lower",
    "loom-specifier-to-llvm": "formats.specifier",
    "loom-defer-guards": "guards.deferred",
    "loom-guard-assertions": "guards.failures",
    "loom-lower-guards": "guards.failures",
    "loom-find-hazards": "guards.hazards",
    "loom-label-accesses": "guards.hazards",
    "loom-guard-hazards": "guards.hazards",
    "loom-guard-overlaps": "guards.overlaps",
    "loom-mark-row-loops": "guards.rows",
    "loom-guard-rows": "guards.rows",
    "loom-guard-shapes": "guards.shapes",
    "loom-guard-sparse-buffers": "guards.sparse_buffers",
    "loom-guard-stack": "guards.stack",
    "loom-sparse-to-handles": "handles.offload",
    "loom-refine-handles": "handles.refine",
    "loom-handles-to-llvm": "handles.to_llvm",
    "loom-verify-handles": "handles.verify",
    "loom-widen-bools": "lowering.bools",
    "loom-structure-branches": "lowering.branches",
    "loom-check-no-handles": "lowering.checks",
    "loom-check-lowered": "lowering.checks",
    "loom-expand-complex": "lowering.complex_functions",
    "loom-name-for-ptx": "lowering.cuda",
    "loom-relax-kernels": "lowering.cuda",
    "loom-prepare-for-ptx": "lowering.cuda",
    "loom-check-host-buffers": "lowering.cuda",
    "loom-free-buffers": "lowering.deallocation",
    "loom-elementwise-to-linalg": "lowering.elementwise",
    "loom-sparsify-leftovers": "lowering.leftovers",
    "loom-lower": "lowering.lower",
    "loom-launches-to-calls": "lowering.plans",
    "loom-return-arguments": "lowering.plans",
    "loom-stow-kernels": "lowering.plans",
    "loom-expand-strides": "lowering.strides",
    "loom-reuse-buffers": "lowering.reuse",
    "loom-expand-scalars": "lowering.scalars",
    "loom-drop-scripts": "lowering.scripts",
    "loom-mark-views": "lowering.views",
    "loom-free-early": "schedule.cpu.freeing",
    "loom-interleave": "schedule.cpu.interleave",
    "loom-explain-losses": "schedule.cpu.losses",
    "loom-parallelize": "schedule.cpu.parallelize",
    "loom-prefetch": "schedule.cpu.prefetch",
    "loom-launch-tasks": "schedule.cpu.tasks",
    "loom-limit-unrolling": "schedule.cpu.unrolling",
    "loom-vectorize-slices": "schedule.cpu.slices",
    "loom-vectorize": "schedule.cpu.vectorize",
    "loom-place-buffers": "schedule.gpu.buffers",
    "loom-map-to-gpu": "schedule.gpu.mapping",
    "loom-outline-kernels": "schedule.gpu.outlining",
    "loom-fuse-loops": "schedule.fusion",
    "loom-plain-slices": "sparse.streams.slice_types",
    "loom-space-collapse": "sparse.iteration.collapse",
    "loom-iteration-to-scf": "sparse.iteration.to_scf",
    "loom-check-requests": "sparse.sparsify.check_requests",
    "loom-dense-loops": "sparse.sparsify.dense_loops",
    "loom-sparsify": "sparse.sparsify.sparsify",
    "loom-tiles-to-vector": "tiles.cpu.to_vector",
    "loom-fuse-tile-ops": "tiles.fuse",
    "loom-tiles-to-nvvm": "tiles.nvvm.lower",
    "loom-check-shared-memory": "tiles.nvvm.shared_memory",
    "loom-tiles-to-spirv": "tiles.spirv.lower",
    "loom-verify-tiles": "tiles.verify",
    "loom-widen-tile-buffers": "tiles.widening.widen",
}

_passes: dict[str, type[Any]] = {}
_dialects: dict[str, Any] = {}
_formats: dict[str, type[Any]] = {}
_plugin_files: dict[Path, None] = {}


def register(name: str, cls: type[Any]) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise PassloomError(f"'{name}' cannot name a pass: use letters, digits and hyphens")
    if name in _OURS and cls.__module__ != _module_of(name):
        raise PassloomError(f"the pass name '{name}' is taken by {_module_of(name)}")
    # The same class may come again, from a reloaded module or a notebook cell.
    if (previous := _passes.get(name)) and origin(previous) != origin(cls):
        raise PassloomError(f"the pass name '{name}' is taken by {origin(previous)}")
    _passes[name] = cls


def register_dialect(dialect: Any) -> None:
    """It has a `name`, its `members`, and a method to `load` it into a context."""
    previous = _dialects.get(dialect.name)
    if isinstance(previous, type) and origin(previous) != origin(dialect):
        raise PassloomError(f"the dialect name '{dialect.name}' is taken by {origin(previous)}")
    _dialects[dialect.name] = dialect


def users_dialects() -> list[Any]:
    _load_installed_passes()
    return [each for each in _dialects.values() if not (isinstance(each, type) and is_ours(each))]


def register_format(cls: type[Any]) -> None:
    if not re.fullmatch(r"[a-z]\w*", cls.name):
        raise PassloomError(f"'{cls.name}' cannot name a format: use letters, digits and _")
    if cls.name in ("csr", "csc", "coo", "bsr", "dcsr", "csf", "auto"):
        raise PassloomError(f"the format name '{cls.name}' is taken")
    if (previous := _formats.get(cls.name)) and origin(previous) != origin(cls):
        raise PassloomError(f"the format name '{cls.name}' is taken by {origin(previous)}")
    _formats[cls.name] = cls


def find_format(name: str) -> type[Any] | None:
    if name not in _formats:
        _load_installed_passes()
    return _formats.get(name)


def formats() -> Mapping[str, type[Any]]:
    return _formats


def users_formats() -> tuple[type[Any], ...]:
    _load_installed_passes()
    return tuple(each for each in _formats.values() if not is_ours(each))


def declarations() -> list[tuple[Any, dict[str, Any] | None]]:
    """The users' dialects with their members, and their formats, for `restore` in a worker."""
    dialects: list[Any] = [(each, each.members) for each in users_dialects()]
    return dialects + [(each, None) for each in users_formats()]


def restore(declared: Any, members: dict[str, Any] | None) -> None:
    """A class that is copied does not register itself, as one that is imported does."""
    if members is None:
        register_format(declared)
    else:
        register_dialect(declared)
        declared.members = members


def dialect_member(dialect: str, name: str) -> Any:
    return _dialects[dialect].members.get(name) if dialect in _dialects else None


def find_pass(name: str, *, only_ours: bool = False) -> type[Any] | None:
    if name in _OURS:
        importlib.import_module(_module_of(name))
    elif only_ours:
        return None
    else:
        _load_installed_passes()
    return _passes.get(name)


def registered_passes() -> Mapping[str, type[Any]]:
    """This imports them all."""
    for name in _OURS:
        find_pass(name)
    _load_installed_passes()
    return _passes


def is_ours(cls: type[Any]) -> bool:
    return cls.__module__.partition(".")[0] in ("passloom", "passloom_plugin")


def plugin_files() -> list[tuple[str, Path]]:
    """The Python and IRDL files that have been loaded, each after the flag that would do it."""
    irdl = [Path(each.name).resolve() for each in _dialects.values() if not isinstance(each, type)]
    plugins = [("--load-pass-plugin", path) for path in _plugin_files]
    return plugins + [("--irdl-file", path) for path in irdl]


def load_plugin(path: str | Path) -> None:
    """Imports a Python file, which registers the passes and dialects that it declares."""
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
    for entry in entry_points(group="passloom.passes"):
        try:
            entry.load()
        except Exception as error:
            raise PassloomError(f"cannot load the passes of '{entry.value}': {error}") from error


def _module_of(name: str) -> str:
    return f"passloom_plugin.{_OURS[name]}"


def origin(cls: type[Any]) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
