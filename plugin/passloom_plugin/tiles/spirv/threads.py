"""Rules for a thread's place in the launch, and for barriers."""

from mlir import ir

from passloom_plugin.core.building import Value, create
from passloom_plugin.tiles.ops import axis_of
from passloom_plugin.tiles.spirv.instructions import (
    add,
    as_word,
    component,
    instruction,
    multiply,
    predicate,
    select,
)
from passloom_plugin.tiles.spirv.translation import Rules, Translation
from passloom_plugin.tiles.spirv.types import enum, word

RULES = Rules()

_OF_THE_GRID = {"gpu.block_id": "WorkgroupId", "gpu.grid_dim": "NumWorkgroups"}
_OF_SUBGROUPS = {
    "gpu.lane_id": "SubgroupLocalInvocationId",
    "gpu.subgroup_id": "SubgroupId",
    "gpu.subgroup_size": "SubgroupSize",
    "gpu.num_subgroups": "NumSubgroups",
}


@RULES.on(*_OF_THE_GRID)
def _of_the_grid(t: Translation, op: ir.Operation) -> Value:
    return _along(t, _OF_THE_GRID[op.name], axis_of(op))


@RULES.on(*_OF_SUBGROUPS)
def _of_subgroups(t: Translation, op: ir.Operation) -> Value:
    t.shader.require("GroupNonUniform")
    return t.shader.built_in(_OF_SUBGROUPS[op.name], word())


@RULES.on("gpu.block_dim")
def _block_dim(t: Translation, op: ir.Operation) -> Value:
    return t.shader.block_side(axis_of(op))


@RULES.on("gpu.thread_id")
def _thread_id(t: Translation, op: ir.Operation) -> Value:
    return _thread(t, axis_of(op))


@RULES.on("gpu.global_id")
def _global_id(t: Translation, op: ir.Operation) -> Value:
    axis = axis_of(op)
    first = multiply(_along(t, "WorkgroupId", axis), t.shader.block_side(axis))
    return as_word(add(first, _thread(t, axis)))


@RULES.on("gpu.barrier")
def _barrier(_: Translation, op: ir.Operation) -> None:
    """It makes earlier stores available and visible, so no single access needs to."""
    memories = ("UniformMemory", "WorkgroupMemory")
    create(
        "spirv.ControlBarrier",
        execution_scope=enum("scope", "Workgroup"),
        memory_scope=enum("scope", "Workgroup"),
        memory_semantics=enum(
            "memory_semantics", "AcquireRelease", *memories, "MakeAvailable", "MakeVisible"
        ),
    )


def lanes_present(t: Translation) -> Value:
    """The last subgroup of a block may be short."""
    left = instruction("ISub", _thread_count(t), _first_of_subgroup(t))
    return instruction("GL.UMin", left, t.shader.built_in("SubgroupSize", word()))


def _thread_count(t: Translation) -> Value:
    x, y, z = map(t.shader.block_side, range(3))
    return as_word(multiply(multiply(x, y), z))


def _first_of_subgroup(t: Translation) -> Value:
    t.shader.require("GroupNonUniform")
    subgroup, size = (t.shader.built_in(name, word()) for name in ("SubgroupId", "SubgroupSize"))
    return as_word(multiply(subgroup, size))


def _thread(t: Translation, axis: int) -> Value:
    """Vulkan does not tie its own thread ids to subgroups; these fill one subgroup at a time.

    It promises full subgroups only if they divide the block. Otherwise only its own ids are sure
    to differ.
    """
    lane, size, own = (
        t.shader.built_in(name, word())
        for name in ("SubgroupLocalInvocationId", "SubgroupSize", "LocalInvocationIndex")
    )
    is_full = predicate("IEqual", instruction("UMod", _thread_count(t), size), as_word(0))
    number = select(is_full, as_word(add(_first_of_subgroup(t), lane)), own)
    for earlier in range(axis):
        number = instruction("UDiv", number, t.shader.block_side(earlier))
    return instruction("UMod", number, t.shader.block_side(axis))


def _along(t: Translation, built_in: str, axis: int) -> Value:
    return component(t.shader.built_in(built_in, ir.VectorType.get([3], word())), axis, word())
