"""Loads the `loom` dialect, checks its version, and tells tokens from other operands."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from mlir import ir

from passloom_plugin.core.building import Value, Values, integer_attr, read_integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import AnyOp
from passloom_plugin.dialects.handle_types import is_token
from passloom_plugin.dialects.loom_ops import HandleOp, Loom

IRDL_FILE = Path(str(files(__package__).joinpath("loom.irdl.mlir")))
"""What `Loom.irdl()` gives, which a test holds it to."""

VERSION = 1
_VERSION_ATTRIBUTE = "loom.version"

MIRROR = "loom.mirror"
"""On a `gpu.memcpy` that alone writes a new device buffer: a copy made earlier will do."""


def load_dialect(context: ir.Context) -> None:
    """Call it before parsing or running passes."""
    Loom.load(context)


def check_version(module: ir.Operation) -> None:
    """IR that states no version is of the first."""
    if not module.context.is_registered_operation("loom.create_env"):
        raise PassError(module, "call passloom_plugin.loom.load_dialect on the context first")
    if _VERSION_ATTRIBUTE in module.attributes:
        stated = module.attributes[_VERSION_ATTRIBUTE]
        if (
            not isinstance(stated, ir.IntegerAttr)
            or read_integer(module, _VERSION_ATTRIBUTE) != VERSION
        ):
            raise PassError(
                module, f"cannot read version {stated} of the loom dialect, only {VERSION}"
            )


def stamp_version(module: ir.Operation) -> None:
    module.attributes[_VERSION_ATTRIBUTE] = integer_attr(VERSION)


@dataclass(frozen=True)
class AsyncOp:
    """An op whose leading operands may be tokens, and whose last result may be one."""

    op: AnyOp

    @property
    def dependencies(self) -> Values:
        return [value for value in self.op.operands if is_token(value.type)]

    @property
    def operands(self) -> Values:
        return [value for value in self.op.operands if not is_token(value.type)]

    @property
    def results(self) -> Values:
        return [value for value in self.op.results if not is_token(value.type)]

    @property
    def token(self) -> Value | None:
        return next((value for value in self.op.results if is_token(value.type)), None)


def named_operands(op: AnyOp) -> dict[str, Value]:
    """The operands of a `loom` op, less its dependencies."""
    _, *fields = Loom.members[op.operation.name].definition.of_kind("operand")
    return dict(zip((each.name for each in fields), AsyncOp(op).operands, strict=True))


def is_on_handles(op: AnyOp) -> bool:
    """The dialect also has ops for tiles and for sparse loops."""
    member = Loom.members.get(op.operation.name)
    return member is not None and issubclass(member, HandleOp)
