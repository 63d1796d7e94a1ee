"""Every tile op and element type gives NumPy's answer, on each target that runs without a GPU."""

import re

import pytest
from mlir.dialects import arith, math

from support import tile_maps, tiles

PORTABLE = tiles.portable_cases(8, 8, 8)
ONLY_ON_THE_CPU = {
    "transfers-f64": tiles.transfers("f64", 8, 8),
    "transfers-si8": tiles.transfers("si8", 8, 8),  # A row is half of a vector<4xi32>.
    "transfers-f16-16x8": tiles.transfers("f16", 16, 8),
    "thread_local-32x8": tiles.thread_local("f32", 32, 8),
    "products-f16-16x16x16": tiles.products("f16", "f16", "f32", 16, 16, 16),
    "products-f32": tiles.products("f32", "f32", "f32", 16, 16, 8),
    "products-f64": tiles.products("f64", "f64", "f64", 8, 8, 4),
    "products-si8-ui8": tiles.products("si8", "ui8", "i32", 8, 32, 16),
    **tile_maps.sum_cases("f64", 4, 4),
    **tile_maps.sum_cases("si8", 8, 8),
    **tile_maps.sum_cases("ui8", 8, 8),
}
# Each has an operand or a result of a type that no tile holds.
NOT_FOR_TILES = {"addui_extended", "index_cast", "index_castui", "scaling_extf", "scaling_truncf"}


@pytest.mark.parametrize("target", ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
@pytest.mark.parametrize("name", PORTABLE)
def test_portable_ops(name, target):
    PORTABLE[name].check_on(target)


@pytest.mark.parametrize("name", ONLY_ON_THE_CPU)
def test_types_and_shapes_that_lavapipe_lacks(name):
    ONLY_ON_THE_CPU[name].check_on("cpu")


def test_the_portable_cases_leave_no_op_out():
    classes = [*vars(arith).values(), *vars(math).values()]
    known = {each.OPERATION_NAME for each in classes if hasattr(each, "OPERATION_NAME")}
    used = {name for case in PORTABLE.values() for name in re.findall(r"\w+\.\w+", case.source)}
    assert known - used == {f"arith.{name}" for name in NOT_FOR_TILES}
