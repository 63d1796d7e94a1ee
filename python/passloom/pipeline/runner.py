"""Runs the steps of a pipeline, each in a `PassManager` of its own."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from mlir import ir
from mlir.passmanager import PassManager

from passloom.interrupts import allowing_interrupts, raise_held_interrupt
from passloom.pipeline.instruments import Printing, Timing
from passloom.pipeline.parsing import MLIRError, failing_as
from passloom.pipeline.progress import activity, announce_step
from passloom.pipeline.source import CompileError
from passloom.pipeline.steps import MODULE, Native, NestedSteps, Step
from passloom.pipeline.tile_text import admit_tile_ops
from passloom_plugin.core.diagnostics import PassError, blaming
from passloom_plugin.core.erasure import checked_erasure
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.passes import Pass, recording_failures
from passloom_plugin.core.registry import is_ours
from passloom_plugin.core.traversal import blocks_of, ops_of
from passloom_plugin.dialects.simplifying import simplify
from passloom_plugin.dialects.verifying import verify

Action = Callable[[ir.Operation], None]

_SIMPLIFIERS = ("canonicalize", "cse")
_MOST_ROUNDS = 10


@dataclass(frozen=True)
class Runner:
    context: ir.Context
    printing: Printing = field(default_factory=Printing)
    timing: Timing | None = None
    verify_each: bool = True

    def prepare(self, steps: Sequence[Step]) -> Action:
        """Checks every name and option, and returns what runs the steps on a module."""
        return self._sequence(steps, MODULE, is_nested=False)

    def _sequence(self, steps: Sequence[Step], anchor: str, *, is_nested: bool) -> Action:
        actions = [self._prepare(step, anchor) for step in steps]

        def run(op: ir.Operation) -> None:
            for step, action in zip(steps, actions, strict=True):
                if not is_nested:
                    announce_step(step, op)
                action(op)

        return run

    def _prepare(self, step: Step, anchor: str) -> Action:
        if isinstance(step, NestedSteps):
            return self._on_children(step)
        required = step.anchor if isinstance(step, Pass) else step.anchor(self.context)
        if required not in (None, anchor) and anchor != "any":
            if anchor != MODULE or required is None:
                raise PassloomError(f"'{step.name}' runs on '{required}', not on '{anchor}'")
            return self._on_children(NestedSteps(required, (step,)))

        manager = PassManager(anchor, self.context)
        manager.enable_verifier(self.verify_each)
        self.printing.enable(manager, step.name)
        if isinstance(step, Pass):
            wrapped = _UsersPass(inner=step, admits_tile_ops=self.verify_each)
            callback = step if is_ours(type(step)) else wrapped
            manager.add(callback, name=type(step).__name__, argument=step.name)
        else:
            step.add_to(manager)

        def run(op: ir.Operation) -> None:
            if required not in (None, op.name):
                return
            raise_held_interrupt()
            try:
                timed = self.timing.measure(step.name) if self.timing else nullcontext()
                with activity(f"the pass '{step.name}'"), timed, recording_failures() as failures:
                    self._apply(step, manager, op)
            except MLIRError:
                raise CompileError(f"the pass '{step.name}' failed") from _cause(step, failures)

        return run

    def _apply(self, step: Native | Pass, manager: PassManager, op: ir.Operation) -> None:
        failure = f"the pass '{step.name}' failed"

        def has_simplified() -> bool:
            if not (isinstance(step, Native) and step.knows_dialects and step.name in _SIMPLIFIERS):
                return False
            with failing_as(failure), checked_erasure(), allowing_interrupts():
                return simplify(op, is_cse=step.name == "cse")

        has_simplified()
        for _ in range(_MOST_ROUNDS):  # Each side may make work for the other.
            manager.run(op)
            if not has_simplified():
                break
        if self.verify_each:
            with failing_as(failure):
                verify(op)

    def _on_children(self, nest: NestedSteps) -> Action:
        # The bindings abort if a Python pass is nested in a manager, so the descent happens here.
        if nest.anchor != "any" and not self.context.is_registered_operation(nest.anchor):
            raise PassloomError(f"cannot nest passes under '{nest.anchor}': there is no such op")
        action = self._sequence(nest.steps, nest.anchor, is_nested=True)

        def run(parent: ir.Operation) -> None:
            for child in [op for block in blocks_of(parent) for op in ops_of(block)]:
                if child.name == nest.anchor or (nest.anchor == "any" and _holds_passes(child)):
                    action(child)

        return run


class _UsersPass(Pass):
    """Ctrl-C stops it at once, as it may never end."""

    inner: Pass
    admits_tile_ops: bool
    """Lets it build `arith` and `math` ops on tiles, which the verifier would reject."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.inner.name)

    def run(self, root: ir.Operation) -> None:
        with allowing_interrupts(), blaming(root.location, f"pass '{self.name}'", self.inner.run):
            self.inner.run(root)
        if self.admits_tile_ops:
            admit_tile_ops(root)


def _cause(step: Step, failures: list[BaseException]) -> BaseException | None:
    """What the pass raised, unless one of ours refused its input. Ctrl-C or an exit resumes."""
    match failures:
        case [PassError() as failure]:
            return failure.__cause__ or (None if is_ours(type(step)) else failure)
        case [Exception() as bug]:
            return bug
        case [interruption]:
            raise interruption
    return None


def _holds_passes(op: ir.Operation) -> bool:
    """Stands in for the IsolatedFromAbove trait, which the bindings do not show."""
    return op.name == MODULE or (len(op.regions) > 0 and "sym_name" in op.attributes)
