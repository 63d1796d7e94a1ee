"""Checks in compiled code that end the call with a Python exception, not with an abort."""

import math
from collections.abc import Iterable, Sequence
from importlib.resources import files

from mlir import ir

from passloom.pipeline.source import Source
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    constant,
    create,
    declare_function,
    emit,
    integer,
    integer_attr,
)
from passloom_plugin.core.control import Condition, negate, when
from passloom_plugin.core.diagnostics import Diagnostic, PassError, position_of
from passloom_plugin.core.indices import Index
from passloom_plugin.core.llvm import link
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.patterns import ERASE, MODIFIED, Pattern, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import AnyOp, ancestors
from passloom_plugin.dialects.runtime import FAIL, LAUNCH, OUT_OF_MEMORY, TOO_NARROW
from passloom_plugin.dialects.tasks import THREADS
from passloom_plugin.formats.assembly import WIDTH_CHECK

_ORDERED_LESS = 4  # A predicate of arith.cmpf.
_LARGEST_DESCRIPTOR = 8 * (3 + 2 * 64)
_GUARDED_LAUNCH = "loom_guarded_parallel"


class Guards:
    def __init__(self, module: ir.Module, source: Source) -> None:
        self._module, self._source = module, source
        self._is_declared = self._may_fail_in_task = False
        self.messages: list[str] = []
        """By failure code, less one; each is a format for the two numbers that come with it."""

    def require(
        self,
        condition: Condition,
        op: AnyOp,
        message: str,
        numbers: Sequence[Value] = (),
        *,
        kind: int = 0,
    ) -> None:
        """`kind` is added to the failure's code, and chooses the class of its error."""
        position = self._source.locate(Diagnostic("error", "", position_of(op.location))).position
        text = f"{position}: {message}" if position else message
        text = text.replace("{", "{{").replace("}", "}}")
        self.messages.append(text + (", but they are {} and {}" if numbers else ""))
        self._may_fail_in_task |= any(THREADS in each.attributes for each in ancestors(op))
        self.fail_unless(condition, kind + len(self.messages), numbers or (0, 0))

    def fail_unless(self, condition: Condition, code: int, numbers: Sequence[Index]) -> None:
        if not self._is_declared:
            self.declare(FAIL, [ir.IndexType.get()] * 3, [])
            self._is_declared = True
        callee = ir.FlatSymbolRefAttr.get(FAIL)
        when(
            negate(condition),
            lambda: create("func.call", ix.values([code, *numbers]), callee=callee),
        )

    def declare(self, name: str, inputs: Sequence[ir.Type], results: Sequence[ir.Type]) -> None:
        """A function of support.mlir, unless the module has it."""
        if name not in ir.SymbolTable(self._module.operation):
            with ir.InsertionPoint.at_block_begin(self._module.body):
                declare_function(name, inputs, results)

    def replace_assertions(self) -> None:
        """Those of the program itself."""
        apply_once(self._module.operation, [_guard_assertion.given(self, "assertion failed: ")])

    def guard_lowered_code(self, others: Iterable[Pattern]) -> None:
        """After the schedule. The only assertions by then are those of our passes."""
        self._is_declared = False  # A pass may have found the declaration unused.
        assertions = _guard_assertion.given(self, "")
        apply_once(self._module.operation, [assertions, _guard_allocation.given(self), *others])

    def finish(self) -> None:
        """Once the module is in the LLVM dialect."""
        root, symbols = self._module.operation, ir.SymbolTable(self._module.operation)
        if FAIL in symbols:  # So that a guard costs a loop no more than a branch.
            hints = [ir.StringAttr.get(each) for each in ("cold", "noreturn")]
            symbols[FAIL].attributes["passthrough"] = ir.ArrayAttr.get(hints)
        if self._may_fail_in_task:
            ir.SymbolTable.replace_all_symbol_uses(LAUNCH, _GUARDED_LAUNCH, root)
            text = files(__package__).joinpath("guarded_tasks.mlir").read_text(encoding="utf-8")
            with ir.InsertionPoint(self._module.body):
                link(root, ir.Module.parse(text))


@pattern("cf.assert")
def _guard_assertion(op: ir.OpView, guards: Guards, prefix: str) -> Rewrite:
    message = ir.StringAttr(op.attributes["msg"]).value_bytes.decode(errors="replace")
    kind = TOO_NARROW if WIDTH_CHECK in op.attributes else 0
    guards.require(op.operands[0], op, prefix + message, kind=kind)
    return ERASE


@pattern("memref.alloc")
def _guard_allocation(op: ir.OpView, guards: Guards) -> Rewrite:
    """A size that wraps around would get a small buffer."""
    least = static_bytes(ir.ShapedType(op.result.type))
    if not len(op.operands) and least < 2**63:
        return None
    guards.fail_unless(product_fits(least, list(op.operands)), OUT_OF_MEMORY, (-1, -1))
    return MODIFIED


def product_fits(first: int, factors: Sequence[Value]) -> Value:
    """Whether the product of these unsigned numbers is below 2**63. In floats it cannot wrap."""
    real = ir.F64Type.get()
    size = constant(real, first)
    for count in factors:
        size = emit("arith.mulf", size, emit("arith.uitofp", ix.cast(count, integer(64)), to=real))
    return emit("arith.cmpf", size, constant(real, 2.0**63), predicate=integer_attr(_ORDERED_LESS))


def static_bytes(buffer: ir.ShapedType) -> int:
    """A dynamic size counts as 1."""
    try:
        element = padded_bytes(buffer.element_type)
    except PassError:  # It holds memrefs or handles.
        element = _LARGEST_DESCRIPTOR
    return element * math.prod(size for size in buffer.shape if not buffer.is_dynamic_size(size))
