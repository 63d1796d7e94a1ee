"""`kernel.json`: what a bundle says about its code, and the writing of both."""

import ctypes
import hashlib
import itertools
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from passloom.replacing import replacing
from passloom.runtime.shared_library import SharedLibrary
from passloom.runtime.signature import Conflict, DataType, Form, Parameter, Signature
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Encoding, Format, Level
from passloom_plugin.guards.sizes import Size

FILE_NAME = "kernel.json"
VERSION = 1
CUDA_VERSION = 1
"""A description with `"target": "cuda"` has versions of its own."""
C_HEADER = "loom_c_header"
"""The text of the header, in the code that it declares: a loaded bundle can write it again."""


@dataclass(frozen=True)
class Description:
    signature: Signature
    failures: tuple[str, ...]
    library: str | None
    code: str = ""
    """The shared library's file name. It holds a digest of the content."""
    machine: str = ""
    cpu_features: tuple[str, ...] = ()

    @property
    def why_not_for_c(self) -> str | None:
        if self.library:
            return f"it runs on the sparse library '{self.library}', which needs Python"
        if self.signature.forms:
            return "it takes an argument in two formats, and the conversion needs Python"
        return None

    def to_json(self) -> str:
        return _to_json({"version": VERSION, **asdict(self)})


@dataclass(frozen=True)
class CudaDescription:
    signature: Signature
    ranks: tuple[int | None, ...]
    """Of each memref parameter. An array has one more dimension if the memref holds vectors."""
    symbol: str
    needs_whole_warps: bool
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    code: str
    """The file name of the PTX."""

    def to_json(self) -> str:
        return _to_json({"target": "cuda", "version": CUDA_VERSION, **asdict(self)})


def from_json(text: str) -> Description | CudaDescription:
    fields = json.loads(text)
    if not isinstance(fields, dict):
        raise ValueError(f"{FILE_NAME} is damaged: it holds no JSON object")
    target, version = fields.pop("target", "cpu"), fields.pop("version")
    if target not in ("cpu", "cuda"):
        raise ValueError(f"it is for the target {target!r}, which this release cannot load")
    if version != (known := CUDA_VERSION if target == "cuda" else VERSION):
        raise ValueError(f"it has version {version}, and this release reads version {known}")
    fields["signature"] = _signature(fields["signature"])
    if target == "cpu":
        return Description(**fields)
    fields |= {name: tuple(each) for name, each in fields.items() if isinstance(each, list)}
    return CudaDescription(**fields)


def code_name(code: bytes, suffix: str) -> str:
    return f"kernel-{_digest(code)}{suffix}"


def c_name(signature: Signature) -> str:
    """Names the header and the library for C, and starts each name in them."""
    return re.sub(r"[^a-zA-Z0-9]+", "_", f"passloom_{signature.name}")[:200].rstrip("_")


def read_bundle(directory: Path) -> tuple[Description | CudaDescription, bytes]:
    description = from_json((directory / FILE_NAME).read_text(encoding="utf-8"))
    path = directory / description.code
    if code_name(code := path.read_bytes(), path.suffix) != description.code:
        raise ValueError(f"{description.code} is damaged: it does not match the hash in its name")
    return description, code


def write_bundle(directory: Path, description: Description | CudaDescription, code: bytes) -> None:
    """The description comes last, so that a failure leaves an older bundle usable."""
    header = _header_in(code) if isinstance(description, Description) else None
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PassloomError(f"cannot create '{directory}': {error.strerror}") from None
    _write(directory / description.code, code)
    if isinstance(description, Description):
        _write_for_c(directory, description, code, header)
    _write(directory / FILE_NAME, description.to_json().encode())


def _header_in(code: bytes) -> bytes | None:
    try:
        loaded = SharedLibrary(code)
    except OSError as error:
        raise PassloomError(f"the exported code would not load: {error}") from None
    return ctypes.string_at(loaded.address(C_HEADER)) if C_HEADER in loaded else None


def _write_for_c(
    directory: Path, description: Description, code: bytes, header: bytes | None
) -> None:
    name = c_name(description.signature)
    path, library = directory / f"{name}.h", directory / f"lib{name}.so"
    if header is not None:
        _write(library, code)
        _write(path, header)
        return
    reason = (
        description.why_not_for_c
        or "an older passloom exported it, so compile the kernel and export it again"
    )
    _write(path, f'#error "C cannot call this bundle: {reason}"\n'.encode())
    if library.is_file():  # It holds another kernel.
        library.unlink()


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def _to_json(fields: dict[str, Any]) -> str:
    def plain(value: object) -> str:
        return value.name.lower() if isinstance(value, Format) else str(value)

    del fields["signature"]["likely_equal_sizes"]  # No call depends on them.
    if not fields["signature"]["forms"]:
        del fields["signature"]["forms"]
    fields = json.loads(json.dumps(fields, default=plain))
    fields["signature"]["digest"] = _signature_digest(fields["signature"])
    return json.dumps(fields, indent=1) + "\n"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _signature_digest(fields: dict[str, Any]) -> str:
    """A call lays out memory by the signature, so damage there is as fatal as in the code."""
    return _digest(json.dumps(fields | {"digest": None}, sort_keys=True).encode())


def _signature(fields: dict[str, Any]) -> Signature:
    if fields.get("digest") not in (None, _signature_digest(fields)):
        raise ValueError(f"{FILE_NAME} is damaged: its signature does not match its hash")
    parameters = [
        Parameter(**each | {"type": _type(each["type"])}) for each in fields["parameters"]
    ]
    buffers = [each.number for each in parameters if each.type.is_buffer]
    # Where a bundle does not say which buffers may overlap, none may.
    conflicts = fields.get("conflicts", itertools.combinations(buffers, 2))
    return Signature(
        fields["name"],
        tuple(parameters),
        tuple(map(_type, fields["results"])),
        tuple(
            (Size(*size), other if isinstance(other, int) else Size(*other))
            for size, other in fields["equal_sizes"]
        ),
        conflicts=tuple(Conflict(*each) for each in conflicts),
        forms=tuple(
            Form(each["argument"], _encoding(each["encoding"])) for each in fields.get("forms", ())
        ),
    )


def _type(fields: dict[str, Any]) -> DataType:
    fields = fields | {"dtype": np.dtype(fields["dtype"])}
    fields |= {
        name: tuple(fields[name]) for name in ("shape", "strides") if fields[name] is not None
    }
    return DataType(**fields | {"encoding": _encoding(fields["encoding"])})


def _encoding(fields: dict[str, Any] | None) -> Encoding | None:
    if fields is None:
        return None
    levels = (
        Level(**each | {"format": Format[each["format"].upper()], "axis": Axis(**each["axis"])})
        for each in fields["levels"]
    )
    return Encoding(**fields | {"levels": tuple(levels)})
