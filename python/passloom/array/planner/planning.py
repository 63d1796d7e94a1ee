"""Turns a graph into a program: one nest for each node that is stored, with the rest inside it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from passloom.array.graph.errors import UnsupportedError
from passloom.array.graph.formats import WIDE
from passloom.array.graph.nodes import (
    INDEX,
    Body,
    Carried,
    Constant,
    Input,
    Loop,
    Map,
    Node,
    Outcome,
    Pattern,
    Position,
    Reduce,
    Reindex,
    SizeOf,
    Whole,
    in_order,
)
from passloom.array.graph.numbers import is_special
from passloom.array.graph.reductions import sampled
from passloom.array.planner.contractions import Contraction, Options, Term, nest
from passloom.array.planner.elements import drops_entries, element_of
from passloom.array.planner.estimates import Factor
from passloom.array.planner.fusing import Sharing, is_masked_product, is_product, is_sum, is_view
from passloom.array.planner.program import (
    FIRST,
    Apply,
    Block,
    Counter,
    Expression,
    Parameter,
    Program,
    Read,
    Repeat,
    Step,
    Type,
)
from passloom.array.planner.uses import Loops, Use, factor_of
from passloom.array.planner.writing import Writer, literal
from passloom_plugin.formats.encoding import Encoding

# A body has a case for each set of its sparse operands that may be present.
_MOST_SPARSE_READS = 3
# Sums and products in one formula, whose orders are searched.
_MOST_OPENED = 16
# Nodes that wait on the stack for an operand to be stored.
_DEEPEST = 12


class Planned(NamedTuple):
    program: Program
    constants: list[Any]
    """What the kernel takes after the inputs."""
    stored: Collection[Node]


def plan(
    name: str, title: str, inputs: Sequence[Input], results: Sequence[Node], options: Options
) -> Planned:
    planner = _Planner(inputs, results, options)
    # Results that need less come first, so that what they read can be freed before the others.
    planner.each_whole(sorted(results, key=lambda each: sum(1 for _ in in_order([each]))))
    writer, returned = planner.writer, planner.each_whole(results)
    program = Program(
        name,
        title,
        body=writer.close(list(writer.parameters), returned),
        types=tuple(writer.types),
        parameters=tuple(writer.parameters.values()),
        results=tuple(map(planner.stored_type, results)),
        device=options.device,
        writes_in_place=options.writes_in_place,
        leaves_check=writer.leaves_check,
    )
    return Planned(program, writer.constants, planner.stored)


class _PostponedError(Exception):
    """Unwinds the planner, so that it stores this node first and then starts over."""

    def __init__(self, node: Node) -> None:
        self.node = node


class _Planner:
    def __init__(self, inputs: Sequence[Input], results: Sequence[Node], options: Options) -> None:
        self.writer, self._options, self._sharing = Writer(), options, Sharing(results)
        self._results, self._depth = results, 0
        self._values: dict[Node, int] = {}
        self._summed: set[Node] = set()
        """The masked products that are stored only to be added up."""
        self._outcomes: dict[Node, tuple[int, ...]] = {}
        self._samples: dict[tuple[Node, Node, tuple[int, ...]], Node] = {}
        for each in inputs:
            shape = () if each.sparsity else map(int, each.shape)
            sizes = tuple((axis, n) for axis, n in enumerate(shape) if 0 < n <= options.fixed_sizes)
            parameter = Parameter(each.name, each.is_number, each.keeps_forms, sizes)
            self._values[each] = self.writer.parameter(self._type(each), parameter)

    @property
    def stored(self) -> Collection[Node]:
        return self._values.keys()

    def each_whole(self, nodes: Sequence[Node]) -> list[Expression]:
        """An unrolled loop makes a chain of nodes that is deeper than Python's stack."""
        outer_depth, waiting = self._depth, list[Node]()
        while True:
            self._depth = 0
            try:
                while waiting:
                    self._value(waiting[-1])
                    waiting.pop()
                found = list(map(self.whole, nodes))
            except _PostponedError as postponed:
                waiting.append(postponed.node)
            else:
                self._depth = outer_depth
                return found

    def whole(self, node: Node) -> Expression:
        if isinstance(node, SizeOf):
            return self.writer.size(node.size)
        if isinstance(node, Constant) and isinstance(node.value, np.generic):
            is_fixed = self._options.holds_numbers or is_special(node.value)
            is_short = node.dtype == INDEX and 0 < int(node.value) <= self._options.fixed_sizes
            if is_short or (is_fixed and not node.varies):
                return literal(node.value, node.dtype)
        return Read(self._value(node))

    def stored_type(self, node: Node) -> Type:
        return self.writer.types[self._values[node]] if node in self._values else self._type(node)

    def _value(self, node: Node) -> int:
        if node not in self._values:
            if self._depth == _DEEPEST:
                raise _PostponedError(node)
            self._depth += 1
            self._values[node] = self._store(node)
            self._depth -= 1
        return self._values[node]

    def _type(self, node: Node) -> Type:
        encoding = node.sparsity.encoding if node.sparsity else None
        if encoding and not isinstance(node, Input | Constant):
            is_asked_for = isinstance(node, Reduce) or node in self._results
            encoding = (
                encoding if is_asked_for and not isinstance(node, Reindex) else encoding.plain
            )
            if self._options.is_wide and not isinstance(node.pattern.source, Input):
                encoding = Encoding(encoding.levels, WIDE, WIDE)
        return Type(node.ndim, node.dtype, encoding)

    def _store(self, node: Node) -> int:
        match node:
            case Constant():
                return self.writer.constant(node.value, self._type(node))
            case Carried() | Input():
                raise UnsupportedError("a traced value is used outside its function or its loop")
            case Map(op="same" | "detach", operands=[same]) if same.shape:
                if self.stored_type(same) == self._type(node):
                    return self._value(same)
            case Outcome(operands=[Loop() as loop]):
                return self._loop(loop)[node.number]
            case Whole():
                operands = tuple(map(self.whole, node.operands))
                step = Step(node.op, operands, node.options, node.place)
                return self.writer.write(step, self._type(node))
        loops = Loops()
        root = Use(node, loops.add(node.shape))
        if is_sum(node) or (node.shape and is_product(node)):
            return self._contraction(root, loops).write()
        if isinstance(node, Reduce):
            use = loops.inside(root)
            read = self._filled if node.op.startswith("arg") else self._expression
            statement = nest(
                self.writer, read(use, (), loops), root.labels, use.labels, loops.sizes
            )
            return self.writer.write(replace(statement, reducer=node.op), self._type(node))
        body, pattern = self._inlined(root, (), loops), None
        must_merge = self._options.device != "cpu" and self.writer.sparse_reads(body)[1:]
        if must_merge and node.sparsity and node.sparsity.pattern:  # A GPU can only follow one.
            pattern = self._read(root.pattern)
            body = Apply("if_all", (body, pattern), node.dtype)
        statement = nest(self.writer, body, root.labels, "", loops.sizes)
        return self.writer.write(replace(statement, pattern=pattern), self._type(node))

    def _loop(self, loop: Loop) -> tuple[int, ...]:
        def block(body: Body) -> Block:
            def build(parameters: Sequence[int]) -> list[Expression]:
                self._values.update(zip(body.parameters, parameters, strict=True))
                return self.each_whole(body.results)

            return self.writer.nested(list(map(self._type, body.parameters)), build)

        if loop not in self._outcomes:
            operands = tuple(map(self.whole, loop.operands))
            condition = block(loop.condition) if loop.condition else None
            statement = Repeat(operands, block(loop.step), condition)
            types = tuple(map(self._type, loop.step.results))
            self._outcomes[loop] = self.writer.write_several(statement, types)
        return self._outcomes[loop]

    # Sums of products

    def _contraction(self, root: Use, loops: Loops) -> Contraction:
        node = root.node
        wanted = root.pattern if node.sparsity and node.sparsity.pattern else None
        factors = list(self._opened(root, loops))
        if wanted and wanted.node in loops.computed and (wanted, True) not in factors:
            wanted = None  # As in `2 * (A @ B)`, these very loops find the entries.
        implied = {
            use.pattern for use, is_pattern in factors if use.node.sparsity and not is_pattern
        }
        terms = []
        for use, is_pattern in factors:
            if is_pattern and use in implied:
                continue
            implied |= {use} if is_pattern else set()
            follows = bool(use.node.sparsity) and use.pattern == wanted
            masks = [each.pattern for each, _ in factors if each.node.sparsity and each is not use]
            expression = self._read(use) if is_pattern else self._expression(use, masks, loops)
            if wanted and drops_entries(expression):  # The pattern alone is to decide.
                expression = self._read(use)
            terms.append(Term(expression, factor_of(use.node, use.labels), is_pattern, follows))
        # An axis along which a sum only repeats is a factor too, so that the sum is taken once.
        given = root.labels if node.sparsity or not is_sum(node) else ""
        given += "".join(each.factor.labels for each in terms)
        one = literal(1, node.dtype)
        terms += [Term(one, Factor(label)) for label in loops.sizes if label not in given]
        pattern = wanted and self._read(wanted)
        options, result = self._options, self._type(node)
        # The zeros would be entries to a softmax, say, but they are nothing to a sum.
        may_pad = (
            options.may_pad or options.device != "cpu" or not node.sparsity or node in self._summed
        )
        return Contraction(
            self.writer, options, terms, loops.sizes, root.labels, result, pattern, may_pad
        )

    def _opened(self, use: Use, loops: Loops) -> Iterator[tuple[Use, bool]]:
        """The factors of a sum or a product, each with whether only its pattern counts."""
        loops.computed.add(use.node)
        if is_sum(use.node):
            terms = loops.inside(use)
            is_apart = is_masked_product(terms.node) and self._options.device == "cpu"
            if is_apart and not self._sharing.is_shared(terms.node):
                self._summed.add(terms.node)
            yield from [(terms, False)] if is_apart else self._factors(terms, loops)
            return
        operands = use.operands()
        if isinstance(use.node, Map) and use.node.op == "mask":
            yield from self._factors(operands[1], loops)
            yield operands[0].pattern, True
            return
        for operand in operands:
            yield from self._factors(operand, loops)

    def _factors(self, use: Use, loops: Loops) -> Iterator[tuple[Use, bool]]:
        node, sharing = use.node, self._sharing
        if isinstance(node, Reindex):
            is_open = True
        elif not node.shape or node in self._values or not use.is_plain:
            is_open = False
        elif is_sum(node):
            is_open = not sharing.is_shared(node) and len(loops.computed) < _MOST_OPENED
        elif sharing.has_sums(node):
            is_open = not sharing.is_shared(node) or sharing.is_outer(node)
        else:
            is_repeated = use.is_repeated and not node.sparsity
            is_open = is_product(node) and not sharing.is_worth_storing(node, is_repeated)
        if is_open:
            yield from self._opened(use, loops)
        else:
            yield use, False

    # Bodies

    def _read(self, use: Use) -> Read:
        return Read(self._value(use.node), use.labels)

    def _expression(self, use: Use, masks: Sequence[Use], loops: Loops) -> Expression:
        """An element of the node, which is needed only where all of the `masks` have an entry."""
        node, sharing = use.node, self._sharing
        if not node.shape:
            return self.whole(node)
        if isinstance(node, Position):
            label = use.labels[node.axis]
            return literal(0, node.dtype) if label == FIRST else Counter(label)
        if is_view(node) and (use.is_plain or not node.operands[0].sparsity):
            return self._inlined(use, masks, loops)
        if node in self._values or not use.is_plain:
            return self._read(use)
        mask = next((each for each in masks if each.node is not node and use.covers(each)), None)
        if sharing.has_sums(node) or (isinstance(node, Reduce) and not node.op.startswith("arg")):
            is_sampled = mask and not (node.sparsity and node.sparsity.pattern)
            return self._sampled(use, mask) if mask and is_sampled else self._read(use)
        if not isinstance(node, Map):
            return self._read(use)
        is_masked = mask and not node.sparsity and sharing.is_small(node)
        if is_masked or not sharing.is_worth_storing(node, use.is_repeated):
            return self._inlined(use, masks, loops)
        return self._read(use)

    def _sampled(self, use: Use, mask: Use) -> Expression:
        """Only where the mask has an entry, so that `S * exp(U @ V.T)` never forms `U @ V.T`."""
        node, axes = use.node, tuple(map(use.labels.index, mask.labels))
        if (key := (node, mask.node, axes)) not in self._samples:
            self._samples[key] = sampled(node, Pattern(mask.node, axes))
        read = self._read(Use(self._samples[key], use.labels))
        return read if node.sparsity else self._or_fill(self._samples[key], read)

    def _filled(self, use: Use, masks: Sequence[Use], loops: Loops) -> Expression:
        return self._or_fill(use.node, self._expression(use, masks, loops))

    def _or_fill(self, node: Node, element: Expression) -> Expression:
        if not node.sparsity:
            return element
        return Apply("filled", (element, self.whole(node.fill)), node.dtype)

    def _inlined(self, use: Use, masks: Sequence[Use], loops: Loops) -> Expression:
        node = use.node
        if isinstance(node, Reindex):
            return self._expression(use.operands()[0], masks, loops)
        if not isinstance(node, Map):
            return self._expression(use, masks, loops)
        operands, raw = use.operands(), list[Expression]()
        for number, operand in enumerate(operands):
            gates = node.gates if node.needs_all else node.gates[: number not in node.gates]
            own = [operands[gate].pattern for gate in gates if gate != number]
            raw.append(self._expression(operand, [*own, *masks], loops))
        for number, operand in enumerate(operands):
            is_crowded = len(self.writer.sparse_reads(*raw)) > _MOST_SPARSE_READS
            if is_crowded and operand.node.sparsity and self.writer.sparse_reads(raw[number])[1:]:
                raw[number] = self._read(operand)
        filled = [self._or_fill(*each) for each in zip(node.operands, raw, strict=True)]
        return element_of(node, raw, filled)
