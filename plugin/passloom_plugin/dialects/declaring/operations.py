"""The base class of a dialect's ops, with its builder and its accessors."""

import enum
import functools
import inspect
import operator
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from mlir import ir

from passloom_plugin.core.effects import Effects
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.declaring.constraints import Bindings, Instance
from passloom_plugin.dialects.declaring.fields import Field, Specifier, field_of
from passloom_plugin.dialects.declaring.layouts import Layout, MalformedError
from passloom_plugin.dialects.declaring.members import (
    check_name,
    converted,
    declaring,
    dialect_for,
    own_fields,
)
from passloom_plugin.dialects.declaring.subjects import as_attribute


class Trait(enum.Flag):
    NoMemoryEffect = enum.auto()
    AlwaysSpeculatable = enum.auto()
    Pure = NoMemoryEffect | AlwaysSpeculatable


class Operation(ir.OpView):
    """Each annotated name is a field. A subclass may define `verify`, `fold` and `interpret`."""

    OPERATION_NAME: ClassVar[str]
    definition: ClassVar[Layout]
    _dialect: ClassVar[Any]
    _fields: ClassVar[dict[str, Field]] = {}
    _traits: ClassVar[Trait] = Trait(0)
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(
        cls, name: str | None = None, dialect: Any = None, traits: Iterable[Trait] | None = None
    ) -> None:
        cls._fields = cls._fields | {each.name: each for each in _own_fields(cls)}
        for each in cls._fields.values():
            accessors = (functools.partial(access, each) for access in (_read, _write))
            setattr(cls, each.name, property(*accessors))  # type: ignore[arg-type]
        if traits is not None:
            cls._traits = functools.reduce(operator.or_, traits, Trait(0))
        if name is not None:
            cls._dialect = dialect_for(cls, dialect)
            cls.OPERATION_NAME = f"{cls._dialect.name}.{check_name(name, 'an op')}"
            cls.definition = Layout(cls.OPERATION_NAME, tuple(cls._fields.values()))
            cls.__signature__ = _signature(cls.definition)
            cls._dialect.add(cls)

    def __init__(self, *given: Any, **named: Any) -> None:
        """Builds the op at the insertion point."""
        if "definition" not in vars(type(self)):
            raise TypeError(f"{type(self).__name__} is only a base class: give it a `name=`")
        layout = self.definition
        try:
            arguments = self.__signature__.bind(*given, **named).arguments
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}{self.__signature__}: {error}") from None
        if (location := arguments.get("loc") or ir.Location.current) is None:
            raise RuntimeError("an op needs a location: pass `loc=`, or use `with location:`")
        self._dialect.load(location.context)
        try:
            with location.context:
                super().__init__(_build(layout, arguments))
        except MalformedError as error:
            raise TypeError(f"'{layout.name}' {error}") from None

    def effects(self) -> Effects:
        """Those of the op itself, apart from the ops in its regions."""
        return Effects(
            unknown=Trait.NoMemoryEffect not in self._traits,
            may_fault=Trait.Pure not in self._traits,
        )


def _own_fields(cls: type) -> Iterable[Field]:
    for name, hint in own_fields(cls, Operation, allowed=("name", "result")):
        specifier = vars(cls).get(name, Specifier())
        if not isinstance(specifier, Specifier):
            specifier = Specifier(functools.partial(_itself, specifier))
        with declaring(f"field '{name}' of {cls.__name__}"):
            yield field_of(name, hint, specifier)


def _itself(default: object) -> object:
    return default


