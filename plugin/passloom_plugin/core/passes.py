"""The base classes of passes. Subclassing one with `name=` registers it."""

import dataclasses
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Self, dataclass_transform

from mlir import ir
from mlir.passmanager import ExternalPass

from passloom_plugin.core import registry
from passloom_plugin.core.diagnostics import PassBugError, PassError, blame, report
from passloom_plugin.core.erasure import checked_erasure
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.options import options_of, parse_options, spell
from passloom_plugin.core.tracebacks import our_frames, users_frames

_failures: ContextVar[list[BaseException] | None] = ContextVar("passloom_failures", default=None)


@contextmanager
def recording_failures() -> Iterator[list[BaseException]]:
    """The exceptions of the passes in the block, which cannot cross MLIR's pass manager."""
    failures: list[BaseException] = []
    token = _failures.set(failures)
    try:
        yield failures
    finally:
        _failures.reset(token)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Registered:
    """A frozen dataclass whose fields are its options and whose docstring is its help."""

    name: ClassVar[str]
    anchor: ClassVar[str | None] = None
    help: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, anchor: str | None = None) -> None:
        cls.help = inspect.cleandoc(cls.__doc__ or "")
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        cls.anchor = anchor or cls.anchor
        if name is not None:
            cls.name = name
            for declared in options_of(cls):
                _ = declared.placeholder  # Rejects an unsupported type now, not at first use.
            registry.register(name, cls)

    @classmethod
    def from_options(cls, text: str) -> Self:
        try:
            values: dict[str, Any] = parse_options(cls, text)
            return cls(**values)
        except (PassloomError, ValueError) as error:
            raise PassloomError(f"{cls.name}: {error}") from None

    def __str__(self) -> str:
        changed = " ".join(
            f"{declared.name}={spell(getattr(self, declared.field))}"
            for declared in options_of(type(self))
            if getattr(self, declared.field) != declared.default
        )
        return f"{self.name}{{{changed}}}" if changed else self.name


class Pass(Registered, ABC):
    """A pass written in Python. `anchor=` restricts it to one kind of op, such as `func.func`."""

    @abstractmethod
    def run(self, root: ir.Operation) -> None:
        """Transforms what is inside `root`. Raise `PassError` to fail."""

    def __call__(self, root: ir.Operation, native: ExternalPass) -> None:
        """The callback for `PassManager.add`. An exception that left it would corrupt MLIR."""
        with root.context, root.location:
            try:
                with checked_erasure():
                    self.run(root.operation)
            except BaseException as error:
                report(self._blamed(root, error).diagnostic)
                if (failures := _failures.get()) is not None:
                    failures.append(error)
            else:
                return
        native.signal_pass_failure()

    def _blamed(self, root: ir.Operation, error: BaseException) -> PassError:
        culprit = f"pass '{self.name}'"
        if not isinstance(error, Exception):
            return PassBugError(root, f"{culprit} stopped: {error!r}", *users_frames(error))
        failure = blame(root.location, culprit, error, self.run)
        if failure.diagnostic.fault and failure.__cause__ and not failure.lines:
            failure.lead_to(our_frames(failure.__cause__))
        return failure


class PassGroup(Registered, ABC):
    """One name for a sequence of passes."""

    @abstractmethod
    def members(self) -> Sequence["str | Pass | PassGroup"]:
        """The passes in order: instances, or pipeline text such as `func.func(cse)`."""
