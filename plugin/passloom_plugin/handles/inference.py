"""Works out the `loom` type of each of upstream's untyped handles."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core.building import Value, element_type
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.findings import Findings
from passloom_plugin.core.traversal import blocks_of, ops_in, symbol_name
from passloom_plugin.dialects.handle_types import HandleType, Kind
from passloom_plugin.dialects.loom import AsyncOp

DENSE, _SPARSE = "!gpu.sparse.dntensor_handle", "!gpu.sparse.spmat_handle"
SPARSE_CREATORS = {f"gpu.create_{name}": name for name in ("csr", "csc", "coo")}

_ROLES = {
    "spmv": {"a": Kind.SPMAT, "x": Kind.DNVEC, "y": Kind.DNVEC},
    "spmm": {"a": Kind.SPMAT, "b": Kind.DNMAT, "c": Kind.DNMAT},
    "sddmm": {"a": Kind.DNMAT, "b": Kind.DNMAT, "c": Kind.SPMAT},
    "spgemm": {"a": Kind.SPMAT, "b": Kind.SPMAT, "c": Kind.SPMAT},
}
_ONE_SIGNATURE = (
    "it passes through here: a function is copied for each type only if private and not recursive"
)


def is_untyped(type: ir.Type) -> bool:
    return str(type) in (DENSE, _SPARSE)


def handles_of(op: ir.Operation) -> list[Value]:
    return [operand for operand in op.operands if is_untyped(operand.type)]


@dataclass(frozen=True)
class Slot:
    """A place in a function's signature."""

    function: str
    is_result: bool
    number: int


@dataclass(frozen=True)
class _Evidence:
    type: HandleType
    op: ir.Operation
    operand: str | None = None
    """The name under which `op` uses the handle; None if it creates it."""


class Inference:
    """Values that flow into one another share a type: their creators', or else their uses'."""

    def __init__(self, module: ir.Operation, findings: Findings) -> None:
        self._parents: dict[Hashable, Hashable] = {}
        ops = ops_in(module)
        for op in ops:
            for source, target in _flows(op):
                self._parents[self._root(source)] = self._root(target)
        evidence = defaultdict(list)
        for op in ops:
            for value, each in _evidence(op, findings):
                evidence[self._root(value)].append(each)
        sharing = defaultdict(list)
        functions = {symbol_name(op): op for op in ops if op.name == "func.func"}
        for slot in [node for node in self._parents if isinstance(node, Slot)]:
            sharing[self._root(slot)].append(functions[slot.function])
        self._types = {
            root: _agreed(each, sharing[root], findings) for root, each in evidence.items()
        }
        disputed = (root for root, each in evidence.items() if len(set(map(_essence, each))) > 1)
        names = {symbol_name(function) for root in disputed for function in sharing[root]}
        self.disputed_functions = [name for name in functions if name in names]
        """Those with a parameter or a result whose type is not agreed."""

    def type_of(self, holder: Value | Slot) -> HandleType | None:
        return self._types.get(self._root(holder))

    def _root(self, node: Hashable) -> Hashable:
        path = [node]
        while (parent := self._parents.get(path[-1], path[-1])) != path[-1]:
            path.append(parent)
        self._parents.update(dict.fromkeys(path, path[-1]))
        return path[-1]


def _flows(op: ir.Operation) -> Iterator[tuple[Value, Value | Slot]]:
    def slots(function: str, is_result: bool, values: list[Value]) -> list[tuple[Value, Slot]]:
        return [(value, Slot(function, is_result, n)) for n, value in enumerate(values)]

    pairs: list[tuple[Value, Value | Slot]] = []
    operands: list[Value] = list(op.operands)
    if op.name == "func.func":
        for block in list(blocks_of(op))[:1]:
            pairs += slots(symbol_name(op), False, list(block.arguments))
    elif op.name == "func.return" and op.parent is not None:
        pairs += slots(symbol_name(op.parent), True, operands)
    elif op.name == "func.call":
        pairs += slots(symbol_name(op, "callee"), False, operands)
        pairs += slots(symbol_name(op, "callee"), True, list(op.results))
    elif op.name == "arith.select":
        pairs += [(operand, op.result) for operand in operands]
    else:
        pairs += [(each, to) for n, each in enumerate(operands) for to in receivers(op, n) or ()]
    return (pair for pair in pairs if is_untyped(pair[0].type))


def _evidence(op: ir.Operation, findings: Findings) -> Iterator[tuple[Value, _Evidence]]:
    if op.name == "gpu.create_dn_tensor":
        values, *sizes = AsyncOp(op).operands
        if len(sizes) not in (1, 2):
            findings.add(
                op, f"unsupported rank {len(sizes)}: a dense handle is a vector or a matrix"
            )
        kind = Kind.DNVEC if len(sizes) == 1 else Kind.DNMAT
        yield op.results[0], _Evidence(HandleType(kind, element_type(values)), op)
    elif op.name in SPARSE_CREATORS:
        type = HandleType(Kind.SPMAT, element_type(list(op.operands)[-1]), SPARSE_CREATORS[op.name])
        yield op.results[0], _Evidence(type, op)
    elif op.name.startswith("gpu.") and "computeType" in op.attributes:
        element = ir.TypeAttr(op.attributes["computeType"]).value
        roles = _ROLES[op.name.removeprefix("gpu.").partition("_")[0]]
        for value, (name, kind) in zip(handles_of(op), roles.items(), strict=True):
            type = HandleType(kind, element, "any" if kind is Kind.SPMAT else None)
            yield value, _Evidence(type, op, name)


def _essence(evidence: _Evidence) -> Hashable:
    """What must agree. Formats that differ become "any"."""
    return evidence.type.kind, evidence.type.element


def _agreed(
    evidence: list[_Evidence], functions: list[ir.Operation], findings: Findings
) -> HandleType:
    """`functions` are those whose signature has the type."""
    creators = [each for each in evidence if each.operand is None]
    first = (creators or evidence)[0]
    origin = (first.op, "created here" if creators else "first used here")
    for each in evidence:
        if _essence(each) != _essence(first):
            own, other = _describe(each.type), _describe(first.type)
            message = f"operand '{each.operand}' of '{each.op.name}' must be {own}, but is {other}"
            notes = [origin]
            if each.operand is None:
                message = f"this handle, {own}, flows into the same value as {other}"
                notes += [(function, _ONE_SIGNATURE) for function in functions[:1]]
            findings.add(each.op, message, *notes)
    is_mixed = any(each.type.format != first.type.format for each in creators)
    return replace(first.type, format="any") if is_mixed else first.type


def _describe(type: HandleType) -> str:
    return f"{type.kind.description} of {type.element}"
