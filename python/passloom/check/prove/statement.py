"""Says exactly what a proof covers."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from passloom.check.interpreter.code import Op
from passloom.check.prove.arguments import Arguments
from passloom.check.prove.cases import Plan, listed, name_of, spelled
from passloom.check.prove.outcomes import Proof
from passloom.check.prove.overlaps import described
from passloom.check.signatures import KernelSignature
from passloom.check.survey import Traits


@dataclass
class Seen:
    """What came up during a proof."""

    cases: int = 0
    undefined: bool = False
    floats: bool = False
    leave: set[str] = field(default_factory=set)
    """The flags without which the programs might not agree."""
    other_entries: str | None = None
    """An example, if a sparse result has the same values in other entries."""


def statement(plan: Plan, arguments: Arguments, function: Op, traits: Traits, seen: Seen) -> Proof:
    limits = [*plan.details, *_limits(plan, arguments, function, traits)]
    if plan.headline:
        headline = f"{plan.headline}, with all {'other ' * bool(arguments.counts)}values"
    else:
        headline = "all inputs within these limits" if limits else "all inputs"
    headline += f" ({seen.cases} cases)" if seen.cases > 1 else ""
    is_total = not (plan.headline or limits or seen.leave)
    return Proof(headline, (*limits, *_agreement(seen)), is_total)


def _limits(plan: Plan, arguments: Arguments, function: Op, traits: Traits) -> Iterator[str]:
    signature = arguments.signature
    if arguments.counts:
        names = listed([name_of(signature.parameters[each]) for each in sorted(arguments.counts)])
        span = "as given" if plan.is_given else f"from -1 to {arguments.most_count}"
        yield f"it covers {names} only {span}, as all values would make too many paths"
    for each in signature.parameters:
        if each.type.encoding and each.type.encoding.narrow:
            yield f"the values of {name_of(each)} are those that {each.type.encoding.narrow} holds"
        if None in (each.type.strides or ()) or "offset: ?" in each.type.spelling:
            yield f"{name_of(each)} has one choice of its dynamic strides and offset"
    if overlaps := described(signature, traits.may_overlap, [*map(name_of, signature.parameters)]):
        yield "its memrefs overlap only as given" if plan.is_given else overlaps
    if isinstance(signature, KernelSignature):
        yield f"the grid is {spelled(signature.grid)}, and the block {spelled(signature.block)}"
    declared = function.scope.values()
    if any(op.name == "memref.global" and "constant" not in op.attributes for op in declared):
        yield "globals start from their initial values"
        if any(each.type.is_buffer for each in signature.parameters):
            yield "no memref argument overlaps a global"


def _agreement(seen: Seen) -> Iterator[str]:
    if seen.other_entries:
        yield f"it stores other entries, of the same values: in one case, {seen.other_entries}"
    if seen.undefined:
        yield "on some inputs the original is undefined, which allows anything"
    if "reassoc" in seen.leave:
        yield "floats agree as real numbers, as the original lets sums be regrouped"
    elif seen.leave:
        yield f"floats agree up to what fastmath<{','.join(sorted(seen.leave))}> allows"
    elif seen.floats:
        yield "floats agree bit for bit, except that all NaNs are alike"
