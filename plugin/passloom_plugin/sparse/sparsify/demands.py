"""Finds the matrices whose rows the loops can take unsorted, or even with repeated entries.

Other libraries hand over such matrices, and sorting one takes many times as long as a product.
"""

from mlir import ir

from passloom_plugin.core.building import Value, integer, integer_attr
from passloom_plugin.core.traversal import body_of, ops_of, users
from passloom_plugin.dialects.runtime import DEMANDS, Demand
from passloom_plugin.sparse.arguments import SIZE_QUERIES, compressed_arguments
from passloom_plugin.sparse.sparsify.conflicts import needs_order
from passloom_plugin.sparse.sparsify.expression import Apply, Element, Expression, nodes_of
from passloom_plugin.sparse.sparsify.factoring import factors_of_term
from passloom_plugin.sparse.sparsify.kernel import Formula
from passloom_plugin.sparse.sparsify.plan import Plan


class Demands:
    """Each use of an argument demands sorted rows, until a plan for it has shown otherwise."""

    def __init__(self, module: ir.Operation) -> None:
        self._module, self._arguments = module, compressed_arguments(module)
        self._unplanned = {
            each: sum(user.name not in SIZE_QUERIES for user in users(each))
            for each in self._arguments
        }
        self._demands = dict.fromkeys(self._arguments, Demand.IN_RANGE)

    def note(self, plan: Plan) -> frozenset[int]:
        """Returns the operands in whose rows the loops may now meet a coordinate twice."""
        inputs = plan.kernel.inputs if _is_whole_op(plan.kernel) else ()
        found = {
            number: _demand(plan, number)
            for number, operand in enumerate(inputs)
            if operand.value in self._arguments and number in plan.operands
        }
        for number, demand in found.items():
            argument = inputs[number].value
            self._unplanned[argument] -= 1
            self._demands[argument] = max(self._demands[argument], demand)
        return frozenset(number for number, demand in found.items() if demand is Demand.IN_RANGE)

    def state(self) -> None:
        def entry(argument: Value, demand: Demand) -> ir.Attribute:
            number, name = self._arguments[argument], ir.StringAttr.get(demand.name.lower())
            return ir.DictAttr.get({"argument": integer_attr(number), "demand": name})

        listed = [
            entry(argument, demand)
            for argument, demand in self._demands.items()
            if demand is not Demand.SORTED and not self._unplanned[argument]
        ]
        if listed:
            self._module.attributes[DEMANDS] = ir.ArrayAttr.get(listed)


def _is_whole_op(kernel: Formula) -> bool:
    """As opposed to a step towards it."""
    op = kernel.op.operation
    return (
        op.name.startswith("linalg.")
        and not (kernel.rule or kernel.equations)
        and [each.value for each in kernel.inputs] == list(op.operands)[:-1]
        and list(ops_of(body_of(op))[-1].operands) == [kernel.yields]
    )


def _demand(plan: Plan, number: int) -> Demand:
    given, walked = plan.kernel.inputs[number], plan.operands[number]
    is_transposed = walked.variables == given.variables[::-1]
    if not (is_transposed or walked.variables == given.variables):
        return Demand.SORTED
    if not takes_any_order(plan, number):
        # A transposition sorts the rows anyway.
        return Demand.DISTINCT if is_transposed else Demand.SORTED
    return Demand.IN_RANGE if _takes_repeats(plan, number) else Demand.DISTINCT


def takes_any_order(plan: Plan, number: int) -> bool:
    """In the rows of an operand: that is its second level."""
    depth = plan.order.index(plan.operands[number].variables[1])
    output, sampler = plan.kernel.output, plan.algebra.sampler
    if output.encoding and (depth < plan.entry_depth or number == sampler):
        return False
    # A long row may be searched for the sampler's entries.
    is_searched = sampler is not None and not plan.kernel.is_reduction(plan.order[depth])
    is_regrouped = plan.combiner or not plan.kernel.has_reductions
    return bool(is_regrouped) and not (is_searched or needs_order(plan, number, depth))


def _takes_repeats(plan: Plan, number: int) -> bool:
    """The loop must not run in lockstep or on threads, and the body must be linear."""
    kernel, algebra = plan.kernel, plan.algebra
    depth = plan.order.index(plan.operands[number].variables[1])
    is_parallel = not (kernel.output.encoding or kernel.is_reduction(plan.order[depth]))
    if is_parallel and (depth < len(plan.order) - 1 or kernel.request.thread_loop is not None):
        return False
    # Repeated bools combine by `or`, which is not their sum.
    if kernel.inputs[number].element_type == integer(1) or not algebra.is_arithmetic:
        return False
    return bool(plan.combiner) and all(
        _is_linear(algebra.body(case), number) for case in algebra.cases
    )


def _is_linear(body: Expression, number: int) -> bool:
    def is_element(node: Expression) -> bool:
        return isinstance(node, Element) and node.operand == number

    match [each for each in factors_of_term(body) if any(map(is_element, nodes_of(each)))]:
        case [Apply(name="arith.extf", operands=(narrow,))]:
            return is_element(narrow)
        case [factor]:
            return is_element(factor)
    return False
