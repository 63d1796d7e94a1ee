"""What an annotation allows. Python checks all of it, and IRDL what it can say."""

import types
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from mlir import ir

from passloom_plugin.dialects.declaring.subjects import Subject, name_of, parameters_of, unwrapped

Bindings = dict[str, Subject]
"""What each type variable has turned out to be."""

# Later bindings have this, so that `IntegerType[32]` can stand for i32.
for _base in (ir.Type, ir.Attribute):
    if not hasattr(_base, "__class_getitem__"):
        _base.__class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[union-attr]


@dataclass
class Body:
    """The lines of one IRDL definition. A value that is used twice makes two things equal."""

    dialect: str
    lines: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def add(self, op: str) -> str:
        value = f"%{len(self.lines)}"
        self.lines.append(f"{value} = irdl.{op}")
        return value


class Constraint:
    """By itself it allows anything."""

    def accepts(self, found: Subject, bindings: Bindings) -> bool:
        return True

    def irdl(self, body: Body) -> str:
        return body.add("any")

    def only(self, bindings: Bindings) -> Subject | None:
        """The one thing that it allows, if there is just one."""
        return None

    def is_decided_by(self, variables: set[str]) -> bool:
        """Whether `only` has an answer once these are bound."""
        return False

    def variables(self) -> Iterator["Variable"]:
        return iter(())

    def __str__(self) -> str:
        return "Any"


ANYTHING = Constraint()


@dataclass(frozen=True)
class Variable(Constraint):
    name: str
    bound: Constraint

    def accepts(self, found: Subject, bindings: Bindings) -> bool:
        if self.name not in bindings and self.bound.accepts(found, bindings):
            bindings[self.name] = found
        return bindings.get(self.name) == found

    def irdl(self, body: Body) -> str:
        if self.name not in body.variables:
            body.variables[self.name] = self.bound.irdl(body)
        return body.variables[self.name]

    def only(self, bindings: Bindings) -> Subject | None:
        return bindings.get(self.name)

    def is_decided_by(self, variables: set[str]) -> bool:
        return self.name in variables

    def variables(self) -> Iterator["Variable"]:
        yield self
        yield from self.bound.variables()

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class OneOf(Constraint):
    options: tuple[Constraint, ...]

    def accepts(self, found: Subject, bindings: Bindings) -> bool:
        for option in self.options:
            if option.accepts(found, tried := dict(bindings)):
                bindings.update(tried)
                return True
        return False

    def irdl(self, body: Body) -> str:
        # IRDL refuses most other choices, as they might overlap.
        if not all(isinstance(each, Exactly) for each in self.options):
            return body.add("any")
        return body.add(f"any_of({', '.join([each.irdl(body) for each in self.options])})")

    def __str__(self) -> str:
        return " | ".join(map(str, self.options))


@dataclass(frozen=True)
class Exactly(Constraint):
    """`IntegerType[32]`, or `Literal["i32"]`. It is built late, as that needs a context."""

    source: Any

    def accepts(self, found: Subject, bindings: Bindings) -> bool:
        return found == self.only(bindings)

    def irdl(self, body: Body) -> str:
        return body.add(f"is {self}")

    def only(self, bindings: Bindings) -> Subject:
        is_text = isinstance(self.source, str)
        return unwrapped(ir.Attribute.parse(self.source) if is_text else _built(self.source))

    def is_decided_by(self, variables: set[str]) -> bool:
        return True

    def __str__(self) -> str:
        return str(self.only({}))


def _built(source: Any) -> Any:
    if (origin := typing.get_origin(source)) is None:
        return source
    make = origin.get_signless if origin is ir.IntegerType else origin.get
    return make(*map(_built, typing.get_args(source)))


@dataclass(frozen=True)
class Named(Constraint):
    """`Literal["!gpu.mma_matrix<...>"]`: a type or an attribute with any parameters."""

    name: str

    def accepts(self, found: Subject, bindings: Bindings) -> bool:
        return name_of(found) == self.name

    def irdl(self, body: Body) -> str:
        return body.add(f'base "{self.name}"')

    def __str__(self) -> str:
        return f"{self.name}<...>"


