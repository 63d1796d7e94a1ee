"""`kernel.json`: what a bundle says about its shared library."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from passloom.runtime.signature import DataType, Parameter, Signature, Size
from passloom_plugin.sparse.encoding import Axis, Encoding, Format, Level

FILE_NAME = "kernel.json"
VERSION = 1


@dataclass(frozen=True)
class Description:
    signature: Signature
    failures: tuple[str, ...]
    library: str | None
    code: str = ""
    """The shared library's file name. It holds a digest, as a process loads each name only once."""
    machine: str = ""
    cpu_features: tuple[str, ...] = ()

    def to_json(self) -> str:
        def plain(value: object) -> str:
            return value.name.lower() if isinstance(value, Format) else str(value)

        fields = asdict(self)
        del fields["signature"]["likely_equal_sizes"]  # No call depends on them.
        return json.dumps({"version": VERSION, **fields}, indent=1, default=plain) + "\n"

    @staticmethod
    def from_json(text: str) -> "Description":
        fields = json.loads(text)
        if (version := fields.pop("version")) != VERSION:
            raise ValueError(f"it has version {version}, and this release reads version {VERSION}")
        return Description(**fields | {"signature": _signature(fields["signature"])})


def _signature(fields: dict[str, Any]) -> Signature:
    return Signature(
        fields["name"],
        tuple(Parameter(**each | {"type": _type(each["type"])}) for each in fields["parameters"]),
        tuple(map(_type, fields["results"])),
        tuple(
            (Size(*size), other if isinstance(other, int) else Size(*other))
            for size, other in fields["equal_sizes"]
        ),
    )


def _type(fields: dict[str, Any]) -> DataType:
    fields = fields | {"dtype": np.dtype(fields["dtype"])}
    fields |= {
        name: tuple(fields[name]) for name in ("shape", "strides") if fields[name] is not None
    }
    if encoding := fields["encoding"]:
        levels = (
            Level(**each | {"format": Format[each["format"].upper()], "axis": Axis(**each["axis"])})
            for each in encoding["levels"]
        )
        fields["encoding"] = Encoding(**encoding | {"levels": tuple(levels)})
    return DataType(**fields)
