"""What a guard is: a branch around a call of `loom_fail` that carries its message."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import Value, create, integer
from passloom_plugin.core.call_graph import calls_in, defined_functions, runtime_function
from passloom_plugin.core.control import Condition, negate, when
from passloom_plugin.core.diagnostics import position_of
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import AnyOp, body_of, fresh_symbol, ops_in
from passloom_plugin.dialects.runtime import FAIL, TOO_NARROW
from passloom_plugin.formats.assembly import WIDTH_CHECK

MESSAGE = "loom.message"
"""On a call `loom_fail(kind, a, b)`: a Python format for the two numbers."""

FAILURES = "loom.failures"
"""On a module: the location and the message of each guard, in the order of their codes."""

RUNTIME_HELP = "Leave failures and threads to passloom's runtime; if false, a failure aborts"

_ABORT = "loom_abort"
# To stdout, as `cf.assert` does.
_ABORT_SOURCE = f"""
    llvm.func @abort()
    llvm.func @printf(!llvm.ptr, ...) -> i32
    llvm.func @fflush(!llvm.ptr) -> i32
    llvm.func internal @{_ABORT}(%format: !llvm.ptr, %a: i64, %b: i64)
        attributes {{passthrough = ["cold", "noreturn"]}} {{
      %all_streams = llvm.mlir.zero : !llvm.ptr
      %0 = llvm.call @printf(%format, %a, %b) vararg(!llvm.func<i32 (ptr, ...)>)
          : (!llvm.ptr, i64, i64) -> i32
      %1 = llvm.call @fflush(%all_streams) : (!llvm.ptr) -> i32
      llvm.call @abort() : () -> ()
      llvm.unreachable
    }}"""


def require(
    condition: Condition, op: AnyOp, message: str, numbers: Sequence[Value] = (), kind: int = 0
) -> None:
    """A guard for `op`, at the insertion point. `kind` chooses the class of its error."""
    template = message.replace("{", "{{").replace("}", "}}")
    fail_unless(condition, op, template + ", but they are {} and {}" * bool(numbers), numbers, kind)


def fail_unless(
    condition: Condition, op: AnyOp, template: str, numbers: Sequence[Value], kind: int = 0
) -> None:
    def fail() -> None:
        callee = runtime_function(op, FAIL, [ir.IndexType.get()] * 3, [])
        arguments, text = ix.values([kind, *(numbers or (0, 0))]), ir.StringAttr.get(template)
        create("func.call", arguments, regions=0, callee=callee, **{MESSAGE: text})

    when(negate(condition), fail)


def guards_in(root: ir.Operation) -> list[ir.Operation]:
    return [op for op in ops_in(root, "func.call") if MESSAGE in op.attributes]


class GuardAssertions(Pass, name="loom-guard-assertions", anchor="builtin.module"):
    """Turn each `cf.assert` of the program into a guard."""

    def run(self, root: ir.Operation) -> None:
        for function in defined_functions(root).values():
            apply_once(function, [guard_assertion.given("assertion failed: ")])


@pattern("cf.assert")
def guard_assertion(op: ir.OpView, prefix: str) -> Rewrite:
    message = ir.StringAttr(op.attributes["msg"]).value_bytes.decode(errors="replace")
    require(op.operands[0], op, prefix + message, kind=TOO_NARROW * (WIDTH_CHECK in op.attributes))
    return ERASE


class LowerGuards(Pass, name="loom-lower-guards", anchor="builtin.module"):
    """Make each guard, and each `cf.assert` that a pass has added, print its message and abort.

    With `runtime`, a guard gets a code instead, and the module lists the messages by code.
    """

    runtime: bool = option(False, RUNTIME_HELP)

    def run(self, root: ir.Operation) -> None:
        functions, guards = defined_functions(root).values(), list[ir.Operation]()
        for function in functions:
            apply_once(function, [guard_assertion.given("")])
            guards += guards_in(function)
        if self.runtime:
            _number(root, guards)
            return
        if guards:
            with ir.InsertionPoint(body_of(root)):
                llvm.link(root, ir.Module.parse(_ABORT_SOURCE))
            for number, guard in enumerate(guards):
                _abort_instead(root, guard, number)
        symbols = ir.SymbolTable(root)  # It is declared even if every guard has folded away.
        if FAIL in symbols and not any(FAIL in calls_in(function) for function in functions):
            symbols[FAIL].erase()


def failures_of(module: ir.Operation) -> tuple[Diagnostic, ...]:
    """What `loom-lower-guards` has listed."""
    listed = ir.ArrayAttr(module.attributes[FAILURES]) if FAILURES in module.attributes else ()
    return tuple(
        Diagnostic("error", ir.StringAttr(text).value, position_of(ir.Location.from_attr(place)))
        for place, text in map(ir.ArrayAttr, listed)
    )


def _number(root: ir.Operation, guards: list[ir.Operation]) -> None:
    listed = []
    for guard in guards:
        if (kind := ix.known(guard.operands[0]) or 0) >= 0:
            listed.append(ir.ArrayAttr.get([guard.location.attr, guard.attributes[MESSAGE]]))
            with ir.InsertionPoint(guard):
                guard.operands[0] = ix.value(kind + len(listed))
        del guard.attributes[MESSAGE]
    if listed:
        root.attributes[FAILURES] = ir.ArrayAttr.get(listed)
    if FAIL in (symbols := ir.SymbolTable(root)):  # So that a guard costs no more than a branch.
        hints = [ir.StringAttr.get(each) for each in ("cold", "noreturn")]
        symbols[FAIL].attributes["passthrough"] = ir.ArrayAttr.get(hints)


def _abort_instead(root: ir.Operation, guard: ir.Operation, number: int) -> None:
    position, template = position_of(guard.location), ir.StringAttr(guard.attributes[MESSAGE]).value
    place = f"{position}: ".replace("%", "%%") if position else ""
    text = place + template.replace("%", "%%").format("%1$ld", "%2$ld") + "\n\0"
    name = fresh_symbol(root, "loom_message", number)
    with ir.InsertionPoint.at_block_begin(body_of(root)):
        of = llvm.array_type(len(text.encode()), integer(8))
        llvm.define_constant(name, of, ir.StringAttr.get(text))
    with ir.InsertionPoint(guard), guard.location:
        numbers = [ix.cast(each, integer(64)) for each in list(guard.operands)[1:]]
        llvm.call(_ABORT, [llvm.address_of(name), *numbers])
    guard.erase()
