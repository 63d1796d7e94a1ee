"""How many wrong passes the checker finds: `python -m benchmarks.mutation_score`.

Whether a mutant changes a result is decided without the checker, by compiled kernels on matrices
far larger than its inputs.
"""

import argparse
import collections
import itertools
import multiprocessing
import random
import resource
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

import passloom
from benchmarks.mutants import Line, Mutation, Plant, lines_run_by, mutations_of, plant
from passloom.check import Checker
from passloom.workers import Limits, Worker, WorkerFailedError
from passloom_plugin.lowering.lower import Lower

_LEVELS = {
    "csr": "(i : dense, j : compressed)",
    "csc": "(j : dense, i : compressed)",
    "dcsr": "(i : compressed, j : compressed)",
    "coo": "(i : compressed(nonunique), j : singleton(soa))",
}
# A formula, its operator, and the formats of its operands and its result. "-" is dense.
_PROGRAMS = (
    *(f"ij,j->i mulf {each} - -" for each in _LEVELS),
    "ij,ij-> mulf coo - -",
    "ik,kj->ij mulf csr - -",
    "ij,ij->ij addf csr csr csr",
    "ij,ij->ij mulf dcsr csr dcsr",
    "ij,ij->ij addf csr csc coo",
    "ik,kj->ij mulf csr csr csr",
)
_MATRICES = ((1, 1.0), (7, 0.3), (37, 0.1), (37, 0.9), (420, 0.25))  # Sides and densities.
_THREADS, _SECONDS = 2, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the number of the first mutant")
    parser.add_argument("--count", type=int, default=400)
    flags, tally = parser.parse_args(), collections.Counter[str]()
    chosen = itertools.islice(enumerate(_mutants()), flags.first, flags.first + flags.count)
    with Worker(["benchmarks.mutation_score"]) as worker, Checker(timeout=_SECONDS) as checker:
        for program in _PROGRAMS if flags.first == 0 else ():  # Or an alarm would mean nothing.
            if not (verdict := checker.check(_source(program), Lower(threads=_THREADS))):
                sys.exit(f"with no mutation, [{program}] gives: {verdict}")
        for number, (mutation, program) in chosen:
            try:
                fate = worker.call(_effect, mutation, program, limits=Limits(120, None)).value
            except WorkerFailedError:
                fate = "fails to compile"
            cause = ""
            if fate == "changes a result":
                passes = Plant(mutation=mutation), Lower(threads=_THREADS), Plant()
                verdict = checker.check(_source(program), passes)
                fate, cause = "found" if verdict.is_failure else "MISSED", verdict.cause
            tally[fate] += 1
            print(f"{number:4} {fate:18} {mutation}  [{program}] {cause}", flush=True)
    print(dict(tally))


def _mutants() -> Iterator[tuple[Mutation, str]]:
    """In a fixed random order, each with one of the programs whose lowering runs its line."""
    users: dict[Line, list[str]] = {}
    for program in _PROGRAMS:
        for line in lines_run_by(lambda: _scheduled(program)):  # noqa: B023
            users.setdefault(line, []).append(program)
    files, dice = sorted({file for file, _ in users}), random.Random(0)
    run = [each for file in files for each in mutations_of(file) if (file, each.start[0]) in users]
    for each in dice.sample(run, len(run)):
        yield each, dice.choice(users[each.file, each.start[0]])


def _source(program: str) -> str:
    formula, operator, *formats = program.split()
    *inputs, output = subscripts = formula.replace("->", ",").split(",")
    loops = sorted(set("".join(inputs)))
    encodings = (
        "" if each == "-" else f", #sparse_tensor.encoding<{{map = (i, j) -> {_LEVELS[each]}}}>"
        for each in formats
    )
    a, b, c = (f"tensor<{'?x' * len(s)}f64{e}>" for s, e in zip(subscripts, encodings, strict=True))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(s)})>" for s in subscripts)
    kinds = ", ".join('"parallel"' if each in output else '"reduction"' for each in loops)
    sizes = "\n".join(
        f"%{each} = tensor.dim {'%a' if each in inputs[0] else '%b'}, "
        f"%c{inputs[each not in inputs[0]].index(each)} : {a if each in inputs[0] else b}"
        for each in output
    )
    fill = f"%start = linalg.fill ins(%zero : f64) outs(%empty : {c}) -> {c}"
    is_dense, sums = formats[-1] == "-", len(output) < len(loops)
    return f"""
    func.func @kernel(%a: {a}, %b: {b}) -> {c} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f64
      {sizes}
      %empty = tensor.empty({", ".join(f"%{each}" for each in output)}) : {c}
      {fill * is_dense}
      %c = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins(%a, %b : {a}, {b}) outs({"%start" if is_dense else "%empty"} : {c}) {{
      ^bb0(%x: f64, %y: f64, %old: f64):
        %term = arith.{operator} %x, %y : f64
        %sum = arith.addf %old, %term : f64
        linalg.yield {"%sum" if sums else "%term"} : f64
      }} -> {c}
      return %c : {c}
    }}"""


def _scheduled(program: str) -> str:
    module = passloom.Pipeline().run(_source(program))
    return str(passloom.Pipeline(Lower(threads=_THREADS, until="scheduled")).run(module))


_sound_code: dict[str, str] = {}


def _effect(mutation: Mutation, program: str) -> str:
    """In the worker."""
    plant(None)
    sound = _sound_code[program] = _sound_code.get(program) or _scheduled(program)
    plant(mutation)
    try:
        if _scheduled(program) == sound:
            return "gives the same IR"
        lower = Lower(threads=_THREADS, until="scheduled", runtime=True)
        kernel = passloom.compile(_source(program), threads=_THREADS, passes={"tensors": lower})
    except passloom.PassloomError:
        return "fails to compile"
    child = multiprocessing.get_context("fork").Process(target=_compare, args=(kernel, program))
    child.start()
    child.join(6 * _SECONDS)  # Threads that wait for each other use no time of the processor.
    child.kill()
    return "same results" if child.exitcode == 0 else "changes a result"


def _compare(kernel: Any, program: str) -> None:
    """Exits with 0 if the kernel agrees with NumPy. Whole numbers add up alike in any order."""
    resource.setrlimit(resource.RLIMIT_CPU, (_SECONDS, _SECONDS))  # A mutant may never end.
    formula, operator, *formats = program.split()
    numbers = np.random.default_rng(0)
    for side, density in _MATRICES:
        shapes = [[side] * len(each) for each in formula.partition("->")[0].split(",")]
        dense = [
            numbers.integers(1, 9, shape) * (1.0 if of == "-" else numbers.random(shape) < density)
            for shape, of in zip(shapes, formats, strict=False)
        ]
        dense = [each.astype(float) for each in dense]
        given = (
            x if of == "-" else scipy.sparse.csr_array(x)
            for x, of in zip(dense, formats, strict=False)
        )
        expected = sum(dense) if operator == "addf" else np.einsum(formula, *dense, optimize=True)
        result = kernel(*given)
        if not np.array_equal(result if formats[-1] == "-" else result.toarray(), expected):
            sys.exit(1)


if __name__ == "__main__":
    from benchmarks import mutation_score  # The worker must find the functions under this name.

    mutation_score.main()
