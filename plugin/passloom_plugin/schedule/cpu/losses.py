"""Tells when something in a marked loop costs it the threads or the vectors that it was due."""

from mlir import ir

from passloom_plugin.core.building import element_type, integer
from passloom_plugin.core.diagnostics import remark
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.requests import refuse_requests
from passloom_plugin.dialects.tasks import THREADS_HELP
from passloom_plugin.schedule.cpu.lanes import ACCESSES, Lanes
from passloom_plugin.schedule.cpu.parallelize import is_due_threads, why_not_shared
from passloom_plugin.schedule.loops import NO_CONSTANT_STEP, For, address_of, describe, effect_in


class ExplainLosses(Pass, name="loom-explain-losses"):
    """Give a remark for each marked loop that the schedule will deny threads or vectors.

    A loop that would not have had them anyway, such as an inner loop or a gather, gets none.
    """

    threads: int = option(2, THREADS_HELP, minimum=1)

    def run(self, root: ir.Operation) -> None:
        said = set()  # The sparsifier builds some loops several times.
        for op in ops_in(root, "scf.for"):
            refuse_requests(op, "'scf.for' is not a structured linalg op")
            is_marked = facts.PARALLEL in op.attributes or facts.REDUCE in op.attributes
            message = self._loss(For(op)) if is_marked else None
            if message and (key := (str(op.location), message)) not in said:
                said.add(key)
                remark(op, message)

    def _loss(self, loop: For) -> str | None:
        is_due = self.threads > 1 and is_due_threads(loop)
        reasons = {"threads": why_not_shared(loop) if is_due else None}
        if reasons["threads"] and facts.THREADED in loop.op.attributes:
            return None  # loom-parallelize makes it an error.
        reasons["vectors"] = self._why_scalar(loop)
        lost = {what: reason for what, reason in reasons.items() if reason}
        causes = "; ".join(dict.fromkeys(lost.values()))
        return f"this loop loses its {' and '.join(lost)}: {causes}" if lost else None

    def _why_scalar(self, loop: For) -> str | None:
        lanes = Lanes.regardless(loop)
        if not _is_due_vectors(loop, lanes):
            return None
        if loop.step is None:
            return NO_CONSTANT_STEP
        if effect := effect_in(loop.op, *ACCESSES):
            return f"{describe(effect)} may have an effect"
        inner = ops_in(loop.op, "scf.for")[1:]
        if self.threads > 1 and any(facts.THREADED in op.attributes for op in inner):
            return "a loop inside it gets the threads"
        for op in (each for each in lanes.ops if not lanes.has_vector_form(each)):
            if op.name not in ACCESSES:
                return f"{describe(op)} has no vector form"
            # loom-widen-bools has yet to turn booleans into bytes.
            if (element := element_type(address_of(op)[0])) != integer(1):
                return f"{describe(op)} has no vector form for {element}"
        return None


def _is_due_vectors(loop: For, lanes: Lanes) -> bool:
    """Whether it computes on consecutive elements, and only a branch to an effect can diverge."""
    accesses = [op for op in lanes.ops if op.name in ACCESSES]
    steered = filter(lanes.is_steered, lanes.ops)
    is_reduction = loop.is_innermost and facts.shared_combiner_of(loop.op)
    return (
        bool(accesses and (facts.is_parallel(loop.op) or is_reduction))
        and loop.step in (1, None)
        and not lanes.only_moves_data
        and all(map(lanes.is_consecutive, accesses))
        and not any(isinstance(value.type, ir.ShapedType) for value in lanes.varying)
        and all(op.name == "scf.if" and effect_in(op, *ACCESSES) for op in steered)
    )
