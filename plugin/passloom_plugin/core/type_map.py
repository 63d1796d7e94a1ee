"""What each type becomes in a conversion, and values in the old form and the new."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.casts import cast, uncast
from passloom_plugin.core.diagnostics import PassBugError, blaming, describe

TypeCallback = Callable[[ir.Type], ir.Type | Sequence[ir.Type] | None]

Converted = Value | Values
"""A list if the callback has given a list for the old type."""


def flatten(values: Iterable[Value | Iterable[Value]]) -> Values:
    """Converted values as one list, as the operands of a new op."""
    return [part for each in values for part in ([each] if isinstance(each, ir.Value) else each)]


class TypeMap:
    """Asks the callback once for each type. The types that one becomes are its *parts*."""

    def __init__(self, callback: TypeCallback) -> None:
        self._callback = callback
        self._parts: dict[ir.Type, list[ir.Type]] = {}
        self._given_as_list: set[ir.Type] = set()

    def parts(self, old: ir.Type) -> list[ir.Type]:
        if (parts := self._parts.get(old)) is None:
            parts = self._parts[old] = self._ask(old)
        return parts

    def all_parts(self, olds: Iterable[ir.Type]) -> list[ir.Type]:
        return [part for old in olds for part in self.parts(old)]

    def changes(self, old: ir.Type) -> bool:
        return self.parts(old) != [old]

    def without_new_types(self) -> "TypeMap":
        """For IR that is partly converted, in case a type such as f64 is both old and new."""
        new = {part for old, parts in self._parts.items() if parts != [old] for part in parts}
        return TypeMap(lambda of: None if of in new else self.parts(of))

    def to_new(self, value: Value) -> Converted:
        old = value.type
        values = uncast(value, self.parts(old)) if self.changes(old) else [value]
        return values if old in self._given_as_list else values[0]

    def to_old(self, given: Any, olds: list[ir.Type], culprit: str, noun: str) -> Values:
        """Checks what a user has given for values of these types, and casts it to them.

        That is an item for each type, or else all the parts in one list.
        """
        items = _as_list(given)
        if all(isinstance(item, ir.Value) for item in items):
            if len(items) == len(self.all_parts(olds)):
                remaining = iter(items)
                groups = [[next(remaining) for _ in self.parts(old)] for old in olds]
                return self._cast_groups(groups, olds, culprit, noun)
        elif len(items) == len(olds):
            groups = list(map(_as_list, items))
            if all(map(self._fits, items, olds)):
                return self._cast_groups(groups, olds, culprit, noun)
        shapes = ", ".join(map(self._spell, olds))
        raise PassBugError(
            None,
            f"{culprit} {describe(given)} for {len(olds)} {noun}(s): "
            f"expected {f'values of types [{shapes}]' if olds else 'no values'}",
        )

    def _fits(self, item: Any, old: ir.Type) -> bool:
        if old not in self._given_as_list and self.parts(old):
            return isinstance(item, ir.Value)
        values = _as_list(item)
        return len(values) == len(self.parts(old)) and all(isinstance(v, ir.Value) for v in values)

    def _cast_groups(
        self, groups: list[Values], olds: list[ir.Type], culprit: str, noun: str
    ) -> Values:
        for number, (values, old) in enumerate(zip(groups, olds, strict=True)):
            if (types := [value.type for value in values]) != self.parts(old):
                raise PassBugError(
                    None,
                    f"{culprit} ({', '.join(map(str, types))}) for {noun} {number}, "
                    f"whose type {old} becomes {self._spell(old)}",
                )
        return [cast(values, [old])[0] for values, old in zip(groups, olds, strict=True)]

    def _spell(self, old: ir.Type) -> str:
        text = ", ".join(map(str, self.parts(old)))
        return f"[{text}]" if old in self._given_as_list else text

    def _ask(self, old: ir.Type) -> list[ir.Type]:
        if isinstance(old, ir.FunctionType):
            return [ir.FunctionType.get(self.all_parts(old.inputs), self.all_parts(old.results))]
        name = getattr(self._callback, "__name__", type(self._callback).__name__)
        culprit = f"the type callback '{name}'"
        with blaming(None, culprit, self._callback):
            return self._read(self._callback(old), old, culprit)

    def _read(self, answer: Any, old: ir.Type, culprit: str) -> list[ir.Type]:
        if answer is None or answer is False:  # The latter is from `test and new_type`.
            return [old]
        if isinstance(answer, list | tuple):
            self._given_as_list.add(old)
        parts = list(answer) if old in self._given_as_list else [answer]
        if not all(isinstance(part, ir.Type) for part in parts):
            expected = "expected a type, a list of types or None"
            raise PassBugError(None, f"{culprit} returned {describe(answer)} for {old}: {expected}")
        if any(part.context is not old.context for part in parts):
            raise PassBugError(None, f"{culprit} returned a type of another context for {old}")
        return parts


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, ir.Operation | ir.OpView):
        return list(given.results)
    is_list = isinstance(given, Iterable | Sequence) and not isinstance(given, str | bytes | dict)
    return list(given) if is_list else [given]
