"""The fields of an op: what their annotations and defaults mean."""

import collections.abc
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from mlir import ir

from passloom_plugin.dialects.declaring.constraints import Constraint, Instance, constraint_of

Operand = ir.Value
Result = ir.OpResult
Region = ir.Region

Kind = Literal["operand", "result", "attribute", "region"]
Count = Literal["single", "optional", "variadic"]

_KINDS: dict[Any, Kind] = {Operand: "operand", Result: "result", Region: "region"}


@dataclass(frozen=True)
class Specifier:
    """How the builder takes a field."""

    default_factory: Callable[[], Any] | None = None
    kw_only: bool = False
    infer_type: bool = False


def operand(*, kw_only: bool = False) -> Any:
    return Specifier(kw_only=kw_only)


def attribute(*, default_factory: Callable[[], Any] | None = None, kw_only: bool = False) -> Any:
    return Specifier(default_factory, kw_only)


def result(
    *,
    infer_type: bool = False,
    default_factory: Callable[[], Any] | None = None,
    kw_only: bool = False,
) -> Any:
    """A type is inferred wherever it can be. With `infer_type`, it is an error if it cannot."""
    return Specifier(default_factory, kw_only, infer_type)


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    count: Count
    constraint: Constraint
    specifier: Specifier

    def __str__(self) -> str:
        return f"{self.kind} '{self.name}'"


def field_of(name: str, hint: Any, specifier: Specifier) -> Field:
    count, hint = _counted(hint)
    kind = _KINDS.get(typing.get_origin(hint) or hint, "attribute")
    if count == "variadic" and kind == "attribute":
        raise TypeError("a list of attributes is an ArrayAttr")
    if count == "variadic" and kind == "region":
        raise TypeError("IRDL fixes the number of regions: use optional ones, or several blocks")
    if kind != "attribute":
        hint = next(iter(typing.get_args(hint)), Any)
    constraint = constraint_of(hint)
    is_attribute = isinstance(constraint, Instance) and issubclass(constraint.cls, ir.Attribute)
    if is_attribute and kind != "attribute":
        raise TypeError(f"{constraint} is an attribute, where a type is needed")
    return Field(name, kind, count, constraint, specifier)


def _counted(hint: Any) -> tuple[Count, Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (collections.abc.Sequence, list):
        return "variadic", arguments[0]
    if origin in (typing.Union, types.UnionType) and types.NoneType in arguments:
        others = tuple(each for each in arguments if each is not types.NoneType)
        return "optional", typing.Union[others]  # noqa: UP007
    return "single", hint
