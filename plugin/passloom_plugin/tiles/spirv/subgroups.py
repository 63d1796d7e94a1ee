"""Rules for the ops in which the threads of a subgroup exchange values."""

from mlir import ir

from passloom_plugin.core.building import Value, Values, emit, read_integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.tiles.ops import enum_name
from passloom_plugin.tiles.spirv.instructions import (
    as_word,
    from_lanes,
    instruction,
    lanes,
    literal,
    predicate,
    resize,
    select,
)
from passloom_plugin.tiles.spirv.integers import number
from passloom_plugin.tiles.spirv.threads import lanes_present
from passloom_plugin.tiles.spirv.translation import Rules, Translation
from passloom_plugin.tiles.spirv.types import enum, is_float, word

RULES = Rules()

_SOURCES = {"xor": "BitwiseXor", "up": "ISub", "down": "IAdd"}
_FLOAT_REDUCTIONS = {
    "add": "FAdd",
    "mul": "FMul",
    "minnumf": "FMin",
    "maxnumf": "FMax",
    "minimumf": "FMin",
    "maximumf": "FMax",
}
_INTEGER_REDUCTIONS = {
    "add": "IAdd",
    "mul": "IMul",
    "and": "BitwiseAnd",
    "or": "BitwiseOr",
    "xor": "BitwiseXor",
    "minsi": "SMin",
    "maxsi": "SMax",
    "minui": "UMin",
    "maxui": "UMax",
}


@RULES.on("gpu.shuffle")
def _shuffle(t: Translation, op: ir.Operation, value: Value, offset: Value, width: Value) -> Values:
    t.shader.require("GroupNonUniform", "GroupNonUniformShuffle")
    lane = t.shader.built_in("SubgroupLocalInvocationId", word())
    name = _SOURCES.get(enum_name(op.attributes["mode"]))
    source = instruction(name, lane, offset) if name else offset
    count = instruction("GL.UMin", width, lanes_present(t))
    is_valid = predicate("ULessThan", instruction("GL.UMax", lane, source), count)
    source, of = select(is_valid, source, lane), op.results[0].type
    moved = [_across("Shuffle", each, source) for each in lanes(value, of)]
    return [from_lanes(moved, of), is_valid]


@RULES.on("gpu.subgroup_reduce")
def _reduce(t: Translation, op: ir.Operation, value: Value) -> Value:
    t.shader.require("GroupNonUniform", "GroupNonUniformArithmetic")
    cluster = []
    if "cluster_size" in op.attributes:
        if read_integer(op, "cluster_stride") != 1:
            raise PassError(op, "Vulkan reduces only clusters of adjacent threads")
        t.shader.require("GroupNonUniformClustered")
        cluster = [as_word(read_integer(op, "cluster_size"))]
    kind, of = enum_name(op.attributes["op"]), op.result.type
    return from_lanes([_reduced(kind, each, cluster) for each in lanes(value, of)], of)


def _reduced(kind: str, value: Value, cluster: Values) -> Value:
    extent = enum("group_operation", "ClusteredReduce" if cluster else "Reduce")
    if not is_float(value.type):
        own = number(value, signed=kind.endswith("si"))
        total = _across(_INTEGER_REDUCTIONS[kind], own, *cluster, group_operation=extent)
        return resize(total, value.type)
    total = _across(_FLOAT_REDUCTIONS[kind], value, *cluster, group_operation=extent)
    if kind in ("minimumf", "maximumf"):  # SPIR-V's minimum and maximum pass over a NaN.
        has_nan = _reduced("or", predicate("IsNan", value), cluster)
        return select(has_nan, literal(value.type, float("nan")), total)
    return total


def _across(name: str, value: Value, *others: Value, **attributes: ir.Attribute) -> Value:
    return emit(
        f"spirv.GroupNonUniform{name}",
        value,
        *others,
        to=value.type,
        execution_scope=enum("scope", "Subgroup"),
        **attributes,
    )
