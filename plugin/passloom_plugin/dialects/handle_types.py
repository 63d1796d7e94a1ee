"""The four handle types as plain data, which inference can refine."""

import enum
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.dialects.declaring.subjects import name_of, parameters_of
from passloom_plugin.dialects.loom_ops import Loom


class Kind(enum.Enum):
    ENV = "env"
    DNVEC = "dnvec"
    DNMAT = "dnmat"
    SPMAT = "spmat"

    @property
    def description(self) -> str:
        return {
            Kind.ENV: "an environment",
            Kind.DNVEC: "a dense vector",
            Kind.DNMAT: "a dense matrix",
            Kind.SPMAT: "a sparse matrix",
        }[self]


@dataclass(frozen=True)
class HandleType:
    kind: Kind
    element: ir.Type | None = None
    format: str | None = None
    """For a sparse matrix: csr, csc, coo, or any."""

    @staticmethod
    def of(type: ir.Type) -> "HandleType | None":
        if (name := name_of(type)) not in Loom.members:
            return None
        element, format, *_ = *parameters_of(type), None, None
        return HandleType(Kind(name.partition(".")[2]), element, format and format.value)  # type: ignore[arg-type]

    def get(self) -> ir.Type:
        parameters = filter(None, [self.element, self.format])
        return Loom.members[f"!loom.{self.kind.value}"].get(*parameters)  # type: ignore[no-any-return]


def token_type() -> ir.Type:
    return ir.Type.parse("!gpu.async.token")


def is_token(type: ir.Type) -> bool:
    return str(type) == "!gpu.async.token"
