"""The staged product with bias and GELU, on each target, as written and widened."""

import re

import pytest

import passloom
from support.cuda.driver import assemble, needs_ptxas
from support.tile_example import Example

pytestmark = pytest.mark.parametrize("widen", [False, True], ids=["as-written", "widened"])


@pytest.mark.parametrize(
    ("target", "tile"),
    [("cpu", 16), ("cpu", 8), pytest.param("vulkan", 8, marks=pytest.mark.vulkan)],
)
def test_it_matches_numpy(target, tile, widen):
    example = Example(tile, widen)
    example.check(passloom.compile(example.source, target=target))


@needs_ptxas
def test_it_assembles_without_spills(widen, tmp_path):
    report = assemble(passloom.compile(Example(16, widen).source, target="cuda"), tmp_path)
    assert "0 bytes spill stores, 0 bytes spill loads" in report
    ptx = next(tmp_path.glob("*.ptx")).read_text()
    assert bool(re.search(r"st\.shared\.(v4\..32|v2\..64)", ptx)) == widen
