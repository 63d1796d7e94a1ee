"""Checks many generated programs, on several cores, and groups what goes wrong by its cause."""

import collections
import functools
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from passloom.check.checker import Checker
from passloom.check.generate import FAMILIES, Program, generate
from passloom.check.trial import Settings, Symptom, Trial
from passloom.check.verdict import Kind, Verdict
from passloom.workers import Worker


@dataclass(frozen=True)
class Finding:
    program: Program
    verdict: Verdict


@dataclass
class Group:
    """The programs that have one symptom."""

    smallest: Finding
    seeds: list[int] = field(default_factory=list)


@dataclass
class Tally:
    """It does not depend on the order in which the findings come."""

    kinds: collections.Counter[Kind] = field(default_factory=collections.Counter)
    changed: int = 0
    native: int = 0
    _groups: dict[Symptom, Group] = field(default_factory=dict)

    def add(self, finding: Finding) -> None:
        verdict = finding.verdict
        self.kinds[verdict.kind] += 1
        self.changed += verdict.changed
        self.native += verdict.ran_natively
        if verdict.kind is not Kind.SAME:
            group = self._groups.setdefault(Symptom.of(verdict), Group(finding))
            group.smallest = min(group.smallest, finding, key=_size)
            group.seeds.append(finding.program.seed)

    @property
    def groups(self) -> list[Group]:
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


def _rank(group: Group) -> tuple[int, int, int]:
    return list(Kind).index(group.smallest.verdict.kind), -len(group.seeds), min(group.seeds)


def run_campaign(
    trial: Trial, seeds: Iterable[int], families: Sequence[str] = FAMILIES, jobs: int = 1
) -> Iterator[Finding]:
    """Yields the finding of each seed as soon as it is known."""
    if jobs == 1:
        with trial.settings.new_checker() as checker:
            yield from (_examine(checker, trial, seed, families) for seed in seeds)
        return

    # Each job is a process, as much of a check is Python, which threads would take turns at.
    pending, lock, stopped = iter(seeds), threading.Lock(), threading.Event()
    outcomes: queue.SimpleQueue[Finding | BaseException | None] = queue.SimpleQueue()

    def next_seed() -> int | None:
        with lock:
            return None if stopped.is_set() else next(pending, None)

    def job() -> None:
        try:
            with Worker([__name__]) as worker:
                for seed in iter(next_seed, None):
                    outcomes.put(worker.call(_examine_in_job, trial, seed, families).value)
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


def _examine(checker: Checker, trial: Trial, seed: int, families: Sequence[str]) -> Finding:
    try:
        program = generate(seed, families)
        verdict = checker.check(program.text, trial.steps, seed=seed, native=trial.native)
    except Exception as error:
        error.add_note(f"The program's seed was {seed}.")
        raise
    return Finding(program, verdict)


_job_checker = functools.cache(Settings.new_checker)


def _examine_in_job(trial: Trial, seed: int, families: Sequence[str]) -> Finding:
    return _examine(_job_checker(trial.settings), trial, seed, families)
