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
    InterpreterError,
    LimitError,
    NotCoveredError,
    UndefinedBehaviourError,
)
from passloom.check.interpreting import run_interpreted
from passloom.check.native.memory import MalformedError
from passloom.check.native.running import RUNNING, compile_program, run_natively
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

FILLS = (0xA5, 0x3B)
"""Two bytes for memory that native code has not written."""


class Fate(enum.Enum):
    UNDEFINED = "has undefined behaviour"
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
    NotCoveredError: Fate.NOT_COVERED,
    LimitError: Fate.TOO_LONG,
}


def fate_of(run: Run) -> Fate | None:
    return run.fate if isinstance(run, Stop) else None


class Executor:
    """It serves one check."""

    def __init__(self, worker: Worker, limits: Limits, source: Source) -> None:
        self._worker, self._limits, self._source = worker, limits, source
        self._native: bytes | None = None
        self._compiled: dict[bytes, bool | Stop] = {}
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
        return self._compiled[program] is True

    def run_natively(
        self, program: bytes, signature: Signature, arguments: Sequence[Value], fill: int = FILLS[0]
    ) -> Run:
        if program != self._native:
            self.drop_native_code()
            self._native = program
        if program not in self._compiled:
            self._compiled[program] = self._compile(program)
        if isinstance(refusal := self._compiled[program], Stop):
            return refusal
        call = (program, self._signatures, signature.name, arguments, fill)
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

    def _compile(self, program: bytes) -> bool | Stop:
        limits = replace(
            self._limits, seconds=self._limits.seconds and max(self._limits.seconds, 60)
        )
        try:
            return self._worker.call(
                compile_program, program, self._signatures, limits=limits
            ).value
        except WorkerFailedError as error:
            return Stop(Fate.CANNOT_RUN, f"compiling it {last_words(error)}")
        except PassloomError as error:
            return Stop(Fate.CANNOT_RUN, f"it does not compile: {error}")

    def stop(self, error: InterpreterError) -> Stop:
        fate = Fate.ASSERTED if error.op_name == "cf.assert" else Fate.OVERFLOWED
        fate = fate if isinstance(error, AbortError) else _FATES[type(error)]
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
    fate = Fate.ASSERTED if is_abort and not error.stderr else Fate.CRASHED
    return Stop(fate, f"it {last_words(error)}", is_native=True)


def last_words(error: WorkerFailedError) -> str:
    """How the worker ended, and the end of its stderr without the paths of LLVM's build."""
    lines = error.stderr.strip().splitlines()[-8:]
    short = (re.sub(r"^(python[\d.]*: )?/\S*/(?=[\w.]+:\d+)", "", line) for line in lines)
    return "\n".join(
        [error.what, *(line if len(line) < 500 else f"...{line[-500:]}" for line in short)]
    )
