"""What the author of a dialect imports. See docs/dialects.md."""

from passloom_plugin.dialects.declaring.dialect import Dialect
from passloom_plugin.dialects.declaring.fields import (
    Operand,
    Region,
    Result,
    attribute,
    operand,
    result,
)
from passloom_plugin.dialects.declaring.operations import Operation, Trait
from passloom_plugin.dialects.declaring.parametric import Attribute, Type

AlwaysSpeculatable = Trait.AlwaysSpeculatable
NoMemoryEffect = Trait.NoMemoryEffect
Pure = Trait.Pure

__all__ = [
    "AlwaysSpeculatable",
    "Attribute",
    "Dialect",
    "NoMemoryEffect",
    "Operand",
    "Operation",
    "Pure",
    "Region",
    "Result",
    "Type",
    "attribute",
    "operand",
    "result",
]
