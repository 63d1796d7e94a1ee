"""Emits a sparse result that has an operand's pattern. No entry waits for the one before it."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create
from passloom_plugin.dialects import facts
from passloom_plugin.formats.assembly import assemble, buffers_of
from passloom_plugin.sparse.sparsify.dense import blank_element
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point


def emit_on_pattern(nest: LoopNest, number: int, model: Value) -> Value:
    """`model` has the buffers of the input `number`. The result may add dense levels to those."""
    plan, output, seed = nest.plan, nest.plan.kernel.output, nest.plan.algebra.seed
    *pattern, old = buffers_of(model)
    added = output.variables[len(plan.operands[number].variables) :]
    count: ix.Index = ix.size_of(old, 0)
    for variable in added:
        count = ix.mul(count, nest.size(variable))
    values = allocate([ix.value(count)], output.element_type)
    blank = blank_element(plan.kernel)

    def descend(point: Point, _: Values) -> Values:
        if point.depth < plan.entry_depth:
            return nest.loop(point, [], descend, facts.parallel())
        if plan.algebra.overwrites:
            value = nest.compute(point, None)
        else:
            start = blank if seed is None else nest.element(point, seed)
            value = nest.reduce(point.without(seed), start)
        create("memref.store", [value, values, nest.position(point, number, added)])
        return []

    descend(nest.root, [])
    sizes = ix.values([nest.size(each) for each in output.variables])
    return assemble(output.value.type, sizes, [*pattern, values])
