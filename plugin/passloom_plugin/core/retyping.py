"""Converts the types of an op that only passes values along."""

import itertools
from collections.abc import Iterable

from mlir import ir

from passloom_plugin.core.building import Value, Values, emit, segments, types_of
from passloom_plugin.core.casts import cast, change_type, uncast
from passloom_plugin.core.diagnostics import PassBugError
from passloom_plugin.core.erasure import erase_unchecked
from passloom_plugin.core.traversal import ancestors, attributes_of, blocks_of, body_of, is_used
from passloom_plugin.core.type_map import TypeMap, flatten

_TESTS_FIRST_OPERAND = (
    *("scf.if", "scf.condition", "scf.index_switch"),
    *("cf.assert", "cf.cond_br", "cf.switch"),
)
_PARALLEL_LOOPS = ("scf.parallel", "scf.forall")
_REDUCTIONS = ("scf.reduce", "scf.reduce.return")


class Retyper:
    """Each op must come after those in its regions. Its neighbours see the old types, by casts."""

    def __init__(self, types: TypeMap, root: ir.Operation) -> None:
        self._types, self._root = types, root
        self._converted_blocks: set[ir.Block] = set()

    def retype(self, op: ir.Operation) -> None:
        """`op` is freed if its number of operands or results changes."""
        if self._splits_reduction(op):
            return
        kept_operands, kept_arguments = self._steering(op)
        if kept_arguments:
            self.convert_arguments(body_of(op), kept_arguments)
        for block in (*blocks_of(op), *op.successors):
            self.convert_arguments(block)
        if "function_type" in op.attributes:
            self._convert_signature(op)
        olds = [*types_of(op.operands)[kept_operands:], *op.results.types]
        if not any(map(self._types.changes, olds)):
            return
        with ir.InsertionPoint(op):
            groups = [
                [value] if number < kept_operands else uncast(value, self._types.parts(value.type))
                for number, value in enumerate(op.operands)
            ]
            if all(len(self._types.parts(old)) == 1 for old in olds):
                for number, (operand,) in enumerate(groups):
                    op.operands[number] = operand
                self._change_types(op.results)
            else:
                self._replace(op, groups)

    def convert_arguments(self, block: ir.Block, kept: int = 0) -> None:
        """Converts all but the first `kept`, once for each block."""
        if block in self._converted_blocks:
            return
        self._converted_blocks.add(block)
        olds: Values = list(block.arguments)[kept:]
        if all(count == 1 for count in self._counts(types_of(olds))):
            self._change_types(olds)
            return
        # An argument can only be added at the end, so all are made anew.
        for old in olds:
            new: Values = [
                block.add_argument(part, old.location) for part in self._types.parts(old.type)
            ]
            if is_used(old):
                with ir.InsertionPoint.at_block_begin(block):
                    old.replace_all_uses_with(cast(new, [old.type])[0])
        for number in reversed(range(kept, kept + len(olds))):
            block.erase_argument(number)

    def _steering(self, op: ir.Operation) -> tuple[int, int]:
        """How many leading operands and arguments are conditions or bounds that keep their type."""
        name = op.name
        if name in _TESTS_FIRST_OPERAND:
            return 1, 0
        if name == "arith.select":
            return int(not self._becomes_one(op.operands[0].type, ir.ShapedType)), 0
        if name == "scf.for":
            can_count = self._becomes_one(op.operands[0].type, ir.IndexType, ir.IntegerType)
            return (0, 0) if can_count else (3, 1)
        if name in _PARALLEL_LOOPS:
            shared = len(op.results) if name == "scf.forall" else 0
            return len(op.operands) - len(op.results), len(body_of(op).arguments) - shared
        return 0, 0

    def _becomes_one(self, old: ir.Type, *kinds: type) -> bool:
        parts = self._types.parts(old)
        return len(parts) == 1 and isinstance(parts[0], kinds)

    def _splits_reduction(self, op: ir.Operation) -> bool:
        """A parallel loop combines each result on its own, so it cannot carry one in parts."""
        if op.name in _REDUCTIONS:
            op = next(each for each in ancestors(op) if each.name not in _REDUCTIONS)
        return op.name in _PARALLEL_LOOPS and any(n != 1 for n in self._counts(op.results.types))

    def _counts(self, olds: Iterable[ir.Type]) -> list[int]:
        return [len(self._types.parts(old)) for old in olds]

    def _convert_signature(self, function: ir.Operation) -> None:
        old = ir.TypeAttr(function.attributes["function_type"]).value
        if self._types.changes(old):
            function.attributes["function_type"] = ir.TypeAttr.get(self._types.parts(old)[0])
            if isinstance(old, ir.FunctionType):
                _repeat_items(function, "arg_attrs", self._counts(old.inputs))
                _repeat_items(function, "res_attrs", self._counts(old.results))

    def _change_types(self, values: Iterable[Value]) -> None:
        for value in values:
            if self._types.changes(value.type):
                change_type(value, self._types.parts(value.type)[0])

    def _replace(self, op: ir.Operation, groups: list[Values]) -> None:
        if op == self._root:
            raise PassBugError(op, "the root of a conversion must keep its operands and results")
        if op.name == "arith.select":
            (condition,), *choices = groups
            attributes = attributes_of(op)
            results = [
                emit(op.name, condition, yes, no, to=yes.type, **attributes)
                for yes, no in zip(*choices, strict=True)
            ]
        else:
            results = list(self._rebuild(op, groups).results)
        remaining = iter(results)
        for old in op.results:
            parts = [next(remaining) for _ in self._types.parts(old.type)]
            old.replace_all_uses_with(cast(parts, [old.type])[0])
        erase_unchecked(op)

    def _rebuild(self, op: ir.Operation, groups: list[Values]) -> ir.Operation:
        types, operands = self._types.all_parts(op.results.types), flatten(groups)
        new: ir.Operation = ir.Operation.create(
            op.name, types, operands, attributes_of(op), list(op.successors), len(op.regions)
        ).operation
        for source, target in zip(op.regions, new.regions, strict=True):
            move_blocks(source, target)
        operand_counts, result_counts = list(map(len, groups)), self._counts(op.results.types)
        _resize_segments(new, "operandSegmentSizes", operand_counts)
        _resize_segments(new, "resultSegmentSizes", result_counts)
        _resize_segments(new, "case_operand_segments", operand_counts)
        _repeat_items(new, "arg_attrs", operand_counts)
        _repeat_items(new, "res_attrs", result_counts)
        return new


def move_blocks(source: ir.Region, target: ir.Region) -> None:
    for block in list(source.blocks):
        block.append_to(target)


def _resize_segments(op: ir.Operation, name: str, counts: list[int]) -> None:
    """The attribute has the lengths of runs of old values, which end with the last value."""
    if name in op.attributes:
        sizes = list(ir.DenseI32ArrayAttr(op.attributes[name]))
        remaining = iter(counts[len(counts) - sum(sizes) :])
        op.attributes[name] = segments(*(sum(itertools.islice(remaining, n)) for n in sizes))


def _repeat_items(op: ir.Operation, name: str, counts: list[int]) -> None:
    """The attribute has an item for each old value, but for a callee. Each part gets a copy."""
    if name in op.attributes:
        items = list(ir.ArrayAttr(op.attributes[name]))
        pairs = zip(items, counts[len(counts) - len(items) :], strict=False)
        op.attributes[name] = ir.ArrayAttr.get([item for item, n in pairs for _ in range(n)])