@dataclass(frozen=True)
class Instance(Constraint):
    """Of one of the bindings' classes."""

    cls: type

    def accepts(self, found: Subject, bindings: Bindings) -> bool:
        if self.cls in (ir.TypeAttr, ir.Attribute):
            return self.cls is ir.Attribute or isinstance(found, ir.Type)
        try:
            self.cls(found)  # The bindings do not cast down to each class by themselves.
        except (TypeError, ValueError):
            return False
        return True

    def irdl(self, body: Body) -> str:
        sign, key = ("!", "type_name") if issubclass(self.cls, ir.Type) else ("#", "attr_name")
        name = None if self.cls is ir.TypeAttr else getattr(self.cls, key, None)
        return body.add(f'base "{sign}{name}"' if name else "any")

    def __str__(self) -> str:
        return self.cls.__name__


@dataclass(frozen=True)
class Declared(Constraint):
    """A type or an attribute that is declared in Python."""

    cls: Any
    parameters: tuple[Constraint, ...]

    def accepts(self, found: Subject, bindings: Bindings) -> bool:
        if name_of(found) != self.cls.definition.name:
            return False
        pairs = zip(self.parameters, parameters_of(found), strict=False)
        return all(constraint.accepts(each, bindings) for constraint, each in pairs)

    def irdl(self, body: Body) -> str:
        dialect, _, name = self.cls.definition.name[1:].partition(".")
        if dialect != body.dialect:  # IRDL refers only to what it loads at the same time.
            return body.add("any")
        arguments = ", ".join([each.irdl(body) for each in self.parameters])
        return body.add(f"parametric @{dialect}::@{name}<{arguments}>")

    def only(self, bindings: Bindings) -> Subject | None:
        parameters = [each.only(bindings) for each in self.parameters]
        # Not `get`: loading a dialect into a context that has met it as an unknown one crashes.
        is_open = any(each is None for each in parameters)
        return None if is_open else self.cls.definition.instance(parameters)

    def is_decided_by(self, variables: set[str]) -> bool:
        return all(each.is_decided_by(variables) for each in self.parameters)

    def variables(self) -> Iterator[Variable]:
        return (variable for each in self.parameters for variable in each.variables())

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.parameters))
        return f"{self.cls.definition.name}{f'<{listed}>' if listed else ''}"


def constraint_of(hint: Any) -> Constraint:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return ANYTHING
    if isinstance(hint, TypeVar):
        if hint.__constraints__:
            return Variable(hint.__name__, OneOf(tuple(map(constraint_of, hint.__constraints__))))
        return Variable(hint.__name__, constraint_of(hint.__bound__ or Any))
    if origin in (typing.Union, types.UnionType):
        return OneOf(tuple(map(constraint_of, arguments)))
    if origin is Literal and all(isinstance(each, str) for each in arguments):
        listed = tuple(map(_spelled, arguments))
        return listed[0] if len(listed) == 1 else OneOf(listed)
    if not (isinstance(origin, type) and issubclass(origin, Subject)):
        raise TypeError(f"{hint!r} is no class of MLIR's types or attributes, such as IntegerAttr")
    if definition := getattr(origin, "definition", None):
        count = len(definition.parameters)
        if origin is not hint and len(arguments) != count:
            raise TypeError(f"{origin.__name__} takes {count} parameter(s), not {len(arguments)}")
        return Declared(origin, tuple(map(constraint_of, arguments or [Any] * count)))
    if origin is hint:
        return Instance(origin)
    if any(isinstance(each, TypeVar | type) for each in arguments):
        raise TypeError(f"{hint!r} must be exact: use {origin.__name__}, and a `verify` method")
    return Exactly(hint)


def _spelled(text: str) -> Constraint:
    return Named(text.removesuffix("<...>")) if text.endswith("<...>") else Exactly(text)


def mismatch(constraint: Constraint, found: Subject, bindings: Bindings) -> str | None:
    """The end of a sentence about a field, if it is not what it must be."""
    before = dict(bindings)
    if constraint.accepts(unwrapped(found), bindings):
        return None
    if constraint.is_decided_by(set(before)):
        return f"must be {constraint.only(before)}, but is {found}"
    if isinstance(constraint, Variable):
        constraint = constraint.bound
    meanings = {each: before.get(each.name) or each.bound for each in constraint.variables()}
    where = [f" where {each} is {x}" for each, x in meanings.items() if type(x) is not Constraint]
    return f"must be {constraint}{' and'.join(where)}, but is {found}"
