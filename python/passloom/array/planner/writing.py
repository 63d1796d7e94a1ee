"""Collects a program's statements. Each is made once, outside the loops that it does not need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from passloom.array.graph.nodes import INDEX, Size
from passloom.array.planner.program import (
    Block,
    Expression,
    Line,
    Literal,
    Parameter,
    Read,
    Statement,
    Step,
    Type,
    reads_in,
    values_in,
)
from passloom.storage.arrays import DType


def literal(number: Any, dtype: DType) -> Literal:
    return Literal(np.asarray(number, dtype).tobytes(), dtype)


@dataclass
class Writer:
    types: list[Type] = field(default_factory=list)
    parameters: dict[int, Parameter] = field(default_factory=dict)
    """By the numbers of their values."""
    constants: list[Any] = field(default_factory=list)
    """What the kernel is to get after the caller's arguments."""
    leaves_check: bool = False
    _open: list[list[Line]] = field(default_factory=lambda: [[]])
    _depths: list[int] = field(default_factory=list)
    _written: dict[tuple[Statement, tuple[Type, ...]], tuple[int, ...]] = field(
        default_factory=dict
    )

    def parameter(self, of: Type, parameter: Parameter) -> int:
        self.parameters[number := self._new(of, 0)] = parameter
        return number

    def constant(self, data: Any, of: Type, keeps_forms: bool = False) -> int:
        self.constants.append(data)
        is_number = isinstance(data, np.generic)
        name = f"constant {len(self.constants) - 1}"
        return self.parameter(of, Parameter(name, is_number, keeps_forms))

    def size(self, size: int) -> Expression:
        if isinstance(size, Size):
            if (size.axis, size) in self.parameters[size.parameter].sizes:
                return literal(size, INDEX)
            step = Step("size", (Read(size.parameter),), (size.axis,))
            return Read(self.write(step, Type(0, INDEX)))
        if size == 1:
            return literal(1, INDEX)
        return Read(self.constant(np.int64(size), Type(0, INDEX)))

    def write(self, statement: Statement, of: Type) -> int:
        return self.write_several(statement, (of,))[0]

    def write_several(self, statement: Statement, types: tuple[Type, ...]) -> tuple[int, ...]:
        key = replace(statement, place=None) if isinstance(statement, Step) else statement, types
        if key not in self._written:
            depth = max((self._depths[each] for each in values_in(statement)), default=0)
            results = self._written[key] = tuple(self._new(of, depth) for of in types)
            self._open[depth].append(Line(results, statement))
        return self._written[key]

    def nested(
        self, types: Sequence[Type], build: Callable[[Sequence[int]], Sequence[Expression]]
    ) -> Block:
        parameters = [self._new(of, len(self._open)) for of in types]
        self._open.append([])
        return self.close(parameters, build(parameters))

    def close(self, parameters: Sequence[int], results: Sequence[Expression]) -> Block:
        """The innermost block, without the statements that nothing needs."""
        needed, lines = {read.value for read in reads_in(*results)}, []
        for line in reversed(self._open.pop()):
            if needed.intersection(line.results) or not line.results:
                needed |= values_in(line.statement)
                lines.append(line)
        return Block(tuple(parameters), tuple(reversed(lines)), tuple(results))

    def sparse_reads(self, *expressions: Expression) -> list[Read]:
        return [read for read in reads_in(*expressions) if self.types[read.value].encoding]

    def _new(self, of: Type, depth: int) -> int:
        self.types.append(of)
        self._depths.append(depth)
        return len(self.types) - 1
