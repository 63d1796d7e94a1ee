"""Everything that decides an einsum's kernel, and nothing else: it holds no size."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from passloom.array.estimates import Factor, distinct
from passloom.array.formats import WIDE, named_encoding, width_for
from passloom.array.gpu_formats import first_spanning, for_the_library, sharing_a_pattern
from passloom.array.operands import OperandTraits
from passloom.array.planning import Step, plan, plan_on_gpu
from passloom.array.subscripts import read_equation, unused_labels
from passloom.array.terms import Term
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.registry import is_ours
from passloom_plugin.formats.encoding import Encoding

NAME_A_FORMAT = 'for a sparse result, pass format="coo" or another format'
NOT_FINITE = "the result is not finite"


@dataclass(frozen=True)
class Contraction:
    operands: tuple[Term, ...]
    last_step: Step
    result: Term
    width: int
    """Of the indices of intermediates."""
    device: str
    subscripts: str = field(compare=False, repr=False)
    """As the user wrote them, for remarks."""
    is_termwise: bool = False
    """Whether it does the extra work that gives inf and NaN just as the sum of all terms would."""

    @staticmethod
    def of(
        subscripts: str,
        operands: Sequence[OperandTraits],
        format: object,
        sorted_indices: bool,
        pattern: OperandTraits | None,
        device: str,
    ) -> "Contraction":
        equation = read_equation(subscripts, [operand.shape for operand in operands])
        output, sizes = equation.output, dict(equation.sizes)
        terms = [_term(*each, sizes) for each in zip(equation.inputs, operands, strict=True)]
        dtype = np.result_type(*(operand.dtype for operand in operands))
        encoding, is_on_gpu = None, device != "cpu"
        if pattern is not None:
            _check_pattern(pattern, equation.shape, format)
            encoding, operands = pattern.encoding, [*operands, pattern]
            terms.append(Term(output, pattern.dtype, encoding, is_pattern=True))
        elif format is not None:
            width = width_for(*equation.shape)
            encoding = named_encoding(format, len(output), width, sorted_indices or is_on_gpu)
        elif not sorted_indices:
            raise PassloomError("sorted_indices=False needs a sparse result: name its format")
        elif math.prod(equation.shape) * dtype.itemsize > sys.maxsize:
            raise PassloomError(
                f"the result: no ndarray has shape {equation.shape}; {NAME_A_FORMAT}"
            )
        result, width = Term(output, dtype, encoding), width_for(*sizes.values())
        has_new_pattern, model = format is not None and pattern is None, None
        if is_on_gpu and has_new_pattern:
            if (model := first_spanning(terms, output)) is not None:
                terms[model], result = sharing_a_pattern(terms[model], result)
                has_new_pattern = False
            else:
                terms, result, width = for_the_library(terms, result)
        factors = list(map(_factor, terms, operands))
        if is_on_gpu and not has_new_pattern:
            step = replace(plan_on_gpu(factors, output, sizes, encoding is None), model=model)
        else:
            step = plan(factors, output, sizes, stores_zeros=has_new_pattern)
        # An earlier step may have used the pattern to save work; the last one must follow it.
        if pattern is not None and len(terms) - 1 not in step.inputs:
            step = replace(step, inputs=(*step.inputs, len(terms) - 1))
        return Contraction(tuple(terms), step, result, width, device, subscripts)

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

    @property
    def users_formats(self) -> tuple[type, ...]:
        encodings = filter(None, (term.encoding for term in (*self.operands, self.result)))
        classes = (type(level.format) for each in encodings for level in each.levels)
        return tuple(cls for cls in classes if not is_ours(cls))

    @property
    def uses_library(self) -> bool:
        """Whether a GPU must build a new pattern, which only cuSPARSE can."""
        has_model = self.last_step.model is not None or self.operands[-1].is_pattern
        return self.device != "cpu" and self.result.encoding is not None and not has_model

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
    labels = term.storage_order
    return Factor(labels, labels, operand.entries)


def _check_pattern(pattern: OperandTraits, shape: tuple[int, ...], format: object) -> None:
    if pattern.encoding is None:
        raise PassloomError("pattern: it must be a sparse array or a sparse Tensor")
    if pattern.shape != shape:
        raise PassloomError(f"pattern: it has shape {pattern.shape}, but the result has {shape}")
    if format is not None and named_encoding(format, len(shape), 0).levels != tuple(
        replace(level, ordered=True) for level in pattern.encoding.levels
    ):
        raise PassloomError(f"pattern: the result takes its format, which is not {format!r}")
