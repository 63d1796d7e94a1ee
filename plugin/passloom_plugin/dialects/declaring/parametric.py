"""The base classes of a dialect's types and attributes."""

import functools
import inspect
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from mlir import ir

from passloom_plugin.core import registry
from passloom_plugin.dialects.declaring.constraints import (
    ANYTHING,
    Bindings,
    Body,
    Constraint,
    Exactly,
    OneOf,
    constraint_of,
    mismatch,
)
from passloom_plugin.dialects.declaring.members import (
    check_name,
    converted,
    declaring,
    dialect_for,
    objection,
    own_fields,
)
from passloom_plugin.dialects.declaring.subjects import (
    Subject,
    name_of,
    parameters_of,
    parse_subject,
)


@dataclass(frozen=True)
class Parametric:
    """The definition of a type or an attribute."""

    name: str
    """With its sign and its dialect, as in `!loom.dnvec`."""
    parameters: dict[str, Constraint]

    def problem_with(self, values: list[Subject]) -> str | None:
        if len(values) != len(self.parameters):
            return f"takes {len(self.parameters)} parameter(s), not {len(values)}"
        bindings = Bindings()
        for (key, constraint), value in zip(self.parameters.items(), values, strict=True):
            if problem := mismatch(constraint, value, bindings):
                return f"parameter '{key}' {problem}"
        return None

    def irdl(self, body: Body) -> str:
        """Adds the lines of the definition, and returns its head."""
        listed = [f"{key}: {self._stated(key)[0].irdl(body)}" for key in self.parameters]
        if listed:
            body.lines.append(f"irdl.parameters({', '.join(listed)})")
        kind = "type" if self.name.startswith("!") else "attribute"
        return f"irdl.{kind} @{self.name.partition('.')[2]}"

    def attach(self, cls: type) -> None:
        """The bindings cast by a type id, which only an instance tells."""
        example = self.instance([self._stated(key)[1] for key in self.parameters])
        ir.register_type_caster(example.typeid, replace=True)(_cast)

    def instance(self, values: list[Any]) -> Subject:
        return parse_subject(f"{self.name}<{', '.join(map(str, values))}>" if values else self.name)

    def _stated(self, key: str) -> tuple[Constraint, str]:
        """What IRDL is told of a parameter, which is only what we can give an example of."""
        constraint = self.parameters[key]
        first = constraint.options[0] if isinstance(constraint, OneOf) else constraint
        return (constraint, str(first)) if isinstance(first, Exactly) else (ANYTHING, "unit")


def class_of(subject: Subject) -> Any:
    """None if no Python class declares it."""
    name = name_of(subject)
    return registry.dialect_member(name[1:].partition(".")[0], name)


def _cast(plain: Subject) -> Any:
    """It goes by the name, as a context that has ended leaves its type ids to others."""
    return cls(plain) if (cls := class_of(plain)) else plain


def _declare(cls: Any, base: type, sign: str, name: str | None, dialect: Any) -> None:
    own = {}
    for key, hint in own_fields(cls, base, allowed=("type",)):
        with declaring(f"parameter '{key}' of {cls.__name__}"):
            own[key] = constraint_of(hint)
    cls._parameters = cls._parameters | own
    for number, key in enumerate(cls._parameters):
        setattr(cls, key, property(functools.partial(_parameter, number)))
    if name is not None:
        cls._dialect = dialect_for(cls, dialect)
        full_name = f"{cls._dialect.name}.{check_name(name, 'a type or an attribute')}"
        setattr(cls, "type_name" if sign == "!" else "attr_name", full_name)
        cls.definition = Parametric(sign + full_name, cls._parameters)
        cls._dialect.add(cls)


def _parameter(number: int, subject: Subject) -> Subject:
    return parameters_of(subject)[number]


def _get(cls: Any, given: tuple[object, ...], context: Any, named: dict[str, object]) -> Any:
    definition: Parametric = cls.definition
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(key, kind) for key in definition.parameters])
    arguments = signature.bind(*given, **named).arguments
    owners = (each.context for each in arguments.values() if isinstance(each, Subject))
    if (context := context or next(owners, ir.Context.current)) is None:
        raise RuntimeError("this needs an MLIR context: pass `context=`, or use `with context:`")
    with context:
        cls._dialect.load()
        values = [converted(arguments[key], each) for key, each in definition.parameters.items()]
        if (problem := definition.problem_with(values)) is None:
            made = cls(definition.instance(values))
            if (problem := objection(getattr(made, "verify", None))) is None:
                return made
    raise TypeError(f"'{definition.name}' {problem}")


def _check_cast(subject: Any) -> None:
    if name_of(subject) != subject.definition.name:
        raise ValueError(f"cannot cast {subject} to {subject.definition.name}")


# The bindings allow no second base class, so these two repeat their methods.
class Type(ir.Type):
    """Each annotated name is a parameter."""

    definition: ClassVar[Parametric]
    _parameters: ClassVar[dict[str, Constraint]] = {}
    params = property(parameters_of)

    def __init_subclass__(cls, name: str | None = None, dialect: Any = None) -> None:
        _declare(cls, Type, "!", name, dialect)

    def __init__(self, of: ir.Type) -> None:
        super().__init__(of)
        _check_cast(self)

    @classmethod
    def get(cls, *given: object, context: ir.Context | None = None, **named: object) -> Self:
        """Takes the parameters in order, or by name."""
        return _get(cls, given, context, named)  # type: ignore[no-any-return]


class Attribute(ir.Attribute):
    """Each annotated name is a parameter."""

    definition: ClassVar[Parametric]
    _parameters: ClassVar[dict[str, Constraint]] = {}
    params = property(parameters_of)

    def __init_subclass__(cls, name: str | None = None, dialect: Any = None) -> None:
        _declare(cls, Attribute, "#", name, dialect)

    def __init__(self, attribute: ir.Attribute) -> None:
        super().__init__(attribute)
        _check_cast(self)

    @classmethod
    def get(cls, *given: object, context: ir.Context | None = None, **named: object) -> Self:
        """Takes the parameters in order, or by name."""
        return _get(cls, given, context, named)  # type: ignore[no-any-return]
