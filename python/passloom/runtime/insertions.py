"""Refuses a function that inserts into one of its sparse arguments.

Upstream's lowering appends to the tensor's buffers in place, which here are the caller's arrays.
"""

from mlir import ir

from passloom.runtime.entry import defined_functions
from passloom.runtime.signature import Parameter
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import body_of, ops_in, symbol_name, values_defined_by
from passloom_plugin.sparse.types import is_sparse

_INSERTIONS = ("tensor.insert", "sparse_tensor.compress")
_ALIASES = ("tensor.cast", "arith.select", "sparse_tensor.load", "sparse_tensor.reinterpret_map")


def check_no_insertions(
    module: ir.Module, entry: ir.Operation, parameters: tuple[Parameter, ...]
) -> None:
    if not ops_in(module.operation, *_INSERTIONS):
        return
    functions = defined_functions(module)
    for parameter, argument in zip(parameters, body_of(entry).arguments, strict=True):
        reached: Values = [argument] if is_sparse(argument.type) else []
        for value in reached:
            for use in value.uses:
                op = use.owner.operation
                if op.name in _INSERTIONS:
                    raise PassloomError(
                        f"'{op.name}' adds entries to {parameter}: a sparse tensor can be filled "
                        "only from 'tensor.empty'"
                    )
                aliases = _aliases(op, use.operand_number, value, functions)
                reached += [
                    each for each in aliases if is_sparse(each.type) and each not in reached
                ]


def _aliases(
    op: ir.Operation, number: int, value: Value, functions: dict[str, ir.Operation]
) -> Values:
    """The values that an operand may become without a copy."""
    if op.name == "func.call" and (callee := functions.get(symbol_name(op, "callee"))):
        return [body_of(callee).arguments[number]]
    if op.name.startswith("scf.") or (op.name == "sparse_tensor.foreach" and number > 0):
        owner = op if len(op.regions) else op.parent
        return [each for each in values_defined_by(owner or op) if each.type == value.type]
    return list(op.results) if op.name in _ALIASES else []
