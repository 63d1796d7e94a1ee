"""Scalar ops, thread ids and shuffles give NumPy's answers on every target."""

import textwrap

import numpy as np
import pytest

import passloom
from support import scalar_cases, thread_cases
from support.cuda.driver import StandIn, assemble, needs_ptxas
from support.cuda.memory import Memory
from support.cuda.simulator import Program
from support.shaders import compile_valid

CASES = scalar_cases.cases() | thread_cases.cases()


@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(name):
    CASES[name].check(passloom.compile(CASES[name].source))


@pytest.mark.vulkan
@pytest.mark.parametrize("name", CASES)
def test_on_lavapipe(name):
    CASES[name].check(compile_valid(CASES[name].source))


@pytest.mark.parametrize("name", CASES)
def test_on_the_simulator_of_ptx(name, monkeypatch):
    StandIn().install(monkeypatch)
    CASES[name].check(passloom.compile(CASES[name].source, target="cuda"))


@needs_ptxas
@pytest.mark.parametrize("name", CASES)
def test_ptxas_accepts(name, tmp_path):
    assert "registers" in assemble(passloom.compile(CASES[name].source, target="cuda"), tmp_path)


def test_the_simulator_takes_red_and_fences():
    """LLVM does not write these for the cases above."""
    ptx = textwrap.dedent("""
        .entry count(.param .u64 to)
        {
          ld.param.u64 %rd1, [to];
          fence.acq_rel.gpu;
          red.global.add.u32 [%rd1], %laneid;
          membar.gl;
          ret;
        }""")
    memory = Memory(4096)
    total = np.int64([memory.allocate(4)])
    memory.write(total, np.uint32([0]))
    Program(ptx, "count").launch(memory, [int(total[0])], (2, 1, 1), (34, 1, 1))
    assert memory.read(total, np.dtype(np.uint32)) == 2 * (sum(range(32)) + 1)
