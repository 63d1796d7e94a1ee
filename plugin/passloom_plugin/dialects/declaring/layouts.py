"""The definition of an op: where each field lies in it, and whether it is what it must be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlir import ir
from mlir.dialects._ods_common import _cext

from passloom_plugin.dialects.declaring.constraints import Bindings, Body, mismatch
from passloom_plugin.dialects.declaring.fields import Field, Kind
from passloom_plugin.dialects.declaring.members import declaring
from passloom_plugin.dialects.declaring.subjects import Subject

Contents = Mapping[str, Sequence[Any]]
"""By the name of a field, its values, attributes or regions: none, one or several."""


class MalformedError(TypeError):
    """Its message goes after the name of the op."""


@dataclass(frozen=True)
class Layout:
    name: str
    fields: tuple[Field, ...]

    def of_kind(self, *kinds: Kind) -> list[Field]:
        return [each for each in self.fields if each.kind in kinds]

    def sizes_attribute(self, kind: Kind) -> str | None:
        """Where the sizes stand, if the total does not tell them."""
        is_needed = sum(each.count != "single" for each in self.of_kind(kind)) > 1
        return f"{kind}SegmentSizes" if is_needed else None

    def contents(self, op: ir.Operation, kind: Kind) -> Contents:
        fields = self.of_kind(kind)
        if kind == "attribute":
            present = op.attributes
            return {f.name: [present[f.name]] if f.name in present else [] for f in fields}
        items, found = list(getattr(op, f"{kind}s")), {}
        for each, size in zip(fields, self._sizes(op, kind, len(items)), strict=True):
            found[each.name], items = items[:size], items[size:]
        return found

    def _sizes(self, op: ir.Operation, kind: Kind, total: int) -> list[int]:
        fields = self.of_kind(kind)
        if kind == "region":
            sizes = [1] * len(fields)
        elif name := self.sizes_attribute(kind):
            stated = op.attributes[name] if name in op.attributes else None  # noqa: SIM401
            sizes = list(stated) if isinstance(stated, ir.DenseI32ArrayAttr) else []
            if len(sizes) != len(fields):
                names = ", ".join(each.name for each in fields)
                raise MalformedError(f"needs {{{name} = array<i32: ...>}}, to count {names}")
        else:
            rest = total - sum(each.count == "single" for each in fields)
            sizes = [1 if each.count == "single" else rest for each in fields]
        if sum(sizes) != total or not all(map(_allows, fields, sizes)):
            marks = {"single": "", "optional": "?", "variadic": "..."}
            names = ", ".join(each.name + marks[each.count] for each in fields)
            raise MalformedError(f"has {total} {kind}(s), but takes ({names})")
        return sizes

    def check(self, op: ir.Operation) -> None:
        """Raises MalformedError."""
        values = {**self.contents(op, "operand"), **self.contents(op, "result")}
        types = {name: [value.type for value in listed] for name, listed in values.items()}
        self.bind({**types, **self.contents(op, "attribute")})
        regions = self.contents(op, "region")
        for each in self.of_kind("region"):
            if each.count == "single" and not len(regions[each.name][0].blocks):
                raise MalformedError(f"{each} is empty")

    def bind(self, subjects: Mapping[str, Sequence[Subject]]) -> Bindings:
        """Checks the types and attributes of some fields."""
        bindings = Bindings()
        for each in self.fields:
            listed = subjects.get(each.name)
            if listed is not None and not listed and each.count == "single":
                raise MalformedError(f"lacks its {each}, as in {{{each.name} = ...}}")
            for subject in listed or ():
                if problem := mismatch(each.constraint, subject, bindings):
                    raise MalformedError(f"{each} {problem}")
            if len(distinct := dict.fromkeys(map(str, listed or ()))) > 1:
                mixed = ", ".join(distinct)
                raise MalformedError(f"{each} mixes {mixed}, but IRDL gives a list one type")
        return bindings

    def irdl(self, body: Body) -> str:
        """Adds the lines of the definition, and returns its head."""
        body.lines += list(self._declarations(body))
        return f"irdl.operation @{self.name.partition('.')[2]}"

    def _declarations(self, body: Body) -> Iterator[str]:
        def value(each: Field) -> str:
            with declaring(f"{each} of '{self.name}'"):
                return each.constraint.irdl(body)

        for kind in ("operand", "result"):
            counted = [(f, f"{f.count} ".removeprefix("single ")) for f in self.of_kind(kind)]
            if listed := ", ".join(f"{f.name}: {count}{value(f)}" for f, count in counted):
                yield f"irdl.{kind}s({listed})"
        # IRDL knows no optional attribute, but lets one pass.
        required = [each for each in self.of_kind("attribute") if each.count == "single"]
        if listed := ", ".join(f'"{each.name}" = {value(each)}' for each in required):
            yield f"irdl.attributes {{{listed}}}"
        if listed := ", ".join(f"{f.name}: {body.add('region')}" for f in self.of_kind("region")):
            yield f"irdl.regions({listed})"

    def attach(self, cls: Any) -> None:
        _cext.register_operation(cls._dialect, replace=True)(cls)


def _allows(field: Field, size: int) -> bool:
    return {"single": size == 1, "optional": size in (0, 1), "variadic": size >= 0}[field.count]
