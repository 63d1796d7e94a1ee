"""The greedy search: it takes each smaller example that still fails, until there is none."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from passloom.check.reduce.candidates import MOVES, Example, next_candidate
from passloom.check.reduce.data import simpler_arguments
from passloom.check.reduce.draft import Move
from passloom.workers import Limits, Worker, WorkerFailedError

Test = Callable[[Example], Example | None]
"""The example, with the arguments on which it fails, if it fails in the way that is wanted."""

_EDIT_LIMITS = Limits(seconds=60)


def shrink(example: Example, test: Test, worker: Worker) -> Iterator[Example]:
    """Yields the best example so far after every try, so that the caller may stop at any time."""
    search = _Search(example, test, worker)
    before = None
    while search.best is not before:
        before = search.best
        for move in MOVES:
            yield from search.edit_program(move)
        yield from search.edit_data()


class _Search:
    def __init__(self, example: Example, test: Test, worker: Worker) -> None:
        self.best, self._test, self._worker = example, test, worker
        self._tried: set[bytes] = set()

    def edit_program(self, move: Move) -> Iterator[Example]:
        attempt = 0
        while found := self._candidate(move, attempt):
            attempt, candidate = found
            # After a success, the same edit's number names the next thing to try.
            attempt = attempt - attempt % 2 if self._accepts(candidate) else attempt + 1
            yield self.best

    def edit_data(self) -> Iterator[Example]:
        attempt = 0
        while arguments := next(
            islice(simpler_arguments(self.best.arguments or ()), attempt, None), None
        ):
            attempt += not self._accepts(replace(self.best, arguments=arguments))
            yield self.best

    def _candidate(self, move: Move, start: int) -> tuple[int, Example] | None:
        while True:
            try:
                call = self._worker.call
                return call(next_candidate, self.best, move, start, limits=_EDIT_LIMITS).value
            except WorkerFailedError as failure:
                if not isinstance(failure.note, int):
                    raise
                start = failure.note + 1  # MLIR aborted on that edit.

    def _accepts(self, candidate: Example) -> bool:
        digest = hashlib.sha256(pickle.dumps(candidate)).digest()
        if digest in self._tried:
            return False
        self._tried.add(digest)
        failing = self._test(candidate)
        self.best = failing or self.best
        return failing is not None
