"""`kernel.json`: what a bundle says about its code, and the writing of both."""

import ctypes
import hashlib
import itertools
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from passloom.replacing import replacing
from passloom.runtime.shared_library import SharedLibrary
from passloom.runtime.signature import Conflict, DataType, Form, Parameter, Signature
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import Demand
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.named import level_format_spelled
from passloom_plugin.guards.sizes import Size

FILE_NAME = "kernel.json"
VERSIONS = {"cpu": 2, "cuda": 1, "cuda-plan": 1}
"""By a description's `target`: a function for the CPU, a `gpu.func`, and a function for CUDA.
Version 2 may demand less of a matrix's rows, and take records for checking them."""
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
        types = [*(each.type for each in self.signature.parameters), *self.signature.results]
        if not all(each.encoding.is_upstreams for each in types if each.encoding):
            return "it has a #loom.format, whose packing needs Python"
        if self.signature.forms:
            return "it takes an argument in two formats, and the conversion needs Python"
        return None

    @property
    def files(self) -> tuple[str, ...]:
        return (self.code,)

    def to_json(self) -> str:
        return _to_json({"version": VERSIONS["cpu"], **asdict(self)})


class PtxKernel(NamedTuple):
    symbol: str
    threads: int
    words: int
    """The number of its parameters."""


@dataclass(frozen=True)
class PlanDescription(Description):
    ptx: str = ""
    """The file name of the PTX."""
    kernels: tuple[PtxKernel, ...] = ()

    @property
    def why_not_for_c(self) -> str:
        return "it launches kernels on a GPU, which needs Python"

    @property
    def files(self) -> tuple[str, ...]:
        return self.code, self.ptx

    def to_json(self) -> str:
        head = {"target": "cuda-plan", "version": VERSIONS["cuda-plan"]}
        return _to_json(head | asdict(self) | {"digest": _kernels_digest(self.kernels)})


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

    @property
    def files(self) -> tuple[str, ...]:
        return (self.code,)

    def to_json(self) -> str:
        return _to_json({"target": "cuda", "version": VERSIONS["cuda"], **asdict(self)})


def from_json(text: str) -> Description | CudaDescription:
    fields = json.loads(text)
    if not isinstance(fields, dict):
        raise ValueError(f"{FILE_NAME} is damaged: it holds no JSON object")
    target, version = fields.pop("target", "cpu"), fields.pop("version")
    if target not in VERSIONS:
        raise ValueError(f"it is for the target {target!r}, which this release cannot load")
    if version not in range(1, (known := VERSIONS[target]) + 1):
        raise ValueError(f"it has version {version}, and this release reads up to version {known}")
    fields["signature"] = _signature(fields["signature"])
    if target == "cpu":
        return Description(**fields)
    if target == "cuda-plan":
        fields["kernels"] = tuple(PtxKernel(*each) for each in fields["kernels"])
        if fields.pop("digest") != _kernels_digest(fields["kernels"]):
            raise ValueError(f"{FILE_NAME} is damaged: its kernels do not match their hash")
        return PlanDescription(**fields)
    fields |= {name: tuple(each) for name, each in fields.items() if isinstance(each, list)}
    return CudaDescription(**fields)


def code_name(code: bytes, suffix: str) -> str:
    return f"kernel-{_digest(code)}{suffix}"


def c_name(signature: Signature) -> str:
    """Names the header and the library for C, and starts each name in them."""
    return re.sub(r"[^a-zA-Z0-9]+", "_", f"passloom_{signature.name}")[:200].rstrip("_")


def read_bundle(directory: Path) -> tuple[Description | CudaDescription, list[bytes]]:
    """With the contents of its `files`."""
    description = from_json((directory / FILE_NAME).read_text(encoding="utf-8"))
    contents = [(directory / name).read_bytes() for name in description.files]
    for name, content in zip(description.files, contents, strict=True):
        if code_name(content, Path(name).suffix) != name:
            raise ValueError(f"{name} is damaged: it does not match the hash in its name")
    return description, contents


def write_bundle(
    directory: Path, description: Description | CudaDescription, code: bytes, *others: bytes
) -> None:
    """The description comes last, so that a failure leaves an older bundle usable."""
    header = _header_in(code) if isinstance(description, Description) else None
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PassloomError(f"cannot create '{directory}': {error.strerror}") from None
    for name, content in zip(description.files, (code, *others), strict=True):
        _write(directory / name, content)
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
    del fields["signature"]["likely_equal_sizes"]  # No call depends on them.
    for name in ("forms", "row_checks"):
        if not fields["signature"][name]:
            del fields["signature"][name]
    parameters, results = fields["signature"]["parameters"], fields["signature"]["results"]
    for of in (*(each["type"] for each in parameters), *results):
        if of["demand"] is Demand.SORTED:
            del of["demand"]
    fields = json.loads(json.dumps(fields, default=str))
    fields["signature"]["digest"] = _signature_digest(fields["signature"])
    return json.dumps(fields, indent=1) + "\n"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _kernels_digest(kernels: tuple[PtxKernel, ...]) -> str:
    """A launch with other threads than the kernel's would give wrong results in silence."""
    return _digest(json.dumps(kernels).encode())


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
        row_checks=tuple(fields.get("row_checks", ())),
    )


def _type(fields: dict[str, Any]) -> DataType:
    fields = fields | {"dtype": np.dtype(fields["dtype"])}
    fields |= {
        name: tuple(fields[name]) for name in ("shape", "strides") if fields[name] is not None
    }
    fields["encoding"] = _encoding(fields["encoding"])
    fields["demand"] = Demand(fields.get("demand", Demand.SORTED))
    return DataType(**fields)


def _encoding(fields: dict[str, Any] | None) -> Encoding | None:
    if fields is None:
        return None
    levels = (
        Level(
            **each | {"format": level_format_spelled(each["format"]), "axis": Axis(**each["axis"])}
        )
        for each in fields["levels"]
    )
    fields = fields | {"levels": tuple(levels)}
    return Encoding(**fields)
