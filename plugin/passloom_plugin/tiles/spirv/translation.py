"""Walks a kernel, and calls one rule for each op to emit its SPIR-V."""

from collections.abc import Callable, Sequence
from typing import Any

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import ops_of
from passloom_plugin.tiles.spirv.buffers import ShaderBuffer
from passloom_plugin.tiles.spirv.instructions import from_lanes, lanes
from passloom_plugin.tiles.spirv.shader import Shader
from passloom_plugin.tiles.spirv.types import converted, lane_count, scalar_of

Translated = Value | ShaderBuffer
"""A memref has no SPIR-V value: it is resolved during the translation."""

Rule = Callable[..., Translated | Sequence[Translated] | None]
"""Called as `rule(translation, op, *translated_operands)`, it returns the op's results."""

LaneRule = Callable[..., Value | Sequence[Value]]
"""Called as `rule(op, *scalars)` for each lane of an op on vectors, or once for one on scalars."""


class Rules(dict[str, Rule]):
    def on(self, *names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(names, rule))
            return rule

        return register

    def on_lanes(self, *names: str) -> Callable[[LaneRule], LaneRule]:
        def register(rule: LaneRule) -> LaneRule:
            self.on(*names)(lambda _, op, *operands: lane_by_lane(rule, op, operands))
            return rule

        return register


class Translation:
    def __init__(self, shader: Shader, rules: dict[str, Rule]) -> None:
        self.shader, self._rules = shader, rules
        self._translated: dict[Value, Translated] = {}
        self.callers: list[str] = []
        self.globals: dict[str, ShaderBuffer] = {}

    def block(self, block: ir.Block, arguments: Sequence[Translated] = ()) -> list[Any]:
        """Emits the ops of a block, and returns the operands of its terminator."""
        self._translated.update(zip(block.arguments, arguments, strict=True))
        *ops, terminator = ops_of(block)
        for op in ops:
            with op.location:
                self._op(op)
        return [self._translated[operand] for operand in terminator.operands]

    def region(self, region: ir.Region, arguments: Sequence[Translated] = ()) -> list[Any]:
        if len(region.blocks) > 1:
            raise PassError(region.owner, "its branches do not form loops and selections that end")
        return self.block(region.blocks[0], arguments) if len(region.blocks) else []

    def _op(self, op: ir.Operation) -> None:
        if op.name not in self._rules:
            raise PassError(op, f"'{op.name}' has no lowering to SPIR-V")
        operands = [self._translated[operand] for operand in op.operands]
        results = _as_list(self._rules[op.name](self, op, *operands))
        self._translated.update(zip(op.results, results, strict=True))


def lane_by_lane(rule: LaneRule, op: ir.Operation, operands: Sequence[Value]) -> Values:
    count = lane_count(op.results[0].type)
    columns = [
        lanes(value, source.type) * (count // lane_count(source.type))
        for value, source in zip(operands, op.operands, strict=True)
    ]
    rows = [_as_list(rule(op, *scalars)) for scalars in zip(*columns, strict=True)]
    return [from_lanes([row[n] for row in rows], each.type) for n, each in enumerate(op.results)]


def lane_type(op: ir.Operation) -> ir.Type:
    """The SPIR-V type of a lane of the op's first result."""
    return converted(scalar_of(op.results[0].type))


def result_types(op: ir.Operation) -> list[ir.Type]:
    return [converted(result.type) for result in op.results]


def _as_list(results: Any) -> list[Any]:
    if results is None:
        return []
    return list(results) if isinstance(results, list | tuple) else [results]
