"""Finds the sizes that a function's ops require to be equal, and guards them."""

from collections import defaultdict
from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, read_integer
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.diagnostics import name_in
from passloom_plugin.core.indices import Index
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import body_of, defining_op, is_public, ops_in
from passloom_plugin.formats.assembly import dimension_of
from passloom_plugin.guards.bounds import guard_bounds
from passloom_plugin.guards.failures import MESSAGE, fail_unless, guards_in, require
from passloom_plugin.guards.sizes import Equalities, Size, mismatch
from passloom_plugin.sparse.sparsify.kernel import indexing_maps, loop_of

Dimension = tuple[Value, int]

_KEEP_SHAPE = (
    "bufferization.to_buffer",
    "bufferization.to_tensor",
    "memref.cast",
    "sparse_tensor.convert",
    "sparse_tensor.load",
    "tensor.cast",
)
DIMS = ("tensor.dim", "memref.dim")
_COPIES = ("bufferization.materialize_in_destination", "memref.copy")
_SIZED_BY_OPERANDS = (
    "bufferization.alloc_tensor",
    "memref.alloc",
    "memref.alloca",
    "tensor.empty",
    "tensor.generate",
    "tensor.splat",
)


class GuardShapes(Pass, name="loom-guard-shapes", anchor="builtin.module"):
    """Guard the sizes that ops need to be equal, and the bounds of slices and subscripts.

    Run it before `loom-sparsify`, whose loops no longer show what the sizes must be. An equality
    between arguments that every call relies on is tested first in the function.
    """

    def run(self, root: ir.Operation) -> None:
        for function in defined_functions(root).values():
            guard_shapes(function)


def guard_shapes(function: ir.Operation) -> tuple[Equalities, Equalities]:
    """Returns the equalities that every call needs, and those that a loop or a branch does."""
    block = body_of(function)
    arguments = {value: number for number, value in enumerate(block.arguments)}
    exact, likely = _Tracer(arguments, guess=False), _Tracer(arguments, guess=True)
    parameters = [_argument_name(function, *each) for each in arguments.items()]

    def describe(value: Value, at: int) -> str:
        origin = likely.dimension(value, at)
        return (
            origin.describe(parameters)
            if isinstance(origin, Size)
            else f"dimension {at} of an operand"
        )

    always: dict[tuple[Size, Size | int], ir.Operation] = {}
    sometimes: dict[tuple[Size, Size | int], None] = {}
    for op in ops_in(function):
        for pair in _equal_dimensions(op):
            a, b = exact.origins(pair)
            if pair[0] == pair[1] or (a is not None and a == b):
                continue
            if isinstance(a, Size) and b is not None and op.block == block:
                always.setdefault((a, b), op)
                continue
            a, b = likely.origins(pair)
            if isinstance(a, Size) and b is not None:
                sometimes[a, b] = None
            with ir.InsertionPoint(op), op.location:
                sizes = ix.values([dimension_of(*dimension) for dimension in pair])
                message = f"'{op.name}' needs {describe(*pair[0])} to equal {describe(*pair[1])}"
                require(ix.equal(*sizes), op, message, sizes)
        guard_bounds(op, describe)
        for size in size_operands(op):
            if not defining_op(size, *DIMS) and ((known := ix.known(size)) is None or known < 0):
                with ir.InsertionPoint(op), op.location:
                    name = parameters[arguments[size]] if size in arguments else "a computed value"
                    message = f"'{op.name}' takes a size from {name}, which is negative"
                    require(ix.less(size, 2**63 - 1), op, message)
    tested = {ir.StringAttr(op.attributes[MESSAGE]).value for op in guards_in(function)}
    with ir.InsertionPoint.at_block_begin(block):
        for equality, op in always.items():
            if (message := mismatch(*equality, parameters)) not in tested:
                with op.location:
                    sizes = ix.values([_measure(block, each) for each in equality])
                    fail_unless(ix.equal(*sizes), op, message, sizes)
    return tuple(always), tuple(sometimes)


def _argument_name(function: ir.Operation, argument: Value, number: int) -> str:
    name, owner = name_in(argument.location), "" if is_public(function) else " of its function"
    return f"argument {number}" + (
        f" ({name})".replace("{", "").replace("}", "") if name else owner
    )


def _measure(block: ir.Block, size: Size | int) -> Index:
    if isinstance(size, int):
        return size
    argument = block.arguments[size.parameter]
    return argument if size.dimension is None else ix.size_of(argument, size.dimension)


