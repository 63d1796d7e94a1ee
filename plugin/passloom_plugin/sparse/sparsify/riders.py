"""Walks a pattern once for all the operands that share it, and reads them by its position.

Those operands *ride* on the pattern. They need no merge, and the dense levels below it become plain
dense loops, which can run as vectors.
"""

from collections.abc import Hashable
from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value, element_type, read_integer
from passloom_plugin.core.casts import CAST
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.dialects.requests import Request
from passloom_plugin.formats.assembly import assemble, buffers_of, level_size
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.layout import FieldKind, layout_of
from passloom_plugin.formats.levels import COMPRESSED, DENSE
from passloom_plugin.formats.types import encoding_of, sparse_type
from passloom_plugin.formats.views import source_of
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.conflicts import next_conflict
from passloom_plugin.sparse.sparsify.dense import is_blank
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand
from passloom_plugin.sparse.sparsify.plan import Plan

PATTERN = 0
"""Its number among the inputs."""

_GETTERS = {f"sparse_tensor.{each.value}": each for each in FieldKind if each != FieldKind.VALUES}


def plan_on_one_pattern(kernel: Formula, reassociate: bool) -> Plan | None:
    """None unless all sparse operands have one pattern, whose loops come first and skip nothing."""
    if not _shares_pattern(kernel):
        return None
    model = next(each for each in kernel.sparse_inputs.values() if kernel.reads(each))
    riders = (replace(each, rides_on=PATTERN) if each.encoding else each for each in kernel.inputs)
    # The pattern counts as read because it has the model's element, which the model then takes.
    pattern = replace(_pattern_of(model), element=model.element)
    kernel = replace(kernel, inputs=(pattern, *riders))
    algebra = Algebra(kernel)
    if algebra.cases != [algebra.inputs] or (kernel.output.encoding and algebra.chooses):
        return None
    plan = Plan.of(kernel, algebra, reassociate)
    is_walked_once = plan.order[0] == pattern.variables[0] and not next_conflict(plan, False)
    return plan if is_walked_once else None


def _shares_pattern(kernel: Formula) -> bool:
    """And gains by that."""
    output, inputs = kernel.output, list(kernel.sparse_inputs.values())
    if kernel.rule or kernel.equations or kernel.request != Request() or not kernel.ops:
        return False
    if output.encoding and kernel.has_reductions and not is_blank(output.value):
        return False
    members = [*inputs, output] if output.encoding else inputs
    if not any(map(kernel.reads, inputs)) or not all(map(_can_ride, members)):
        return False
    walks = {(each.variables[: _depth(each)], _pattern_encoding(each)) for each in members}
    if len(walks) > 1 or len({_index_buffers(each.value) for each in inputs}) > 1:
        return False
    # A view has no buffers, so one that stands alone would be copied for nothing.
    blocks = [n for n in members if _depth(n) < len(n.levels) and not source_of(n.value)]
    return bool(blocks) or len({each.value for each in inputs}) > 1


def _depth(operand: Operand) -> int:
    """How many levels it has down to the last sparse one."""
    return max((n + 1 for n, level in enumerate(operand.levels) if not level.is_full), default=0)


def _can_ride(operand: Operand) -> bool:
    are_plain = all(
        level.unique and level.format in (DENSE, COMPRESSED) for level in operand.levels
    )
    is_blocked = any(each != Axis(each.dimension) for each in operand.variables)
    assert operand.encoding is not None
    return are_plain and not (is_blocked or operand.encoding.is_slice) and _depth(operand) > 0


def _pattern_encoding(operand: Operand) -> Encoding:
    assert operand.encoding is not None
    levels = enumerate(operand.levels[: _depth(operand)])
    return replace(operand.encoding, levels=tuple(replace(of, axis=Axis(n)) for n, of in levels))


def _pattern_of(model: Operand) -> Operand:
    """A tensor with one dimension for each level. Its last coordinates stand in for values."""
    variables = model.variables[: _depth(model)]
    shape = [ir.ShapedType.get_dynamic_size()] * len(variables)
    *indices, _ = buffers_of(model.value)
    of = sparse_type(shape, element_type(indices[-1]), _pattern_encoding(model))
    sizes = [level_size(model.value, level) for level in range(len(variables))]
    loops = [ir.AffineDimExpr.get(each.dimension) for each in variables]
    subscripts = ir.AffineMap.get(model.subscripts.n_dims, 0, loops)
    return Operand(assemble(of, sizes, [*indices, indices[-1]]), subscripts, None)


def _index_buffers(tensor: Value) -> tuple[Hashable, ...]:
    encoding = encoding_of(tensor.type)
    assert encoding is not None
    fields = layout_of(encoding).fields[:-1]
    return tuple(_origin(tensor, field.kind, field.levels.start) for field in fields)


def _origin(tensor: Value, kind: FieldKind, level: int) -> Hashable:
    """Names a buffer, through the tensors that were assembled from another's."""
    encoding, assembly = encoding_of(tensor.type), defining_op(tensor, CAST)
    number = layout_of(encoding).find(kind, level) if encoding else None
    if assembly is None or number is None or len(assembly.operands) == 1:
        return tensor, kind, level
    if getter := defining_op(buffer := assembly.operands[number], *_GETTERS):
        return _origin(getter.operands[0], _GETTERS[getter.name], read_integer(getter, "level"))
    return buffer
