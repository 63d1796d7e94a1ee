"""What the ops, types and attributes of a dialect share."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from mlir import ir

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.declaring.constraints import Constraint, Instance
from passloom_plugin.dialects.declaring.subjects import Subject, as_subject


def check_name(name: str, of: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise PassloomError(
            f"'{name}' cannot name {of}: use lowercase letters, digits and single underscores"
        )
    return name


def own_fields(cls: type, base: type, allowed: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """The annotations of `cls` itself. None may hide a member of `base`, but those `allowed`."""
    for name, hint in inspect.get_annotations(cls, eval_str=True).items():
        if getattr(hint, "__origin__", hint) is ClassVar:
            continue
        if name not in allowed and (hasattr(base, name) or name in _RESERVED):
            raise PassloomError(f"'{name}' cannot name a field of {cls.__name__}: it is taken")
        yield check_name(name, f"a field of {cls.__name__}"), hint


_RESERVED = ("loc", "ip", "definition", "verify", "fold", "interpret", "effects")


@contextmanager
def declaring(what: str) -> Iterator[None]:
    """Says where a wrong annotation is."""
    try:
        yield
    except (TypeError, ValueError, ir.MLIRError) as error:  # type: ignore[attr-defined]
        raise PassloomError(f"{what}: {error}") from None


def dialect_for(cls: type, stated: Any) -> Any:
    if (dialect := stated or getattr(cls, "_dialect", None)) is None:
        raise PassloomError(f"{cls.__name__} has no dialect: derive it from one's own base class")
    return dialect


def converted(given: object, constraint: Constraint) -> Subject:
    """A Python value becomes an attribute of the class that is wanted, if it plainly can."""
    wanted: Any = constraint.cls if isinstance(constraint, Instance) else None
    match given:
        case True if wanted is ir.UnitAttr:
            return ir.UnitAttr.get()
        case int() if wanted is ir.FloatAttr:
            return as_subject(float(given))
        case str() if wanted in (ir.FlatSymbolRefAttr, ir.SymbolRefAttr):
            return ir.FlatSymbolRefAttr.get(given)
        case list() | tuple() if wanted and re.fullmatch(r"Dense\w+ArrayAttr", wanted.__name__):
            return wanted.get(list(given))  # type: ignore[no-any-return]
    return as_subject(given)


def objection(verify: Callable[[], object] | None) -> str | None:
    """What an author's `verify` method holds against an op, a type or an attribute."""
    answer = None if verify is None else verify()
    if answer is None or isinstance(answer, str):
        return answer
    return None if answer else "is refused by its `verify` method"
