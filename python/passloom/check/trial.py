"""What stays the same across the many checks of a campaign or a reduction."""

from dataclasses import asdict, dataclass
from typing import NamedTuple

from passloom.check.checker import Checker
from passloom.check.defaults import DEFAULT_MEMORY, DEFAULT_SECONDS, Bounds
from passloom.check.verdict import Kind, Verdict
from passloom.pipeline.steps import Step
from passloom.workers import Worker


@dataclass(frozen=True)
class Settings:
    """The arguments of a `Checker`."""

    timeout: float = DEFAULT_SECONDS
    memory: int = DEFAULT_MEMORY
    rtol: float | None = None
    atol: float | None = None

    def new_checker(self, worker: Worker | None = None) -> Checker:
        return Checker(**asdict(self), worker=worker)


@dataclass(frozen=True)
class Trial:
    """Passes, and how to check them."""

    steps: tuple[Step, ...]
    native: bool = False
    settings: Settings = Settings()
    prove: Bounds | None = None


class Symptom(NamedTuple):
    """Two failures count as the same if these agree."""

    kind: Kind
    guilty_pass: str | None
    cause: str

    @staticmethod
    def of(verdict: Verdict) -> "Symptom":
        return Symptom(verdict.kind, verdict.guilty_pass, verdict.cause)
