"""Has the worker run passes and programs, and turns each way of failing into a value."""

import enum
import pickle
import re
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, TypeVarTuple

from passloom.check.comparison import Observation
from passloom.check.interpreter import (
    AbortError,
    FalseFactError,
    InterpreterError,
    LimitError,
    NotCoveredError,
    UndefinedBehaviourError,
)
from passloom.check.interpreting import run_interpreted
from passloom.check.native.memory import FILLS, MalformedError
from passloom.check.native.running import RUNNING, NativeProgram, compile_program, run_natively
from passloom.check.native.supplies import GUARD_FAILED
from passloom.check.probing import find_fault
from passloom.check.sifting import Sieve, Sifted
from passloom.check.values import Value
from passloom.pipeline.source import Source
from passloom.runtime.signature import Signature
from passloom.workers import (
    Limits,
    Reply,
    Worker,
    WorkerCrashedError,
    WorkerFailedError,
    WorkerTimeoutError,
)
from passloom_plugin.core.errors import Diagnostic, PassloomError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Fate(enum.Enum):
    UNDEFINED = "has undefined behaviour"
    RACES = "has a race or a false fact"
    ASSERTED = "fails an assertion"
    OVERFLOWED = "outgrows an index width"
    UNSTABLE = "magnifies rounding errors"
    TIED = "depends on whether 0 or -0 wins a tie"
    TOO_LONG = "takes too long to interpret"
    NOT_COVERED = "cannot be interpreted"
    CANNOT_RUN = "cannot be run"
    CRASHED = "crashes"
    HUNG = "does not finish"


@dataclass(frozen=True)
class Stop:
    """A run that ended with nothing to compare."""

    fate: Fate
    reason: str
    is_native: bool = False
    ties: int = 0


Run = Observation | Stop

_FATES: dict[type[InterpreterError], Fate] = {
    UndefinedBehaviourError: Fate.UNDEFINED,
    FalseFactError: Fate.RACES,
    NotCoveredError: Fate.NOT_COVERED,
    LimitError: Fate.TOO_LONG,
}


def fate_of(run: Run) -> Fate | None:
    return run.fate if isinstance(run, Stop) else None


