"""Writes the nests of a sum of products, in the order that `products.py` has chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from passloom.array.graph.formats import WIDE, nested_encoding, width_for
from passloom.array.graph.nodes import BOOL
from passloom.array.planner import products
from passloom.array.planner.estimates import Factor, distinct
from passloom.array.planner.program import (
    NOT_FINITE,
    Apply,
    Counter,
    Expression,
    Nest,
    Read,
    Step,
    Type,
    reads_in,
)
from passloom.array.planner.writing import Writer, literal


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    is_wide: bool = False
    """Whether all that the kernel builds has indices of 64 bits."""
    needs_finite_sums: bool = False
    """Whether the kernel fails on an inf or a NaN that may be an effect of its plan."""
    is_termwise: bool = False
    """Whether it does the extra work that gives inf and NaN just as the sum of all terms would."""
    may_pad: bool = False
    """As for a `Contraction`."""
    holds_numbers: bool = True
    """Whether the graph's constants are the same for all sizes, so the kernel may hold them."""
    writes_in_place: bool = False
    fixed_sizes: int = 0
    """The kernel holds the size of each axis of a dense argument that is no longer than this."""


class Term(NamedTuple):
    """A factor of the product."""

    expression: Expression
    factor: Factor
    is_pattern: bool = False
    """Whether only its stored positions count, and not its values."""
    follows: bool = False
    """Whether it has exactly the entries that the result is to have."""
    signs: Read | None = None
    """Those of an intermediate's terms, in a termwise program."""


def nest(
    writer: Writer, body: Expression, labels: str, summed: str, sizes: Mapping[str, int]
) -> Nest:
    """With the sizes that its operands do not give."""
    read = "".join(each.labels for each in reads_in(body))
    unread = [label for label in distinct(labels + summed + _counted(body)) if label not in read]
    return Nest(body, labels, sizes=tuple((each, writer.size(sizes[each])) for each in unread))


