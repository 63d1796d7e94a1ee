"""The gpu dialect: launches, what threads ask and exchange, and device memory.

An asynchronous op is done when its rule returns, which is one of the orders that tokens allow.
"""

import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from passloom.check.interpreter.arrays import Point, filled
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.errors import NotCoveredError, UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame, Rule, RunState, rule
from passloom.check.interpreter.memory import View, allocate, copy
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.races import KernelWatch
from passloom.check.interpreter.scalars import Float, Integer, boolean
from passloom.check.interpreter.threads import MOST_THREADS, Thread, ThreadBlock, ids
from passloom.check.interpreter.types import Vector, element_of

TOKEN = object()


def asynchronous(*names: str) -> Callable[[Rule], Rule]:
    """Like `rule`, for a function that neither takes the op's tokens nor gives one."""

    def register(function: Rule) -> Rule:
        def run(frame: Frame, op: Op, *operands: Any) -> list[Any]:
            outcome = function(frame, op, *(each for each in operands if each is not TOKEN))
            results = outcome if type(outcome) is list else [] if outcome is None else [outcome]
            return [*results, TOKEN]

        rule(*names)(run)
        return function

    return register


# Launches


def launch(
    machine: RunState, op: Op, grid: Point, block: Point, arguments: Callable[[Frame], list[Any]]
) -> None:
    """Runs the body of a kernel or of a `gpu.launch`. Its attributions follow its `arguments`."""
    if min(*grid, *block) < 1 or math.prod(block) > MOST_THREADS:
        raise UndefinedBehaviourError(f"no device launches a grid of {grid} blocks of {block}")
    machine.spend(math.prod(grid) * math.prod(block))

    def body(thread: Thread) -> None:
        frame = Frame(machine, thread)
        values = arguments(frame)
        for number, name in enumerate(op.regions[0][0].arguments[len(values) :]):
            make = functools.partial(allocate, frame, op, name.type, ())
            if number < op.attributes.get("workgroup_attributions", 0):
                values.append(thread.shared(name, functools.partial(make, "workgroup")))
            else:
                values.append(make("stack"))
        frame.run(op.regions[0], *values)

    def all_blocks() -> None:
        for block_id, memory in memories.items():
            ThreadBlock(grid, block, block_id, machine.subgroup_size, watch, memory).run(body)

    # The watch may run the kernel again, and must then meet the same workgroup buffers.
    memories: dict[Point, dict[object, Any]] = {each: {} for each in ids(grid)}
    watch = KernelWatch(machine)
    with machine.printing_in_any_order():
        watch.run(all_blocks)


def declared_sizes(kernel: Op, of: str) -> Point | None:
    """Those of the `grid` or the `block`, if the kernel promises to be launched with no other."""
    sizes = kernel.attributes.get(f"known_{of}_size")
    interface = kernel.attributes.get("spirv.entry_point_abi", "") if of == "block" else ""
    if stated := re.search(r"workgroup_size = \[(\d+), (\d+), (\d+)\]", interface):
        sizes = sizes or map(int, stated.groups())
    return sizes and tuple(sizes)


def launch_kernel(
    machine: RunState, kernel: Op, grid: Point, block: Point, arguments: Sequence[Any]
) -> None:
    for of, sizes in ("grid", grid), ("block", block):
        if (declared := declared_sizes(kernel, of)) not in (None, sizes):
            raise UndefinedBehaviourError(f"the kernel declares the {of} {declared}, not {sizes}")
    launch(machine, kernel, grid, block, lambda _: list(arguments))


def _sizes(op: Op, operands: Sequence[Any]) -> tuple[Point, Point]:
    sizes = op.segments(operands)[1:10]
    if any(sizes[6:]):
        raise NotCoveredError("there are no clusters")
    flat = tuple(itertools.chain(*sizes))
    return flat[:3], flat[3:]


@rule("gpu.launch_func")
def launch_func(frame: Frame, op: Op, *operands: Any) -> object:
    *_, arguments, _ = op.segments(operands)
    launch_kernel(frame.machine, op.symbol("kernel"), *_sizes(op, operands), arguments)
    return TOKEN


@rule("gpu.launch")
def launch_region(host: Frame, op: Op, *operands: Any) -> object:
    grid, block = _sizes(op, operands)

    def arguments(frame: Frame) -> list[Any]:
        frame.values.update(host.values)
        return [*frame.thread.block.block_id, *frame.thread.thread_id, *grid, *block]

    launch(host.machine, op, grid, block, arguments)
    return TOKEN


# Threads


def thread_of(frame: Frame) -> Thread:
    if frame.thread is None:
        raise UndefinedBehaviourError("it runs outside a kernel")
    thread: Thread = frame.thread
    return thread


