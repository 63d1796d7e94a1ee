"""Turns a kernel into a function that loops over its blocks, their subgroups and their threads."""

import functools
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    create,
    declare_function,
    emit,
    read_integer,
)
from passloom_plugin.core.control import all_of, require
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.patterns import apply_once
from passloom_plugin.core.traversal import body_of, function_type, inline_block, ops_in, symbol_name
from passloom_plugin.tiles.cpu import exchange
from passloom_plugin.tiles.cpu.buffers import (
    Buffers,
    drop_deallocation,
    place_allocation,
    place_global,
)
from passloom_plugin.tiles.cpu.calls import only_block
from passloom_plugin.tiles.cpu.checks import CHECKS
from passloom_plugin.tiles.cpu.exchange import BARRIER, WITHIN_SUBGROUP
from passloom_plugin.tiles.cpu.printing import call_printf
from passloom_plugin.tiles.cpu.splitting import ThreadGroup, split_loop
from passloom_plugin.tiles.cpu.threads import ThreadIds, answer_about_subgroup, answer_along_axis
from passloom_plugin.tiles.kernels import declared_block, declared_grid
from passloom_plugin.tiles.ops import STORE
from passloom_plugin.tiles.sizes import MOST_THREADS
from passloom_plugin.tiles.types import is_tile

_SHARED_COUNT = "workgroup_attributions"
_LOWERED_LATER = (BARRIER, "gpu.subgroup_mma_", "gpu.yield")


@dataclass(frozen=True)
class ThreadLoops:
    """The two innermost loops. They mean what the kernel does only once both are split."""

    function: ir.Operation
    over_subgroups: ir.Operation
    over_threads: ir.Operation
    most_subgroups: int

    def split_at_tile_ops(self) -> None:
        split_loop(self.over_threads, ThreadGroup("subgroup", MOST_THREADS, _involves_subgroup))
        for barrier in ops_in(self.function, BARRIER):
            if WITHIN_SUBGROUP in barrier.attributes:
                barrier.erase()

    def split_at_barriers(self) -> None:
        """Tiles must be vectors by now, so that they can wait in buffers."""
        block = ThreadGroup("block", self.most_subgroups, lambda op: op.name == BARRIER)
        split_loop(self.over_subgroups, block)
        for barrier in ops_in(self.function, BARRIER):
            barrier.erase()


def build_nest(
    kernel: ir.Operation, body: ir.Operation, name: str, subgroup_size: int
) -> ThreadLoops:
    """The function `name` takes the sizes of the grid and the block, then the kernel's arguments.

    `body` is a function with the code of the kernel, which this moves out.
    """
    inputs = [*[ir.IndexType.get()] * 6, *function_type(kernel).inputs]
    function = declare_function(name, inputs, [])
    del function.attributes["sym_visibility"]
    entry = function.regions[0].blocks.append(*inputs)
    parameters: Values = list(entry.arguments)
    grid, block, arguments = parameters[:3], parameters[3:6], parameters[6:]
    with ir.InsertionPoint(entry):
        end = create("func.return")
    with ir.InsertionPoint(end):
        threads = _count_threads(kernel, grid, block)
        size = ix.value(ix.minimum(subgroup_size, threads))
        if any(map(_is_collective_on_tiles, ops_in(body))):
            rule = f"a block that uses tiles must hold whole subgroups of {subgroup_size} threads"
            require(ix.equal(ix.rem(threads, size), 0), rule)
        subgroups = emit("arith.ceildivui", threads, size)
        over_z = _loop(0, grid[2])
    with _inside(over_z):
        over_y = _loop(0, grid[1])
    with _inside(over_y):
        over_x = _loop(0, grid[0])
    with _inside(over_x):
        over_subgroups = _loop(0, subgroups)
    with _inside(over_subgroups):
        first = ix.mul(_counter(over_subgroups), size)
        over_threads = _loop(first, ix.minimum(ix.add(first, size), threads))
    block_id = [_counter(loop) for loop in (over_x, over_y, over_z)]
    subgroup, number = _counter(over_subgroups), _counter(over_threads)
    thread = ThreadIds(grid, block, block_id, threads, subgroups, size, subgroup, number)

    apply_once(body, CHECKS)
    buffers = Buffers(over_subgroups, number)
    with _inside(over_threads):
        shared = read_integer(kernel, _SHARED_COUNT) if _SHARED_COUNT in kernel.attributes else 0
        attributions = list(only_block(body).arguments)[len(arguments) :]
        own = [buffers.new(each.type, at < shared) for at, each in enumerate(attributions)]
        inline_block(body_of(body), [*arguments, *own])
    rules = [
        answer_along_axis,
        answer_about_subgroup,
        exchange.extract_own_element,
        exchange.insert_own_element,
        exchange.shuffle,
        exchange.reduce_subgroup,
        exchange.reduce_block,
    ]
    memory = [place_allocation.given(buffers), place_global.given(buffers), drop_deallocation]
    apply_once(over_threads, [*(rule.given(thread) for rule in rules), *memory, call_printf])
    for op in ops_in(over_threads):
        if op.name.startswith("gpu.") and not op.name.startswith(_LOWERED_LATER):
            raise PassError(op, f"'{op.name}' cannot run in a kernel on the CPU")
    return ThreadLoops(function, over_subgroups, over_threads, -(-MOST_THREADS // subgroup_size))


def _count_threads(kernel: ir.Operation, grid: Values, block: Values) -> Value:
    for what, sizes, declared in (
        ("grid", grid, declared_grid(kernel)),
        ("block", block, declared_block(kernel)),
    ):
        if declared:
            message = f"@{symbol_name(kernel)} declares {what} {declared}"
            require(all_of(list(map(ix.equal, sizes, declared))), message)
    threads = functools.reduce(lambda a, b: emit("arith.muli", a, b), block)
    fit = [ix.less(ix.sub(count, 1), MOST_THREADS) for count in (*block, threads)]
    require(all_of(fit), f"a block must have from 1 to {MOST_THREADS} threads")
    return threads


def _is_collective_on_tiles(op: ir.Operation) -> bool:
    """A thread extracts its own element alone."""
    return op.name == STORE or any(is_tile(result.type) for result in op.results)


def _involves_subgroup(op: ir.Operation) -> bool:
    return op.name == BARRIER or _is_collective_on_tiles(op)


def _loop(start: Index, stop: Index) -> ir.Operation:
    loop = create("scf.for", ix.values([start, stop, 1]), regions=1)
    with ir.InsertionPoint(loop.regions[0].blocks.append(ir.IndexType.get())):
        create("scf.yield")
    return loop


def _inside(loop: ir.Operation) -> ir.InsertionPoint:
    return ir.InsertionPoint.at_block_terminator(body_of(loop))


def _counter(loop: ir.Operation) -> Value:
    return body_of(loop).arguments[0]
