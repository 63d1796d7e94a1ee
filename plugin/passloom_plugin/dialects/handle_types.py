"""The four handle types. The bindings show an IRDL type only as text, which is read here."""

import enum
import re
from dataclasses import dataclass

from mlir import ir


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
        match = re.fullmatch(r'!loom\.(\w+)(?:<(.+?)(?:, "(\w+)")?>)?', str(type))
        if match is None:
            return None
        element = ir.Type.parse(match[2], type.context) if match[2] else None
        return HandleType(Kind(match[1]), element, match[3])

    def get(self) -> ir.Type:
        parameters = [str(self.element)] if self.element else []
        parameters += [f'"{self.format}"'] if self.format else []
        suffix = f"<{', '.join(parameters)}>" if parameters else ""
        return ir.Type.parse(f"!loom.{self.kind.value}{suffix}")


def token_type() -> ir.Type:
    return ir.Type.parse("!gpu.async.token")


def is_token(type: ir.Type) -> bool:
    return str(type) == "!gpu.async.token"
