"""Limits on what `compile` takes. Past them, it would run for hours or fill the memory."""

import math
from collections import Counter

from mlir import ir

from passloom.pipeline.limits import MOST_NESTING, check_nesting
from passloom.pipeline.parsing import failing_as
from passloom_plugin.core.call_graph import callees_first, calls_in, defined_functions
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import ops_in, values_defined_by
from passloom_plugin.formats.types import is_sparse

MOST_OPS = 100_000
MOST_SPARSE_INPUTS = 48
MOST_RANK = 64
MOST_VECTOR_ELEMENTS = 1 << 14
MOST_INTEGER_BITS = 1 << 12
MOST_CONSTANT_ELEMENTS = 1 << 27
MOST_DENSE_ELEMENTS = 1 << 56


@failing_as("the module is too large to compile")
def check_limits(module: ir.Module) -> None:
    ops = ops_in(module.operation)
    types = {value.type: op for op in reversed(ops) for value in values_defined_by(op)}
    _at_most(module.operation, "the module's count of ops", len(ops), MOST_OPS)
    if len(ops) > MOST_NESTING:  # The parser has checked text, but not bytecode.
        check_nesting(module.operation)
    for of, op in types.items():
        _check_type(of, op)
    for op in ops:
        if op.name.startswith("linalg.") and len(op.operands) > MOST_SPARSE_INPUTS:
            count = sum(is_sparse(each.type) for each in list(op.operands)[:-1])
            _at_most(op, "the count of sparse inputs", count, MOST_SPARSE_INPUTS)
        elif op.name == "arith.constant" and not is_sparse(op.result.type):
            count = _element_count(op.result.type)
            _at_most(op, "the constant's count of elements", count, MOST_CONSTANT_ELEMENTS)
    if any(op.name == "func.call" for op in ops):
        _check_inlined_size(module)


def _check_type(of: ir.Type, op: ir.Operation) -> None:
    if isinstance(of, ir.IntegerType):
        _at_most(op, "the width of an integer", of.width, MOST_INTEGER_BITS)
    elif isinstance(of, ir.VectorType):
        _at_most(op, "a vector's count of elements", _element_count(of), MOST_VECTOR_ELEMENTS)
    elif _element_count(of) > MOST_DENSE_ELEMENTS and not is_sparse(of):
        _at_most(op, "a dense array's count of elements", _element_count(of), MOST_DENSE_ELEMENTS)
    if isinstance(of, ir.ShapedType):
        _at_most(op, "the rank", of.rank if of.has_rank else 0, MOST_RANK)
        _check_type(of.element_type, op)


def _element_count(of: ir.Type) -> int:
    """A dynamic size counts as 1."""
    if not isinstance(of, ir.ShapedType) or not of.has_rank:
        return 1
    return math.prod(size for size in of.shape if not of.is_dynamic_size(size))


def _check_inlined_size(module: ir.Module) -> None:
    """Functions that each call the next twice are small, but not once they are inlined."""
    functions, sizes = defined_functions(module), Counter[str]()
    for name in callees_first(functions)[0]:
        function = functions[name]
        sizes[name] = len(ops_in(function)) + sum(sizes[callee] for callee in calls_in(function))
        _at_most(function, f"the count of ops in @{name}, once inlined,", sizes[name], MOST_OPS)


def _at_most(op: ir.Operation, what: str, number: int, limit: int) -> None:
    if number > limit:
        raise PassError(op, f"{what} is {number:,}, past the limit of {limit:,}")
