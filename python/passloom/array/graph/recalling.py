"""Lets a backward pass read the sums that the forward pass has stored, and not take them again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from passloom.array.graph.axes import broadcast
from passloom.array.graph.errors import UnsupportedError
from passloom.array.graph.gradients import gradients
from passloom.array.graph.nodes import (
    Body,
    Loop,
    Node,
    Pattern,
    PythonInt,
    Reduce,
    Sparsity,
    dependencies,
    in_order,
)
from passloom.array.graph.numbers import constant


def sums_in(results: Sequence[Node]) -> list[Node]:
    """The reductions to dense arrays, outside loops. Their place here names them in any trace."""
    nodes = in_order(results, lambda node: node.operands)
    return [each for each in nodes if isinstance(each, Reduce) and each.shape and not each.sparsity]


def sums_to_keep(
    results: Sequence[Node], variables: Sequence[Node], stored: Collection[Node]
) -> tuple[int, ...]:
    """Those that the gradient reads. One that is not `stored` anyway may be far too large."""
    sums = sums_in(results)
    if not (candidates := {each for each in sums if each in stored}.difference(results)):
        return ()
    ones = [broadcast(constant(1, each.dtype), each.shape) for each in results]
    try:
        found = gradients(results, ones, variables)
    except UnsupportedError:
        return ()  # It is for the backward pass to say, if there is one.
    read = candidates.intersection(in_order(found, lambda n: () if n in candidates else n.operands))
    return tuple(number for number, each in enumerate(sums) if each in read)


def substituted(roots: Sequence[Node], known: Mapping[Node, Node]) -> list[Node]:
    """The same graph, with other nodes of equal value in place of the `known` ones."""
    new = dict(known)

    def renewed(part: Any) -> Any:
        match part:
            case Node():
                return new.get(part, part)
            case Pattern(source, axes):
                return Pattern(renewed(source), axes)
            case Sparsity():
                return replace(part, fill=renewed(part.fill), pattern=renewed(part.pattern))
            case Body(parameters, results):
                return Body(renewed(parameters), renewed(results))
            case tuple():
                return tuple(map(renewed, part))
        return part

    for node in in_order(roots, lambda each: () if each in known else _references(each)):
        if node not in known and any(each in new for each in _references(node)):
            parts = {each.name: renewed(getattr(node, each.name)) for each in fields(node)}
            new[node] = replace(node, **parts)
    return list(map(renewed, roots))


def _references(node: Node) -> tuple[Node, ...]:
    found = [*dependencies(node), *([node.rough] if isinstance(node, PythonInt) else [])]
    if isinstance(node, Loop):
        found += [n for body in (node.step, node.condition) if body for n in body.parameters]
    if sparsity := node.sparsity:
        found += [sparsity.fill, *([sparsity.pattern.source] if sparsity.pattern else [])]
    return tuple(found)