@rule("gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim", "gpu.global_id")
def along_axis(frame: Frame, op: Op) -> int:
    thread, axis = thread_of(frame), "xyz".index(str(op.keyword("dimension")))
    if op.name == "gpu.global_id":
        return thread.block.block_id[axis] * thread.block.block_dim[axis] + thread.thread_id[axis]
    sizes: Point = getattr(thread if op.name == "gpu.thread_id" else thread.block, op.name[4:])
    return sizes[axis]


rule("gpu.lane_id")(lambda frame, op: thread_of(frame).lane_id)
rule("gpu.subgroup_id")(lambda frame, op: thread_of(frame).subgroup_id)
rule("gpu.subgroup_size")(lambda frame, op: thread_of(frame).block.subgroup_size)


@rule("gpu.num_subgroups")
def num_subgroups(frame: Frame, op: Op) -> int:
    block = thread_of(frame).block
    return -(-block.size // block.subgroup_size)


def _everyones(frame: Frame, op: Op, value: Any, *, in_block: bool = False) -> list[Any]:
    """The values that all threads of the subgroup, or of the block, bring to `op`."""
    thread = thread_of(frame)
    group = range(thread.block.size) if in_block else thread.subgroup
    values: list[Any] = thread.meet(op, group, value, lambda brought: [brought] * len(brought))
    return values


@rule("gpu.barrier")
def barrier(frame: Frame, op: Op) -> None:
    _everyones(frame, op, None, in_block=True)


@rule("gpu.shuffle", takes_poison=True)
def shuffle(frame: Frame, op: Op, value: Any, offset: int, width: int) -> list[Any]:
    values, lane, offset = _everyones(frame, op, value), frame.thread.lane_id, int(offset)
    sources = {"xor": lane ^ offset, "up": lane - offset, "down": lane + offset, "idx": offset}
    source = sources[str(op.keyword("mode"))]
    if source >= 0 and max(lane, source) < min(width, len(values)):
        return [values[source], boolean(True)]
    poison = Poison(op, f"an invalid shuffle of lane {source} to lane {lane}")
    is_vector = isinstance(op.type, Vector)
    return [filled(op.type.sizes(), poison) if is_vector else poison, boolean(False)]


@rule("gpu.subgroup_reduce", takes_poison=True)
def subgroup_reduce(frame: Frame, op: Op, value: Any) -> Any:
    values, lane = _everyones(frame, op, value), frame.thread.lane_id
    if "cluster_size" in op.attributes:
        stride = op.attributes["cluster_stride"]
        span = stride * op.attributes["cluster_size"]
        values = values[lane - lane % span :][lane % stride : span : stride]
    return _reduced(frame, op, values)


@rule("gpu.all_reduce", takes_poison=True)
def all_reduce(frame: Frame, op: Op, value: Any) -> Any:
    thread = thread_of(frame)
    everyone = range(thread.block.size)
    return thread.meet(op, everyone, value, lambda each: [_reduced(frame, op, each)] * len(each))


def _reduced(frame: Frame, op: Op, values: list[Any]) -> Any:
    if (kind := op.keyword("op")) is None:
        return functools.reduce(lambda *pair: frame.run(op.regions[0], *pair)[0], values)
    combine = functools.partial(arith.combine, kind, op, element_of(op.type))
    return functools.reduce(
        np.frompyfunc(combine, 2, 1) if isinstance(op.type, Vector) else combine, values
    )


_CONVERSION = re.compile(r"%([-+ #0-9.]*)([hlz]*)(.?)")
_LENGTHS = {"hh": 8, "h": 16, "": 32}


@rule("gpu.printf")
def printf(frame: Frame, op: Op, *values: Any) -> None:
    arguments = zip(op.operands, values, strict=True)

    def spelled(conversion: re.Match[str]) -> str:
        flags, length, letter = conversion.groups()
        if letter == "%":
            return letter
        name, value = next(arguments, (None, 0))
        if name and isinstance(name.type, Float) and letter in tuple("eEfFgG"):
            return str(f"%{flags}{letter}" % value)
        if name and isinstance(name.type, Integer) and letter in tuple("cdiouxX"):
            as_read = Integer(_LENGTHS.get(length, 64), is_unsigned=letter not in "di")
            return str(f"%{flags}{letter}" % as_read.natural(as_read.fit(name.type.natural(value))))
        raise NotCoveredError(f"cannot print with '{conversion[0]}'")

    frame.machine.printed.append(_CONVERSION.sub(spelled, op.attributes["format"]))


# Device memory

asynchronous("gpu.wait", "gpu.host_register", "gpu.host_unregister")(lambda frame, op, *_: None)
asynchronous("gpu.alloc")(lambda frame, op, *sizes: allocate(frame, op, op.type, sizes, "device"))
asynchronous("gpu.dealloc")(lambda frame, op, view: view.buffer.free(op, "device"))
asynchronous("gpu.memcpy")(lambda frame, op, target, source: copy(frame, source, target))


@asynchronous("gpu.memset")
def memset(frame: Frame, op: Op, view: View, element: Any) -> None:
    frame.machine.spend_on(view.shape)
    view.write(filled(view.shape, element))
