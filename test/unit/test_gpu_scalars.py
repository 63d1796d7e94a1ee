"""Scalar ops, thread ids and shuffles give NumPy's answers on every target."""

import pytest

import passloom
from support import scalar_cases, thread_cases
from support.cuda.driver import StandIn, assemble, needs_ptxas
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