def size_operands(op: ir.Operation) -> list[Value]:
    """The operands that give the dynamic sizes of a new tensor or buffer."""
    if op.name not in _SIZED_BY_OPERANDS:
        return []
    operands = list(op.operands)[op.name == "tensor.splat" :]
    return [size for size in operands if isinstance(size.type, ir.IndexType)]


def _equal_dimensions(op: ir.Operation) -> Iterator[tuple[Dimension, Dimension]]:
    if op.name in _COPIES or op.name in _KEEP_SHAPE:
        first, second = op.operands if op.name in _COPIES else (op.operands[0], op.result)
        if all(ir.ShapedType(value.type).has_rank for value in (first, second)):
            # A result's dynamic size is whatever its operand's is.
            shaped = ir.ShapedType(second.type)
            fixed = (
                at
                for at in range(shaped.rank)
                if op.name in _COPIES or not shaped.is_dynamic_dim(at)
            )
            yield from (((first, at), (second, at)) for at in fixed)
    if op.name in ("tensor.concat", "sparse_tensor.concatenate"):
        joined = read_integer(op, "dim" if op.name == "tensor.concat" else "dimension")
        kept = [at for at in range(ir.ShapedType(op.result.type).rank) if at != joined]
        yield from (((op.operands[0], at), (other, at)) for other in op.operands for at in kept)
    for first_use, *others in _dimensions_by_loop(op).values():
        yield from ((first_use, other) for other in others)


def _dimensions_by_loop(op: ir.Operation) -> dict[int, list[Dimension]]:
    by_loop = defaultdict(list)
    for operand, subscripts in zip(op.operands, indexing_maps(op) or (), strict=False):
        for at, expression in enumerate(subscripts.results):
            if (loop := loop_of(expression)) is not None:
                by_loop[loop].append((operand, at))
    return by_loop


class _Tracer:
    """Follows a size back to a constant or an argument."""

    def __init__(self, arguments: dict[Value, int], guess: bool) -> None:
        """With `guess`, a loop is assumed to keep the shapes it starts with: good for a message."""
        self._arguments, self._guess = arguments, guess
        self._known: dict[Dimension, Size | int | None] = {}

    def origins(self, pair: tuple[Dimension, Dimension]) -> list[Size | int | None]:
        """A constant comes last."""
        found = (self.dimension(*dimension) for dimension in pair)
        return sorted(found, key=lambda origin: isinstance(origin, int))

    def dimension(self, value: Value, at: int) -> Size | int | None:
        chain = [(value, at)]
        while chain[-1] not in self._known:
            step = self._step(*chain[-1])
            if isinstance(step, Size | int | None):
                self._known[chain[-1]] = step
            else:
                chain.append(step)
        self._known.update(dict.fromkeys(chain, self._known[chain[-1]]))
        return self._known[value, at]

    def _step(self, value: Value, at: int) -> Dimension | Size | int | None:
        shaped = ir.ShapedType(value.type)
        if not shaped.has_rank or at not in range(shaped.rank):
            return None
        if not shaped.is_dynamic_dim(at):
            return shaped.shape[at]
        if value in self._arguments:
            return Size(self._arguments[value], at)
        op = defining_op(value)
        if op is None:
            return self._initial(value, at)
        if op.name in _KEEP_SHAPE:
            return op.operands[0], at
        if op.name in _SIZED_BY_OPERANDS:
            number = sum(map(shaped.is_dynamic_dim, range(at)))
            is_copy = len(op.operands) > 0 and op.operands[0].type == value.type
            return (op.operands[0], at) if is_copy else self._index(size_operands(op)[number])
        if indexing_maps(op) is not None or (self._guess and op.name == "scf.for"):
            return list(op.operands)[list(op.results).index(value) - len(op.results)], at
        return None

    def _initial(self, argument: Value, at: int) -> Dimension | None:
        block = argument.owner
        assert isinstance(block, ir.Block)
        loop, from_end = block.owner.operation, list(block.arguments)[::-1].index(argument)
        if self._guess and loop.name in ("scf.for", "scf.while") and from_end < len(loop.operands):
            initial = list(loop.operands)[::-1][from_end]
            return (initial, at) if initial.type == argument.type else None
        return None

    def _index(self, size: Value) -> Dimension | Size | int | None:
        if size in self._arguments:
            return Size(self._arguments[size], None)
        op = defining_op(size, *DIMS)
        if op is not None and (at := ix.known(op.operands[1])) is not None:
            return op.operands[0], at
        return ix.known(size)
