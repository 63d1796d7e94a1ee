"""The pass that checks what upstream's verifier leaves out about tiles."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core.findings import Findings
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.tiles.access import Access
from passloom_plugin.tiles.cooperative import KHR_LOAD, KHR_STORE, khr_access_problem
from passloom_plugin.tiles.kinds import kind_problem
from passloom_plugin.tiles.map import MAP, map_problem
from passloom_plugin.tiles.ops import COMPUTE, ELEMENTWISE, EXTRACT, INSERT, LOAD, STORE
from passloom_plugin.tiles.types import tile_of


class VerifyTiles(Pass, name="loom-verify-tiles"):
    """Check the arity, element kinds, shapes and roles of tile ops, and their loads and stores.

    A tile may lie in a buffer of any numbers or vectors, in workgroup or storage memory. Its start
    and its stride are multiples of 16 bytes, or of a row if that is shorter. It checks `gpu` ops,
    `loom.tile_map` and `spirv.KHR` cooperative-matrix ops, and reports only what is surely wrong.
    """

    def run(self, root: ir.Operation) -> None:
        findings = Findings()
        for op in ops_in(root, *_RULES):
            if problem := _RULES[op.name](op):
                findings.add(op, f"'{op.name}' {problem}")
        findings.raise_any()


def _access_problem(op: ir.Operation) -> str | None:
    return Access(op).problem()


def _product_problem(op: ir.Operation) -> str | None:
    a, b, c = (tile_of(operand).element for operand in op.operands)
    if len({isinstance(element, ir.FloatType) for element in (a, b, c)}) > 1:
        return f"mixes integers and floats: {a} times {b} plus {c}"
    if isinstance(a, ir.FloatType) and a != b:
        return f"multiplies {a} by {b}: convert one first"
    return None


def _element_problem(op: ir.Operation) -> str | None:
    count = len(op.operands) - (2 if op.name == INSERT else 1)
    return None if count == 1 else f"takes one index, not {count}"


_RULES: dict[str, Callable[[ir.Operation], str | None]] = {
    ELEMENTWISE: kind_problem,
    MAP: map_problem,
    LOAD: _access_problem,
    STORE: _access_problem,
    COMPUTE: _product_problem,
    EXTRACT: _element_problem,
    INSERT: _element_problem,
    KHR_LOAD: khr_access_problem,
    KHR_STORE: khr_access_problem,
}
