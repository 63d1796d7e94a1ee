"""What a function promises a compiler, and no run can test: alignment, and leave for its floats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from passloom.check.leeway import flags_in, leave_for
from passloom.check.signatures import scalar_of
from passloom_plugin.core.building import Value
from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.traversal import body_of

_TESTED = ("func.func", "llvm.noalias")


@dataclass(frozen=True)
class Promises:
    flags: frozenset[str] = frozenset()
    alignments: dict[str, int] = field(default_factory=dict)
    """In bytes, by the name of the buffer."""
    attributes: frozenset[str] = frozenset()
    """Those of the LLVM dialect on its arguments."""

    def assumed_beyond(self, original: "Promises") -> Iterator[str]:
        for name, size in self.alignments.items():
            if size > original.alignments.get(name, 0):
                yield f"the passes assume that {name} is aligned to {size} bytes"
        for each in sorted(self.attributes - original.attributes):
            yield f"the passes assume {each}"

    def beyond(self, original: "Promises") -> Iterator[str]:
        yield from self.assumed_beyond(original)
        if flags := self.flags - original.flags:
            yield f"the passes {leave_for(flags)}"


def promises_of(function: ir.Operation, ops: Sequence[ir.Operation]) -> Promises:
    """`ops` are its own, and those of what it calls."""
    alignments: dict[str, int] = {}
    for buffer, size in _alignments(ops):
        arguments = body_of(function).arguments
        numbers = [each.arg_number for each in arguments if buffer in dependents([each], is_buffer)]
        for name in [f"argument {each}" for each in numbers] or ["a buffer"]:
            alignments[name] = max(size, alignments.get(name, 0))
    return Promises(flags_in(ops), alignments, frozenset(_attributes(function)))


def _alignments(ops: Sequence[ir.Operation]) -> Iterator[tuple[Value, int]]:
    """Those beyond what each element has."""
    for op in ops:
        if "alignment" in op.attributes and op.name.startswith(("memref.", "vector.")):
            size = ir.IntegerAttr(op.attributes["alignment"]).value
            for buffer in filter(is_buffer, op.operands):
                if 8 * size > getattr(scalar_of(buffer.type), "width", 64):
                    yield buffer, size


def _attributes(function: ir.Operation) -> Iterator[str]:
    if "arg_attrs" in function.attributes:
        of_arguments: Any = function.attributes["arg_attrs"]
        for number, attributes in enumerate(of_arguments):
            for each in attributes:
                if each.name.startswith("llvm.") and (function.name, each.name) != _TESTED:
                    value = "" if isinstance(each.attr, ir.UnitAttr) else f" = {each.attr}"
                    yield f"'{each.name}{value}' of argument {number}"
