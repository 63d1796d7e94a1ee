"""`fori_loop` and `while_loop`. Outside `jit` they are Python's loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from passloom.array.graph.axes import restored
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.maps import cast, promoted
from passloom.array.graph.nodes import BOOL, INDEX, Body, Carried, Loop, Node, Outcome
from passloom.array.graph.wholes import have_one_fill
from passloom.array.jit import is_array
from passloom.array.tracing import Traced, as_node, current, inside_loop
from passloom.array.trees import Structure, flatten, unflatten

State = TypeVar("State")


def fori_loop(start: Any, stop: Any, body: Callable[[Any, State], State], state: State) -> State:
    """`for i in range(start, stop): state = body(i, state)`, as one loop of the kernel."""
    if current.get() is None:
        for counter in range(start, stop):
            state = body(counter, state)
        return state
    bounds = [as_node(each) for each in (start, stop)]
    if any(each.shape or each.dtype.kind not in "iu" for each in bounds):
        raise UnsupportedError("the bounds of fori_loop must be integers")
    own = Carried(shape=(), dtype=INDEX, is_weak=True)
    structure, first, step = _step(lambda state: body(Traced(own), state), state)
    operands = *(cast(each, INDEX) for each in bounds), *first
    counting = replace(step, parameters=(own, *step.parameters))
    loop = Loop(shape=(), dtype=BOOL, operands=operands, step=counting)
    return _last_state(structure, loop, step.parameters)  # type: ignore[no-any-return]


def while_loop(
    condition: Callable[[State], Any], body: Callable[[State], State], state: State
) -> State:
    """`while condition(state): state = body(state)`, as one loop of the kernel."""
    if current.get() is None:
        while condition(state):
            state = body(state)
        return state
    structure, first, step = _step(body, state)
    tested = tuple(map(_carried, step.parameters))
    goes_on = as_node(_called(condition, structure, tested))
    if goes_on.shape:
        raise ShapeError(f"the condition must be one truth value, but has shape {goes_on.shape}")
    test = Body(tested, (cast(goes_on, BOOL),))
    loop = Loop(shape=(), dtype=BOOL, operands=first, step=step, condition=test)
    return _last_state(structure, loop, step.parameters)  # type: ignore[no-any-return]


def _step(body: Callable[[Any], Any], state: Any) -> tuple[Structure, tuple[Node, ...], Body]:
    """The state takes the dtypes that the body gives it, so the body may be traced again."""
    structure, first = _nodes_of(state)
    carried = list(map(_carried, first))
    while True:
        returned, results = _nodes_of(_called(body, structure, carried))
        if returned != structure:
            raise ShapeError("the body of a loop must return a state that is packed like its own")
        wider = list(map(_holding, carried, results))
        if wider == carried:
            step = Body(tuple(carried), tuple(map(_stored_like, carried, results)))
            return structure, tuple(map(_stored_like, carried, first)), step
        carried = wider


def _called(function: Callable[[Any], Any], structure: Structure, state: Sequence[Node]) -> Any:
    with inside_loop():
        return function(unflatten(structure, (Traced(n, "the state of a loop") for n in state)))


def _nodes_of(state: Any) -> tuple[Structure, list[Node]]:
    leaves: list[Any] = []
    structure = flatten(state, lambda each: is_array(each) or type(each) is bool, leaves)
    return structure, list(map(as_node, leaves))


def _carried(like: Node) -> Node:
    sparsity = like.sparsity
    if sparsity:
        sparsity = replace(sparsity, encoding=sparsity.encoding.plain, pattern=None)
    return Carried(shape=like.shape, dtype=like.dtype, sparsity=sparsity, is_weak=like.is_weak)


def _holding(carried: Node, result: Node) -> Node:
    if result.shape != carried.shape:
        raise ShapeError(
            f"the body of a loop turns a state of shape {carried.shape} into {result.shape}"
        )
    if carried.sparsity and not (result.sparsity and have_one_fill(carried.fill, result)):
        raise UnsupportedError("a sparse state of a loop must stay sparse, with one fill value")
    dtype, is_weak = promoted(carried, result), carried.is_weak and result.is_weak
    if (dtype, is_weak) == (carried.dtype, carried.is_weak):
        return carried
    return replace(_carried(cast(carried, dtype)), is_weak=is_weak)


def _stored_like(carried: Node, node: Node) -> Node:
    node = cast(node, carried.dtype)
    return restored(node, carried.sparsity) if node.sparsity else node


def _last_state(structure: Structure, loop: Loop, carried: Sequence[Node]) -> Any:
    outcomes = (
        Outcome(
            shape=each.shape,
            dtype=each.dtype,
            operands=(loop,),
            sparsity=each.sparsity,
            is_weak=each.is_weak,
            number=number,
        )
        for number, each in enumerate(carried)
    )
    return unflatten(structure, map(Traced, outcomes))
