"""Finding, moving and copying ops."""

import itertools
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

from mlir import ir

from passloom_plugin.core.building import Value

AnyOp = ir.Operation | ir.OpView


def ops_in(root: AnyOp, *names: str | type[Any]) -> list[ir.Operation]:
    """`root` and the ops under it, parents first; only those with one of `names`, if given.

    Asked for by a class, the ops come as instances of theirs.
    """
    if not all(isinstance(each, str) for each in names):
        listed = (each if isinstance(each, str) else each.OPERATION_NAME for each in names)
        return [op.opview for op in ops_in(root, *listed)]  # type: ignore[misc]
    found: list[ir.Operation] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: ir.Operation) -> ir.WalkResult:
        if not names or op.name in names:
            found.append(op)
        return advance

    root.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def ops_of(block: ir.Block) -> list[ir.Operation]:
    return [op.operation for op in block.operations]


def blocks_of(op: AnyOp) -> Iterator[ir.Block]:
    for region in op.regions:
        yield from region.blocks


def has_body(op: AnyOp) -> bool:
    """Whether a function or a global is a definition, not a declaration."""
    return len(op.regions[0].blocks) > 0


def body_of(op: AnyOp) -> ir.Block:
    return op.regions[0].blocks[0]


def values_defined_by(op: AnyOp) -> list[Value]:
    """The results of `op` and the arguments of its own blocks."""
    if not len(op.regions):  # Iterating over none is slow in the bindings.
        return list(op.results)
    return [*op.results, *(argument for block in blocks_of(op) for argument in block.arguments)]


def attributes_of(op: AnyOp) -> dict[str, ir.Attribute]:
    return {name: op.attributes[name] for name in op.attributes}


def symbol_name(op: AnyOp, attribute: str = "sym_name") -> str:
    """The symbol that `op` defines, or the one that another attribute of it refers to."""
    name = op.attributes[attribute]
    return name.value if isinstance(name, ir.StringAttr) else ir.FlatSymbolRefAttr(name).value


def is_public(op: AnyOp) -> bool:
    return "sym_visibility" not in op.attributes or symbol_name(op, "sym_visibility") == "public"


def fresh_symbol(scope: AnyOp, stem: str, first: int = 0) -> str:
    """`stem` with the least number after it that no symbol of `scope` has."""
    taken = ir.SymbolTable(scope)
    return next(name for n in itertools.count(first) if (name := f"{stem}_{n}") not in taken)


def rename_symbol(op: ir.Operation, name: str) -> None:
    ir.SymbolTable.replace_all_symbol_uses(symbol_name(op), name, next(ancestors(op)))
    op.attributes["sym_name"] = ir.StringAttr.get(name)


def function_type(function: AnyOp) -> ir.FunctionType:
    return ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)


def defining_op(value: Value, *names: str) -> ir.Operation | None:
    """The op whose result `value` is, provided that it has one of `names`, if given."""
    owner = value.owner
    if isinstance(owner, ir.Block) or (names and owner.operation.name not in names):
        return None
    return owner.operation


def users(value: Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses]


def is_used(value: Value) -> bool:
    return next(iter(value.uses), None) is not None


def ancestors(op: AnyOp) -> Iterator[ir.Operation]:
    parent = op.operation.parent
    while parent is not None:
        yield parent.operation
        parent = parent.operation.parent


def enclosing(op: AnyOp, name: str) -> ir.Operation | None:
    """The innermost op with this name that is `op` or holds it."""
    return next((each for each in (op.operation, *ancestors(op)) if each.name == name), None)


def contains(outer: AnyOp, op: AnyOp) -> bool:
    """Whether `op` is `outer` or lies under it."""
    return op.operation == outer.operation or outer.operation in ancestors(op)


def is_defined_outside(value: Value, scope: AnyOp | ir.Region) -> bool:
    """Whether `value` comes from outside a region, or from outside all the regions of an op."""
    owner = value.owner
    if not isinstance(owner, ir.Block) and owner.operation.parent is None:
        return True
    block = owner if isinstance(owner, ir.Block) else owner.operation.block
    if not isinstance(scope, ir.Region):
        return not contains(scope, block.owner)
    inner = [block.owner.operation, *ancestors(block.owner)][:-1]
    return scope not in [block.region, *(op.block.region for op in inner)]


def captured_values(op: AnyOp) -> list[Value]:
    """The values from outside that `op` and its regions use, in order of first use."""
    nested = ops_in(op)
    own = {value for each in nested for value in values_defined_by(each)}
    used = dict.fromkeys(operand for each in nested for operand in each.operands)
    return [value for value in used if value not in own]


def after_definition(value: Value) -> ir.InsertionPoint:
    owner = value.owner
    if isinstance(owner, ir.Block):
        return ir.InsertionPoint.at_block_begin(owner)
    return ir.InsertionPoint.after(owner)


def outside_loops(value: Value) -> ir.InsertionPoint:
    """The insertion point, moved out of the enclosing loops in which `value` does not change."""
    point = ir.InsertionPoint.current
    owner = point.block.owner.operation
    while owner.name in ("scf.for", "scf.while") and is_defined_outside(value, owner):
        point, owner = ir.InsertionPoint(owner), next(ancestors(owner))
    return point


def move_here(op: AnyOp) -> None:
    """Moves `op` to the current insertion point."""
    point = ir.InsertionPoint.current
    if point.ref_operation is None:
        point.block.append(op)
    else:
        op.move_before(point.ref_operation)


def inline_block(block: ir.Block, arguments: Iterable[Value]) -> list[Value]:
    """Moves the ops of `block` to the insertion point and returns what the block yielded."""
    for parameter, argument in zip(block.arguments, arguments, strict=True):
        if parameter != argument:
            parameter.replace_all_uses_with(argument)
    *ops, terminator = ops_of(block)
    for op in ops:
        move_here(op)
    return list(terminator.operands)


def clone(op: AnyOp, mapping: MutableMapping[Value, Value] | None = None) -> ir.Operation:
    """Copies `op` to the insertion point, with its operands and those in it taken from `mapping`.

    Adds to `mapping` the copy of each value that `op` and the ops in it define.
    """
    mapping = {} if mapping is None else mapping
    copy: ir.Operation = op.operation.clone().operation
    pairs = zip(ops_in(op), ops_in(copy), strict=True) if len(op.regions) else [(op, copy)]
    for old, new in pairs:
        for number, operand in enumerate(new.operands):
            if operand in mapping:
                new.operands[number] = mapping[operand]
        mapping.update(zip(values_defined_by(old), values_defined_by(new), strict=True))
    return copy


def clone_block(block: ir.Block, arguments: Iterable[Value]) -> list[Value]:
    """Copies the ops of `block` to the insertion point, and returns what the copy would yield."""
    mapping: dict[Value, Value] = dict(zip(block.arguments, arguments, strict=True))
    *ops, terminator = ops_of(block)
    for op in ops:
        clone(op, mapping)
    return [mapping.get(operand, operand) for operand in terminator.operands]
