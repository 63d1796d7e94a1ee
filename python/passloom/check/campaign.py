"""Checks many generated programs, on several cores, and groups what goes wrong by its cause."""

import collections
import functools
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from passloom.check.checker import Checker
from passloom.check.generate import FAMILIES, GeneratedProgram, generate
from passloom.check.trial import Settings, Symptom, Trial
from passloom.check.verdict import Kind, Verdict
from passloom.workers import Worker


@dataclass(frozen=True)
class Finding:
    program: GeneratedProgram
    verdict: Verdict


@dataclass
class SymptomGroup:
    """The programs that have one symptom."""

    smallest: Finding
    seeds: list[int] = field(default_factory=list)


@dataclass
class Tally:
    """It does not depend on the order in which the findings come."""

    kinds: collections.Counter[Kind] = field(default_factory=collections.Counter)
    changed: int = 0
    native: int = 0
    _groups: dict[Symptom, SymptomGroup] = field(default_factory=dict)

    def add(self, finding: Finding) -> None:
        verdict = finding.verdict
        self.kinds[verdict.kind] += 1
        self.changed += verdict.changed
        self.native += verdict.ran_natively
        if not verdict:
            group = self._groups.setdefault(Symptom.of(verdict), SymptomGroup(finding))
            group.smallest = min(group.smallest, finding, key=_size)
            group.seeds.append(finding.program.seed)

    @property
    def groups(self) -> list[SymptomGroup]:
        """Wrong answers first, and "cannot tell" last; within a kind, the largest first."""
        return sorted(self._groups.values(), key=_rank)

    @property
    def failures(self) -> int:
        return sum(count for kind, count in self.kinds.items() if kind.exit_code == 1)

    @property
    def exit_code(self) -> int:
        return 1 if self.failures else max(kind.exit_code for kind in self.kinds)


def _size(finding: Finding) -> tuple[int, int]:
    return len(finding.program.text), finding.program.seed


def _rank(group: SymptomGroup) -> tuple[int, int, int]:
    return list(Kind).index(group.smallest.verdict.kind), -len(group.seeds), min(group.seeds)


@dataclass(frozen=True)
class Campaign:
    trial: Trial
    families: Sequence[str] = FAMILIES
    all_inputs: bool = False

    def run(self, seeds: Iterable[int], jobs: int = 1) -> Iterator[Finding]:
        """Yields the finding of each seed as soon as it is known."""
        if jobs > 1:
            yield from self._run_in_processes(iter(seeds), jobs)
            return
        with self.trial.settings.new_checker() as checker:
            yield from (self._examine(seed, checker) for seed in seeds)

    def _run_in_processes(self, seeds: Iterator[int], jobs: int) -> Iterator[Finding]:
        """Threads alone would take turns, as much of a check is Python outside its worker."""
        lock, stopped = threading.Lock(), threading.Event()
        outcomes: queue.SimpleQueue[Finding | BaseException | None] = queue.SimpleQueue()

        def next_seed() -> int | None:
            with lock:
                return None if stopped.is_set() else next(seeds, None)

        def job() -> None:
            try:
                with Worker([__name__], knows_dialects=True) as worker:
                    for seed in iter(next_seed, None):
                        outcomes.put(worker.call(self._examine, seed).value)
            except BaseException as error:
                outcomes.put(error)
            outcomes.put(None)

        for _ in range(jobs):
            threading.Thread(target=job, daemon=True).start()
        try:
            for _ in range(jobs):
                for outcome in iter(outcomes.get, None):
                    if isinstance(outcome, BaseException):
                        raise outcome
                    yield outcome
        finally:
            stopped.set()

    def _examine(self, seed: int, checker: Checker | None = None) -> Finding:
        trial = self.trial
        checker = checker or _checker_of_this_process(trial.settings)
        try:
            program = generate(seed, self.families)
            verdict = checker.check(
                program.text,
                trial.steps,
                seed=seed,
                native=trial.native,
                quick=not self.all_inputs,
                prove=trial.prove or False,
            )
        except Exception as error:
            error.add_note(f"The program's seed was {seed}.")
            raise
        return Finding(program, verdict)


_checker_of_this_process = functools.cache(Settings.new_checker)