class Executor:
    """It serves one check."""

    def __init__(self, worker: Worker, limits: Limits, source: Source) -> None:
        self._worker, self._limits, self._source = worker, limits, source
        self._native: NativeProgram | None = None
        self._compiled: dict[NativeProgram, bool | Stop] = {}
        self._signatures = b""
        self.ran_natively = False

    def expect(self, signatures: Sequence[Signature]) -> None:
        """Names every function that may be called, so that one compilation serves them all."""
        self._signatures = pickle.dumps(signatures)

    def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> Reply[T]:
        self.drop_native_code()
        return self._worker.call(function, *arguments, limits=self._limits)

    def drop_native_code(self) -> None:
        """It may have corrupted its process, and it has leaked its results."""
        if self._native is not None:
            self._worker.restart()
        self._native = None

    def interpret(
        self,
        program: bytes,
        signature: Signature,
        inputs: Sequence[Sequence[Value]],
        step_limit: int,
        flips: int = 0,
    ) -> list[Run]:
        """A run for each input, up to the first that is not covered or too long.

        `flips` says how to break ties between 0 and -0.
        """
        call = (program, signature, inputs, step_limit, flips)
        try:
            outcomes = self._worker.call(run_interpreted, *call, limits=self._limits).value
        except WorkerFailedError as error:
            if len(inputs) > 1:  # It may be the fault of another input.
                return self.interpret(program, signature, inputs[:1], step_limit, flips)
            fate = Fate.NOT_COVERED if isinstance(error, WorkerCrashedError) else Fate.TOO_LONG
            return [Stop(fate, f"the interpreter {error.what}")]
        except PassloomError as error:
            return [Stop(Fate.CANNOT_RUN, str(error))]
        except Exception as error:
            return [Stop(Fate.NOT_COVERED, f"the interpreter raised {error!r}")]
        return [
            replace(each if isinstance(each, Observation) else self.stop(each), ties=ties)
            for each, ties in outcomes
        ]

    def needs_lowering(self, program: bytes) -> bool:
        """Whether a program that ran natively went through passloom's lowering first."""
        return self._compiled[self.compiled(program)] is True

    def compiled(self, program: bytes, *, plainly: bool = False) -> NativeProgram:
        """By the passes of `compile`; or `plainly`, also if they refuse IR that is half lowered."""
        native = NativeProgram(program, self._signatures, plainly)
        if native not in self._compiled:
            self._switch_to(native)
            self._compiled[native] = self._compile(native)
        is_refused = isinstance(self._compiled[native], Stop)
        return self.compiled(program, plainly=True) if is_refused and not plainly else native

    def probe(
        self, programs: Sequence[bytes], signature: Signature, inputs: Sequence[Sequence[Value]]
    ) -> tuple[int, int, Stop] | None:
        """The number of a program and of an input on which it is undefined, and why.

        Raises `WorkerCrashedError` if the search itself dies.
        """
        try:
            fault = self._worker.call(
                find_fault, programs, signature, inputs, limits=self._limits
            ).value
        except WorkerCrashedError:
            if self._native is None:
                raise
            self.drop_native_code()  # It may have spoiled the worker.
            return self.probe(programs, signature, inputs)
        except WorkerFailedError:
            return None  # As with any run that is too long to interpret.
        return fault and (fault.stage, fault.input, self.stop(fault.error))

    def sift(self, sieve: Sieve, inputs: Sequence[Sequence[Value]], most_steps: int) -> Sifted:
        if sieve.native:
            self._switch_to(sieve.native)
        try:
            return self._worker.call(sieve.sift, inputs, most_steps, limits=self._limits).value
        except WorkerFailedError as error:
            if isinstance(error.note, int):
                return Sifted(error.note, skipped=error.note)
            return Sifted(None, skipped=len(inputs), steps=most_steps + 1)

    def run_natively(
        self,
        program: bytes,
        signature: Signature,
        arguments: Sequence[Value],
        fill: int = FILLS[0],
        *,
        plainly: bool = False,
    ) -> Run:
        native = self.compiled(program, plainly=plainly)
        if isinstance(refusal := self._compiled[native], Stop):
            return refusal
        self._switch_to(native)
        call = (native, signature.name, arguments, fill)
        try:
            reply = self._worker.call(run_natively, *call, limits=self._limits)
        except WorkerFailedError as error:
            if error.note != RUNNING:
                return Stop(Fate.CANNOT_RUN, f"preparing the call {last_words(error)}")
            run: Run = _death(error)
        except MalformedError as error:
            run = Stop(Fate.CRASHED, str(error), is_native=True)
        except PassloomError as error:
            return Stop(Fate.CANNOT_RUN, str(error))
        else:
            run = replace(reply.value, printed=reply.stdout)
            if reply.is_stdout_cut:
                run = Stop(Fate.CANNOT_RUN, "it prints too much to compare")
        self.ran_natively = True
        return run

    def _switch_to(self, native: NativeProgram) -> None:
        if native != self._native:
            self.drop_native_code()
            self._native = native

    def _compile(self, native: NativeProgram) -> bool | Stop:
        limits = replace(
            self._limits, seconds=self._limits.seconds and max(self._limits.seconds, 60)
        )
        try:
            return self._worker.call(compile_program, native, limits=limits).value
        except WorkerFailedError as error:
            return Stop(Fate.CANNOT_RUN, f"compiling it {last_words(error)}")
        except PassloomError as error:
            return Stop(Fate.CANNOT_RUN, f"it does not compile: {error}")

    def stop(self, error: InterpreterError) -> Stop:
        if isinstance(error, AbortError):
            fate = Fate.ASSERTED if error.is_own else Fate.OVERFLOWED
        else:
            fate = _FATES[type(error)]
        reason = f"'{error.op_name}': {error.reason}" if error.op_name else error.reason
        reason = reason.replace(" at -:", f" at {self._source.name}:")
        if error.position is None:
            return Stop(fate, reason)
        diagnostic = self._source.locate(Diagnostic("note", reason, error.position))
        return Stop(fate, self._source.render(diagnostic))


def _death(error: WorkerFailedError) -> Stop:
    if isinstance(error, WorkerTimeoutError):
        return Stop(Fate.HUNG, f"it {error.what}", is_native=True)
    # `cf.assert` prints to stdout and aborts. The C library explains itself on stderr.
    is_abort = isinstance(error, WorkerCrashedError) and error.signal == signal.SIGABRT
    is_guard = error.stderr.startswith(GUARD_FAILED)
    fate = Fate.ASSERTED if is_abort and (is_guard or not error.stderr) else Fate.CRASHED
    return Stop(fate, f"it {last_words(error)}", is_native=True)


def last_words(error: WorkerFailedError) -> str:
    """How the worker ended, and the end of its stderr without the paths of LLVM's build."""
    lines = error.stderr.strip().splitlines()[-8:]
    short = (re.sub(r"^(python[\d.]*: )?/\S*/(?=[\w.]+:\d+)", "", line) for line in lines)
    return "\n".join(
        [error.what, *(line if len(line) < 500 else f"...{line[-500:]}" for line in short)]
    )
