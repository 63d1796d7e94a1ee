"""Everything that decides an einsum's kernel, and nothing else: it holds no size."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from passloom.array.estimates import Factor, distinct
from passloom.array.formats import WIDE, named_encoding, width_for
from passloom.array.operands import OperandTraits
from passloom.array.planning import Step, plan
from passloom.array.subscripts import read_equation, unused_labels
from passloom.storage.arrays import DType
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding

NAME_A_FORMAT = 'for a sparse result, pass format="coo" or another format'


@dataclass(frozen=True)
class Term:
    """A tensor, and the labels that index it."""

    labels: str
    dtype: DType
    encoding: Encoding | None = None
    diagonals: tuple[tuple[str, str], ...] = ()
    """Pairs of labels: only the entries where both have one value count."""
    is_pattern: bool = False
    """Whether only its stored positions count, and not its values."""


@dataclass(frozen=True)
class Contraction:
    operands: tuple[Term, ...]
    last_step: Step
    result: Term
    width: int
    """Of the indices of intermediates."""
    subscripts: str = field(compare=False, repr=False)
    """As the user wrote them, for remarks."""
    is_termwise: bool = False
    """Whether it does the extra work that gives inf and NaN just as the sum of all terms would."""

    @staticmethod
    def of(
        subscripts: str,
        operands: Sequence[OperandTraits],
        format: str | None,
        sorted_indices: bool,
        pattern: OperandTraits | None,
    ) -> "Contraction":
        equation = read_equation(subscripts, [operand.shape for operand in operands])
        output, sizes = equation.output, dict(equation.sizes)
        terms = [_term(*each, sizes) for each in zip(equation.inputs, operands, strict=True)]
        dtype = np.result_type(*(operand.dtype for operand in operands))
        encoding = None
        if pattern is not None:
            _check_pattern(pattern, equation.shape, format)
            encoding, operands = pattern.encoding, [*operands, pattern]
            terms.append(Term(output, pattern.dtype, encoding, is_pattern=True))
        elif format is not None:
            width = width_for(*equation.shape)
            encoding = named_encoding(format, len(output), width, sorted_indices)
        elif not sorted_indices:
            raise PassloomError("sorted_indices=False needs a sparse result: name its format")
        elif math.prod(equation.shape) * dtype.itemsize > sys.maxsize:
            raise PassloomError(
                f"the result: no ndarray has shape {equation.shape}; {NAME_A_FORMAT}"
            )
        stores_zeros = format is not None and pattern is None
        step = plan(list(map(_factor, terms, operands)), output, sizes, stores_zeros)
        # An earlier step may have used the pattern to save work; the last one must follow it.
        if pattern is not None and len(terms) - 1 not in step.inputs:
            step = replace(step, inputs=(*step.inputs, len(terms) - 1))
        result = Term(output, dtype, encoding)
        return Contraction(tuple(terms), step, result, width_for(*sizes.values()), subscripts)

    @property
    def needs_finite_result(self) -> bool:
        """Whether the kernel fails on an inf or a NaN, which may then be an effect of its plan."""
        factors = [set(term.labels) for term in self.operands if not term.is_pattern]
        if self.is_termwise or self.result.dtype.kind not in "fc" or len(factors) == 1:
            return False
        summed = set().union(*factors) - set(self.result.labels)
        has_shared_factor = not all(summed <= labels for labels in factors)
        has_intermediate = any(isinstance(each, Step) for each in self.last_step.inputs)
        # Which parts of a complex product are inf, and which NaN, depends on its order.
        has_order = self.result.dtype.kind == "c" and len(self.operands) > 2
        return has_shared_factor or has_intermediate or has_order

    def widened(self) -> "Contraction":
        """With 64-bit indices in all that it builds."""
        encoding = self.result.encoding
        if encoding is not None and not self.operands[-1].is_pattern:
            encoding = Encoding(encoding.levels, WIDE, WIDE)
        return replace(self, result=replace(self.result, encoding=encoding), width=WIDE)


def _term(labels: str, operand: OperandTraits, sizes: dict[str, int]) -> Term:
    """Each level of a sparse tensor needs its own loop, so a repeat gets a new label and size."""
    own, diagonals = "", []
    for label in labels:
        if operand.encoding is not None and label in own:
            twin = next(unused_labels("".join(sizes)))
            sizes[twin] = sizes[label]
            diagonals.append((label, twin))
            own += twin
        else:
            own += label
    return Term(own, operand.dtype, operand.encoding, tuple(diagonals))


def _factor(term: Term, operand: OperandTraits) -> Factor:
    if term.encoding is None:
        return Factor(distinct(term.labels))
    labels = distinct(term.labels[axis.dimension] for axis in term.encoding.axes or ())
    return Factor(labels, labels, operand.entries)


def _check_pattern(pattern: OperandTraits, shape: tuple[int, ...], format: str | None) -> None:
    if pattern.encoding is None:
        raise PassloomError("pattern: it must be a sparse array or a sparse Tensor")
    if pattern.shape != shape:
        raise PassloomError(f"pattern: it has shape {pattern.shape}, but the result has {shape}")
    if format is not None and named_encoding(format, len(shape), 0).levels != tuple(
        replace(level, ordered=True) for level in pattern.encoding.levels
    ):
        raise PassloomError(f"pattern: the result takes its format, which is not {format!r}")