def _signature(layout: Layout) -> inspect.Signature:
    """The fields that must be given, then those that may be, each in the order of the class."""
    sources = [each for each in layout.of_kind("operand", "attribute") if each.count == "single"]
    known = {variable.name for each in sources for variable in each.constraint.variables()}
    parameters = []
    for each in layout.of_kind("operand", "attribute", "result"):
        is_inferred = each.kind == "result" and each.count == "single"
        is_inferred = is_inferred and each.constraint.is_decided_by(known)
        if each.specifier.infer_type and not is_inferred:
            raise PassloomError(f"the type of {each} of '{layout.name}' cannot be inferred")
        may_lack = is_inferred or each.count == "optional" or each.specifier.default_factory
        parameters.append(_parameter(each.name, each.specifier.kw_only, bool(may_lack)))
    parameters += [_parameter(name, True, True) for name in ("loc", "ip")]
    return inspect.Signature(sorted(parameters, key=lambda p: (p.kind, p.default is None)))


def _parameter(name: str, kw_only: bool, may_lack: bool) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY if kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(name, kind, default=None if may_lack else inspect.Parameter.empty)


def _build(layout: Layout, arguments: dict[str, Any]) -> ir.Operation:
    contents = {
        each.name: _items(each, arguments.get(each.name))
        for each in layout.of_kind("operand", "attribute", "result")
    }
    inferred = [f for f in layout.of_kind("result") if f.count == "single" and not contents[f.name]]
    subjects = {name: list(map(_subject, items)) for name, items in contents.items()}
    bindings = layout.bind(
        {k: v for k, v in subjects.items() if k not in (f.name for f in inferred)}
    )
    contents |= {each.name: [_inferred(each, bindings)] for each in inferred}
    attributes = {
        each.name: as_attribute(item)
        for each in layout.of_kind("attribute")
        for item in contents[each.name]
    }
    lists = {}
    for kind in ("operand", "result"):
        groups = [contents[each.name] for each in layout.of_kind(kind)]
        lists[kind] = [item for group in groups for item in group]
        if name := layout.sizes_attribute(kind):
            attributes[name] = ir.DenseI32ArrayAttr.get(list(map(len, groups)))
    return ir.Operation.create(
        layout.name,
        lists["result"],
        lists["operand"],
        attributes,
        regions=len(layout.of_kind("region")),
        loc=arguments.get("loc"),
        ip=arguments.get("ip"),
    ).operation


def _inferred(field: Field, bindings: Bindings) -> Any:
    if (found := field.constraint.only(bindings)) is None:
        raise MalformedError(f"needs the type of its {field}")
    return found


def _subject(item: Any) -> Any:
    return item.type if isinstance(item, ir.Value) else item


def _items(field: Field, given: Any) -> list[Any]:
    if given is None and field.specifier.default_factory:
        given = field.specifier.default_factory()
    if given is False and field.constraint == Instance(ir.UnitAttr):
        return []
    if given is None and (field.kind != "operand" or field.count != "single"):
        return []
    if field.count != "variadic":
        return [_item(field, given)]
    if isinstance(given, ir.Operation | ir.OpView):
        given = given.results
    if not isinstance(given, Iterable | Sequence):
        raise MalformedError(f"{field} takes a list, not {type(given).__name__}")
    return [_item(field, each) for each in given]


def _item(field: Field, given: Any) -> Any:
    if field.kind == "attribute":
        return converted(given, field.constraint)
    if isinstance(given, ir.Operation | ir.OpView) and len(given.results) == 1:
        given = given.results[0]
    expected = ir.Value if field.kind == "operand" else ir.Type
    if not isinstance(given, expected):
        raise MalformedError(f"{field} takes a {expected.__name__}, not {type(given).__name__}")
    return given


def _read(field: Field, op: Operation) -> Any:
    items = op.definition.contents(op.operation, field.kind)[field.name]
    return items if field.count == "variadic" else next(iter(items), None)


def _write(field: Field, op: Operation, given: Any) -> None:
    if field.kind != "attribute":
        raise AttributeError(f"{field} cannot be set: build another op")
    if given is not None:
        op.attributes[field.name] = as_attribute(converted(given, field.constraint))
    elif field.name in op.attributes:
        del op.attributes[field.name]