@dataclass(frozen=True)
class Contraction:
    writer: Writer
    options: Options
    terms: Sequence[Term]
    sizes: Mapping[str, int]
    output: str
    result: Type
    pattern: Read | None
    """The value whose stored positions the result must have."""
    may_pad: bool
    """Whether a sparse sum may store zeros wherever a factor has an entry, which is quicker."""

    def write(self) -> int:
        last = self.plan()
        inputs = [self._term(each) for each in last.inputs]
        total = self._product(inputs, self.output, self.result, self._needed_pattern(inputs))
        if self.options.needs_finite_sums and self._regroups(last):
            self._require_finite(total)
        return total

    def plan(self) -> products.Step:
        factors, is_dense = [each.factor for each in self.terms], self.result.encoding is None
        builds_pattern = not is_dense and self.pattern is None
        if self.options.device != "cpu" and not builds_pattern:
            return products.plan_on_gpu(factors, self.output, self.sizes, is_dense)
        return products.plan(factors, self.output, self.sizes, stores_zeros=builds_pattern)

    def _term(self, step: int | products.Step) -> Term:
        if isinstance(step, int):
            return self.terms[step]
        inputs, labels, pattern = list(map(self._term, step.inputs)), step.labels, None
        width = WIDE if self.options.is_wide else width_for(*self.sizes.values())
        is_compressed = [label in step.compressed for label in labels]
        encoding = nested_encoding(is_compressed, width) if step.compressed else None
        sparse = [each for each in inputs if each.factor.sparse]
        follows = bool(encoding and sparse) and all(each.follows for each in sparse)
        if step.model is not None:
            model = self.terms[step.model]
            pattern, follows = self.writer.sparse_reads(model.expression)[0], model.follows
            labels, encoding = pattern.labels, self.writer.types[pattern.value].encoding
            encoding = encoding and encoding.plain
        follows &= set(labels) >= set(self.pattern.labels if self.pattern else "")
        of = Type(len(labels), self.result.dtype, encoding)
        signs = None
        if self.options.is_termwise:
            real = replace(of, dtype=np.finfo(of.dtype).dtype)
            body = Apply("product_of_signs", self._signs(inputs), real.dtype)
            signs = Read(self._write(body, inputs, labels, real, pattern), labels)
        value = Read(self._product(inputs, labels, of, pattern), labels)
        return Term(value, Factor(labels, labels if encoding else ""), False, follows, signs)

    def _needed_pattern(self, inputs: Sequence[Term]) -> Read | None:
        """None if the product has those entries anyway."""
        reads = self.writer.sparse_reads(*(each.expression for each in inputs))
        sparse = [each for each in inputs if self.writer.sparse_reads(each.expression)]
        if not sparse or not all(each.follows for each in sparse) or self.options.is_termwise:
            return self.pattern
        is_sum = not set(self.output).issuperset(_labels(inputs))
        can_merge = self.options.device == "cpu" and not is_sum
        return None if len(reads) == 1 or can_merge else self.pattern

    def _product(self, inputs: Sequence[Term], labels: str, of: Type, pattern: Read | None) -> int:
        factors = tuple(each.expression for each in inputs if not each.is_pattern)
        body: Expression
        if self.options.is_termwise and factors:
            body = Apply("termwise_product", (*factors, *self._signs(inputs)), of.dtype)
        elif len(factors) > 1:
            body = Apply("multiply", factors, of.dtype)
        else:
            body = factors[0] if factors else literal(1, of.dtype)
        return self._write(body, inputs, labels, of, pattern)

    def _signs(self, inputs: Sequence[Term]) -> tuple[Expression, ...]:
        real = np.finfo(self.result.dtype).dtype
        factors = (each for each in inputs if not each.is_pattern)
        signs = (each.signs or Apply("signs_of", (each.expression,), real) for each in factors)
        return tuple(signs) or (literal(np.inf, real),)

    def _write(
        self, body: Expression, inputs: Sequence[Term], labels: str, of: Type, pattern: Read | None
    ) -> int:
        gates = [each.expression for each in inputs if each.is_pattern]
        if gates := list(dict.fromkeys([*filter(None, [pattern]), *gates])):
            body = Apply("if_all", (body, *gates), of.dtype)
        statement = nest(self.writer, body, labels, _labels(inputs), self.sizes)
        reads = self.writer.sparse_reads(body)
        is_masked = len(reads) > 1 and any(set(each.labels) == set(labels) for each in reads)
        needs_terms = is_masked and bool(of.encoding) and not (pattern or self.may_pad)
        return self.writer.write(replace(statement, pattern=pattern, needs_terms=needs_terms), of)

    def _regroups(self, last: products.Step) -> bool:
        factors = [set(each.factor.labels) for each in self.terms if not each.is_pattern]
        if self.result.dtype.kind not in "fc" or len(factors) <= 1:
            return False
        summed = set().union(*factors) - set(self.output)
        has_shared_factor = not all(summed <= labels for labels in factors)
        has_intermediate = any(isinstance(each, products.Step) for each in last.inputs)
        # Which parts of a complex product are inf, and which NaN, depends on its order.
        has_order = self.result.dtype.kind == "c" and len(self.terms) > 2
        return has_shared_factor or has_intermediate or has_order

    def _require_finite(self, value: int) -> None:
        """An inf or a NaN anywhere shows in the sum, which is quicker than a test of each."""
        if (
            self.options.writes_in_place
        ):  # A second reader would keep it out of the caller's buffer.
            self.writer.leaves_check = True
            return
        if self.output:
            summed = Nest(Read(value, self.output), "")
            value = self.writer.write(summed, Type(0, self.result.dtype))
        is_finite = Apply("isfinite", (Read(value),), BOOL)
        self.writer.write_several(Step("require", (is_finite,), (NOT_FINITE,)), ())


def _labels(terms: Sequence[Term]) -> str:
    return "".join(each.factor.labels for each in terms)


def _counted(expression: Expression) -> str:
    if isinstance(expression, Apply):
        return "".join(map(_counted, expression.operands))
    return expression.label if isinstance(expression, Counter) else ""
