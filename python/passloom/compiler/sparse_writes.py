"""Refuses a function that writes into one of its sparse arguments, whose buffers are the caller's.

An insertion appends to them in place, and `sparse_tensor.values` bares them.
"""

from mlir import ir

from passloom.runtime.signature import Parameter
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.effects import own_effects
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.traversal import body_of, ops_in, symbol_name, values_defined_by
from passloom_plugin.formats.assembly import GETTERS
from passloom_plugin.formats.types import is_sparse

_INSERTIONS = ("tensor.insert", "sparse_tensor.compress")
_ALIASES = (
    *GETTERS,
    *("tensor.cast", "arith.select", "sparse_tensor.load", "sparse_tensor.reinterpret_map"),
    *(f"memref.{name}" for name in ("cast", "subview", "expand_shape", "reinterpret_cast")),
)


def check_no_sparse_writes(
    module: ir.Module, entry: ir.Operation, parameters: tuple[Parameter, ...]
) -> None:
    if not ops_in(module.operation, *_INSERTIONS, *GETTERS):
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
                if value in own_effects(op).writes:
                    raise PassloomError(
                        f"'{op.name}' writes to a buffer of {parameter}: a tensor is never "
                        "changed, so write to a copy"
                    )
                reached += [
                    each
                    for each in _aliases(op, use.operand_number, value, functions)
                    if (is_sparse(each.type) or is_buffer(each)) and each not in reached
                ]


def _aliases(
    op: ir.Operation, number: int, value: Value, functions: dict[str, ir.Operation]
) -> Values:
    """The values that an operand may become without a copy."""
    if op.name == "func.call" and (callee := functions.get(symbol_name(op, "callee"))):
        return [body_of(callee).arguments[number]]
    if op.name.startswith("cf."):
        return receivers(op, number) or []
    if op.name.startswith("scf.") or (op.name == "sparse_tensor.foreach" and number > 0):
        owner = op if len(op.regions) else op.parent
        return [each for each in values_defined_by(owner or op) if each.type == value.type]
    return list(op.results) if op.name in _ALIASES else []
