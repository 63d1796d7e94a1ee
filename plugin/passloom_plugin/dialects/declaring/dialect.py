"""The base class of dialects."""

import functools
import sys
import textwrap
import types
from typing import Any, ClassVar

from mlir import ir

from passloom_plugin.core import registry
from passloom_plugin.core.diagnostics import blaming, describe
from passloom_plugin.core.effects import Effects, declare_effects
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.declaring import operations, parametric
from passloom_plugin.dialects.declaring.constraints import Body
from passloom_plugin.dialects.declaring.loading import load_irdl, loaded_in
from passloom_plugin.dialects.declaring.members import check_name, declaring


class Dialect:
    """Subclassing it with `name=` registers a dialect. Its members derive from its own bases."""

    name: ClassVar[str]
    DIALECT_NAMESPACE: ClassVar[str]
    members: ClassVar[dict[str, Any]]
    """By their names in the IR. Adding one makes a new dict."""

    Operation = operations.Operation
    Type = parametric.Type
    Attribute = parametric.Attribute

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is None:
            return
        cls.name = cls.DIALECT_NAMESPACE = check_name(name, "a dialect")
        cls.members = {}
        for base in (operations.Operation, parametric.Type, parametric.Attribute):
            own: Any = types.new_class(base.__name__, (base,))
            own._dialect, own.__module__ = cls, cls.__module__
            own.__qualname__ = f"{cls.__qualname__}.{base.__name__}"
            setattr(cls, base.__name__, own)
        registry.register_dialect(cls)

    @classmethod
    def add(cls, member: Any) -> None:
        name = member.definition.name
        for other_name, other in cls.members.items():
            # The same class may come again, from a notebook's cell.
            is_same = other_name == name and registry.origin(other) == registry.origin(member)
            if other_name.lstrip("!#") == name.lstrip("!#") and not is_same:
                raise PassloomError(
                    f"the name '{name.lstrip('!#')}' is taken by {other.__name__}: "
                    "in IRDL, no two ops, types or attributes share one"
                )
        cls.members = cls.members | {name: member}

    @classmethod
    def load(cls, context: ir.Context | None = None) -> None:
        """For a context of your own, by default the current one. A second call does nothing."""
        if (context := context or ir.Context.current) is None:
            raise RuntimeError("this needs an MLIR context: pass one, or use `with context:`")
        loaded = loaded_in(context).get(cls.name)
        if loaded is not None and loaded.members is cls.members:
            return
        with context, ir.Location.unknown():
            load_irdl(context, cls.name, cls.irdl(), cls.members)
            # The bindings look for classes only in a dialect whose module they can import.
            module = f"mlir.dialects.{cls.name}"
            sys.modules.setdefault(module, types.ModuleType(module))
            for name, member in cls.members.items():
                member.definition.attach(member)
                if issubclass(member, operations.Operation):
                    declare_effects(name, _effects)

    @classmethod
    def irdl(cls) -> str:
        """The definition as `mlir-opt --irdl-file` reads it."""
        return _comment(cls) + _irdl(cls.name, tuple(cls.members.values()))


@functools.lru_cache(maxsize=32)
def _irdl(name: str, members: tuple[Any, ...]) -> str:
    with ir.Context.current or ir.Context(), ir.Location.unknown():
        definitions = "\n".join(_definition(name, member) for member in members)
    return f"irdl.dialect @{name} {{\n{textwrap.indent(definitions, '  ')}}}\n"


def _definition(dialect: str, member: Any) -> str:
    body = Body(dialect)
    with declaring(member.__name__):
        head = member.definition.irdl(body)
    lines = "".join(f"  {line}\n" for line in body.lines)
    return f"{_comment(member)}{head} {{\n{lines}}}\n"


def _comment(cls: type) -> str:
    return "".join(f"// {line}\n" for line in (cls.__doc__ or "").strip().splitlines()[:1])


def _effects(op: ir.Operation) -> Effects:
    view: Any = op.opview
    with blaming(op.location, f"'effects' of '{op.name}'", view.effects):
        effects = view.effects()
        if not isinstance(effects, Effects):
            raise TypeError(f"expected Effects, got {describe(effects)}")
        for listed in effects.reads, effects.writes, effects.allocates, effects.frees:
            if isinstance(listed, ir.Value) or not all(isinstance(x, ir.Value) for x in listed):
                raise TypeError(f"Effects takes lists of values, not {describe(listed)}")
    return effects
