"""A pass's dataclass fields as `mlir-opt` options: `name=value`, separated by spaces."""

import dataclasses
import functools
import re
import typing
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from passloom_plugin.core.errors import PassloomError

T = TypeVar("T")

_annotations_of: Any = functools.lru_cache(typing.get_type_hints)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_CLOSERS = {"{": "}", "(": ")", "[": "]", '"': '"', "'": "'"}


def option(default: T, help: str, *, minimum: int | None = None) -> T:
    """Declares an option, whose type is the field's annotation."""
    return dataclasses.field(default=default, metadata={"help": help, "minimum": minimum})


@dataclasses.dataclass(frozen=True)
class Option:
    field: str
    annotation: Any
    default: object
    help: str
    minimum: int | None

    @property
    def name(self) -> str:
        return self.field.replace("_", "-")

    @property
    def placeholder(self) -> str:
        return _describe(self.annotation)

    def parse(self, text: str) -> object:
        try:
            value = _parse(self.annotation, text)
        except (KeyError, ValueError):
            raise PassloomError(
                f"option '{self.name}' takes <{self.placeholder}>, not '{text}'"
            ) from None
        items = value if isinstance(value, tuple) else (value,)
        if self.minimum is not None and any(item < self.minimum for item in items):
            raise PassloomError(f"option '{self.name}' must be at least {self.minimum}, not {text}")
        return value


def options_of(cls: type[Any]) -> list[Option]:
    annotations = _annotations_of(cls)
    return [
        Option(
            field.name,
            annotations[field.name],
            field.default,
            field.metadata.get("help", ""),
            field.metadata.get("minimum"),
        )
        for field in dataclasses.fields(cls)
    ]


def parse_options(cls: type[Any], text: str) -> dict[str, object]:
    """The keyword arguments for `cls` that `text` spells."""
    known = {declared.name: declared for declared in options_of(cls)}
    values = {}
    for assignment in filter(None, split_outside_brackets(text, " \t\n")):
        name, equals, value = assignment.partition("=")
        if name not in known:
            choices = f"its options are {', '.join(known)}" if known else "it has none"
            raise PassloomError(f"no option '{name}': {choices}")
        if not equals and known[name].annotation is not bool:
            raise PassloomError(f"option '{name}' needs a value")
        values[known[name].field] = known[name].parse(value if equals else "true")
    for declared in known.values():
        if declared.default is dataclasses.MISSING and declared.field not in values:
            raise PassloomError(f"option '{declared.name}' is required")
    return values


def spell(value: object) -> str:
    """An option's value as `parse_options` reads it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        items = ",".join(map(spell, value))
        return f"{{{items}}}" if items.startswith(("'", '"')) else items
    text = str(value)
    if text and not re.search(r"""[][\s,{}()'"]""", text):
        return text
    return f"'{text}'" if '"' in text else f'"{text}"'


def split_outside_brackets(text: str, separators: str) -> Iterator[str]:
    """Splits `text` at separators that no bracket or quote encloses."""
    awaited: list[str] = []
    start = 0
    for at, character in enumerate(text):
        if awaited and character == awaited[-1]:
            awaited.pop()
        elif awaited and awaited[-1] in "\"'":
            continue
        elif character in _CLOSERS:
            awaited.append(_CLOSERS[character])
        elif character in _CLOSERS.values():
            raise PassloomError(f"unexpected '{character}' in '{text}'")
        elif not awaited and character in separators:
            yield text[start:at]
            start = at + 1
    if awaited:
        raise PassloomError(f"missing '{awaited[-1]}' in '{text}'")
    yield text[start:]


def _parse(annotation: Any, text: str) -> Any:
    text = _unwrapped(text)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is tuple:
        items = map(str.strip, split_outside_brackets(text, ","))
        return tuple(_parse(arguments[0], item) for item in items if item)
    if origin is Literal:
        return {_unwrapped(spell(choice)): choice for choice in arguments}[text]
    return _BOOLEANS[text.lower()] if annotation is bool else annotation(text)


def _unwrapped(text: str) -> str:
    """Without quotes or braces around all of it, which those of `"a","b"` are not."""
    is_wrapped = text[:1] + text[-1:] in ('""', "''", "{}")
    return text[1:-1] if is_wrapped and len(list(split_outside_brackets(text, ","))) == 1 else text


def _describe(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is tuple:
        return f"{_describe(arguments[0])},..."
    if origin is Literal:
        return "|".join(map(spell, arguments))
    if annotation in (bool, int, float, str):
        return str(annotation.__name__)
    raise PassloomError(
        f"an option is a bool, int, float, str, Literal or tuple of these, not {annotation}"
    )
