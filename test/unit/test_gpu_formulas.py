"""Generated kernels, on each thing that can run or assemble them without a GPU."""

import re
from collections import Counter

import numpy as np
import pytest

import passloom
from support.cuda.driver import StandIn, assemble, needs_ptxas
from support.cuda.simulator import Warp
from support.gpu_formulas import FORMULAS, FUSED, SDDMM, SPMM, SPMV, Formula, sizes_for
from support.gpu_schedules import on_cpu, on_lavapipe

each_formula = pytest.mark.parametrize("formula", FORMULAS, ids=str)


def check(formula, kernel):
    """The hub row is longer than two shares."""
    for sizes in sizes_for(41, 1301 if len(formula.terms[0]) < 3 else 211):
        formula.check(kernel, sizes)


@pytest.mark.vulkan
@each_formula
def test_on_lavapipe(formula):
    check(formula, on_lavapipe(formula.source))


@pytest.mark.parametrize("formula", FORMULAS[::2], ids=str)
def test_on_the_cpu_target(formula):
    """It checks each access, but is slow to compile. Half of the formulas have every format."""
    check(formula, on_cpu(formula.source))


@needs_ptxas
@each_formula
def test_ptx_assembles_without_spills(formula, tmp_path):
    kernel = passloom.compile(formula.source, target="cuda")
    for chip in ("sm_80", "sm_90"):
        report = assemble(kernel, tmp_path, chip)
        spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", report)
        assert len(spills) == kernel.ptx.count(".entry") and set(spills) == {("0", "0")}


@pytest.mark.parametrize(
    "formula",
    [
        Formula(SPMV, "csr"),
        Formula(SPMV, "csc", "min-plus", "f64"),
        Formula(FUSED, "coo", element="f64"),
        Formula(SPMM, "csc", element="complex<f32>"),
        Formula(SPMV, "dcsr", element="i1"),
    ],
    ids=str,
)
def test_ptx_on_the_simulator(formula, monkeypatch):
    driver = StandIn().install(monkeypatch)
    small_shares = {"loops": "loom-map-to-gpu{share=40}"}
    kernel = passloom.compile(formula.source, target="cuda", passes=small_shares)
    formula.check(kernel, sizes_for(9, 101)[0])
    assert driver.held == []


@pytest.mark.parametrize(
    "formula",
    [
        Formula(SPMV, "csr"),
        Formula(SPMV, "coo"),
        Formula("ij,i->j", "dcsr"),
        Formula("ij->i", "csr", "max"),
        Formula(SDDMM, "csr", on_pattern=True),
    ],
    ids=str,
)
def test_no_warp_is_left_with_a_row_that_has_half_of_the_entries(formula, monkeypatch):
    StandIn().install(monkeypatch)
    loads, access = Counter(), Warp._access

    def counted(warp, *arguments):
        loads[warp] += 1
        access(warp, *arguments)

    monkeypatch.setattr(Warp, "_access", counted)
    kernel = passloom.compile(formula.source, target="cuda")
    busiest = []
    for length in 1500, 6000:
        arguments = formula.arguments({"i": 40, "j": length, "k": 2})
        arguments[0][:] = 0
        arguments[0][:20, : length // 20] = arguments[0][30] = 1
        loads.clear()
        kernel(*arguments)
        busiest.append(max(loads.values()))
    assert busiest[1] < 1.5 * busiest[0]


@pytest.mark.vulkan
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr"])
def test_without_reassociation_each_sum_keeps_the_order_of_the_cpu(format):
    formula = Formula(SPMM, format)
    kernel = on_lavapipe(formula.source, reassociate=False)
    assert "atomic" not in kernel.ir("scheduled")
    random = np.random.default_rng(0)
    arguments = formula.arguments(sizes_for(41, 1301)[0])
    arguments = [
        each * np.exp(random.normal(0, 3, each.shape), dtype=np.float32) for each in arguments
    ]
    expected = passloom.compile(formula.source, reassociate=False)(*arguments)
    np.testing.assert_array_equal(kernel(*arguments), expected)


@pytest.mark.parametrize("subscripts", [SPMV, "ij,i->j", "ij->", "j,j->"])
@pytest.mark.parametrize("sizes", [{"i": 3, "j": 5001}, {"i": 5001, "j": 3}])
def test_long_dense_reductions_are_cut_into_pieces(subscripts, sizes):
    formula = Formula(subscripts, None)
    formula.check(on_cpu(formula.source, subgroup_size=8, block_size=16), sizes)


@pytest.mark.vulkan
def test_pieces_grow_where_their_totals_would_take_too_much_memory():
    formula = Formula(SPMM, "csr")
    formula.check(on_lavapipe(formula.source, share=1, columns=1), {"i": 9, "j": 2001, "c": 900})


@pytest.mark.vulkan
def test_more_jobs_than_a_grid_has_subgroups():
    formula = Formula("ij,j->ji", None)
    formula.check(on_lavapipe(formula.source, block_size=8), {"i": 1001, "j": 601})


@pytest.mark.parametrize("target", ["cuda", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_a_schedule_for_other_subgroups_is_refused(target):
    passes = {"loops": "loom-map-to-gpu{subgroup-size=2}"}
    with pytest.raises(passloom.CompileError, match="subgroup_size is 2, but the target"):
        passloom.compile(Formula(SPMV, "csr").source, target=target, passes=passes)
