"""Ctrl-C arrives as itself, and leaves nothing behind."""

import signal
from pathlib import Path

import numpy as np
import pytest

import passloom
from passloom.interrupts import holding_interrupts
from passloom_plugin import Pass
from passloom_plugin.core import pattern_sets
from passloom_plugin.schedule.fusion import FuseLoops
from support.memory import bytes_in_use

SPMV = Path(__file__).parents[2] / "examples" / "spmv.mlir"
SIZE = 1 << 20


@pytest.fixture(autouse=True, params=[signal.SIGINT, signal.SIGUSR1], ids=lambda each: each.name)
def number(request):
    before = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    assert signal.signal(request.param, before) is signal.default_int_handler


@pytest.mark.parametrize("succeeds", [True, False])
def test_an_interrupted_call_frees_its_results(number, succeeds):
    kernel = passloom.compile("""
        !T = tensor<?xf64>
        func.func private @raise(i32) -> i32
        func.func @f(%signal: i32, %succeeds: i1, %x: !T) -> (!T, !T, !T, !T) {
          %sum = arith.addf %x, %x : !T
          %square = arith.mulf %x, %x : !T
          %0 = call @raise(%signal) : (i32) -> i32
          cf.assert %succeeds, "it fails"
          return %sum, %x, %square, %sum : !T, !T, !T, !T
        }""")
    x = np.full(SIZE, 3.0)
    assert [each[-1] for each in kernel(0, True, x)] == [6, 3, 9, 6]
    before = bytes_in_use()
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            kernel(number, succeeds, x)
    assert bytes_in_use() - before < SIZE


class Finalizer:
    """Python ignores what `__del__` raises."""

    def __init__(self, number):
        self.number = number

    def __del__(self):
        signal.raise_signal(self.number)


def compile_here(number):
    """Only `einsum` compiles in this process. No other test asks for so many threads."""
    passloom.einsum("ij,j", np.eye(2), np.ones(2), threads=500 + number)


def test_a_compile_stops_at_an_interrupt_in_a_finalizer(number, monkeypatch):
    monkeypatch.setattr(FuseLoops, "run", lambda *_: Finalizer(number))
    with pytest.raises(KeyboardInterrupt):
        compile_here(number)


def test_a_compile_stops_at_an_interrupt_in_a_callback(number, monkeypatch):
    signals, declines = [number], pattern_sets._declines

    def interrupted(*arguments):
        if signals:
            signal.raise_signal(signals.pop())
        return declines(*arguments)

    monkeypatch.setattr(pattern_sets, "_declines", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compile_here(number)
    assert passloom.compile(SPMV)([[1, 2]], [3, 4]).tolist() == [11]


def test_a_users_pass_stops_at_once_even_inside_a_walk(number):
    reached = []

    class Endless(Pass):
        name = "endless"

        def run(self, root):
            root.walk(lambda _: reached.append(signal.raise_signal(number)))

    with pytest.raises(KeyboardInterrupt):
        passloom.Pipeline(Endless()).run(SPMV)
    assert not reached


def test_a_second_interrupt_does_not_wait(number):
    survived = 0
    with pytest.raises(KeyboardInterrupt), holding_interrupts():
        for _ in range(3):
            signal.raise_signal(number)
            survived += 1
    assert survived == 1
