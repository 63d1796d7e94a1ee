"""Gives a large product of two dense arrays in an einsum to NumPy's BLAS."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from passloom.array.calls import Call
from passloom.array.planner import products
from passloom.array.planner.estimates import common, distinct
from passloom.array.planner.products import Step
from passloom.array.planner.uses import factor_of
from passloom.array.subscripts import Equation
from passloom.runtime.threads import default_threads
from passloom.storage.arrays import Array

# Below these, a call into BLAS and a second kernel cost more than they gain.
_LEAST_WORK, _LEAST_SIDE = 2**18, 4

Einsum = Callable[..., Any]


def runner(
    call: Call, equation: Equation, einsum: Einsum, keywords: Mapping[str, Any]
) -> Callable[..., Any] | None:
    """None if the plan has no such product. BLAS could not keep to a lower limit on threads."""
    options, dtype = call.settings.options, call.results[0].dtype
    is_limited = (call.settings.threads or 0) < default_threads()
    if options.device != "cpu" or is_limited or dtype.char not in "fdFD" or len(call.inputs) < 2:
        return None
    if not all(label.isascii() for label in equation.sizes):
        return None
    factors = list(map(factor_of, call.inputs, equation.inputs))
    is_sparse = call.results[0].sparsity is not None
    last = products.plan(factors, equation.output, equation.sizes, is_sparse)

    def labels_of(step: int | Step) -> str:
        return equation.inputs[step] if isinstance(step, int) else step.labels

    def is_dense(step: int | Step) -> bool:
        return not (factors[step].sparse if isinstance(step, int) else step.compressed)

    def is_product(step: Step) -> bool:
        if len(step.inputs) != 2 or not all(map(is_dense, step.inputs)) or step.compressed:
            return False
        sides = _sides(labels_of(step.inputs[0]), labels_of(step.inputs[1]), step.labels)
        sizes = [math.prod(equation.sizes[label] for label in side) for side in sides or ()]
        is_large = bool(sizes) and min(sizes[1:]) >= _LEAST_SIDE and math.prod(sizes) >= _LEAST_WORK
        return is_large and not (step is last and is_sparse)

    found = next(filter(is_product, _steps_in(last)), None)
    if found is None:
        return None
    others = [n for n in range(len(factors)) if n not in set(_operands_in(found))]

    def spelled(numbers: Sequence[int], *more: str) -> str:
        return ",".join([*(equation.inputs[number] for number in numbers), *more])

    def side(step: int | Step, operands: Sequence[Any]) -> Array:
        numbers = list(_operands_in(step))
        if isinstance(step, int):
            return np.asarray(operands[step], dtype)
        subscripts = f"{spelled(numbers)}->{step.labels}"
        result: Array = einsum(subscripts, *(operands[number] for number in numbers), dtype=dtype)
        return result

    def run(*arguments: Any) -> Any:
        out = arguments[-1] if options.writes_in_place else None
        left, right = ((side(each, arguments), labels_of(each)) for each in found.inputs)
        result = _multiply(*left, *right, found.labels, out if found is last else None)
        if found is not last:
            subscripts = f"{spelled(others, found.labels)}->{equation.output}"
            result = einsum(
                subscripts, *(arguments[n] for n in others), result, out=out, **keywords
            )
        if len(factors) > 2 or dtype.kind == "c":  # Then inf and NaN may be effects of the plan.
            with np.errstate(all="ignore"):
                if not np.isfinite(result.sum()):
                    return (call.termwise if len(factors) > 2 else call).runner()(*arguments)
        return result

    return run


def _sides(left: str, right: str, result: str) -> list[str] | None:
    """The labels of the batch, of the rows, of the sum and of the columns."""
    shared = common(left, right)
    batch, summed = common(result, shared), "".join(n for n in shared if n not in result)
    rows, columns = (common(result, set(each) - set(shared)) for each in (left, right))
    is_whole = len(left) == len(shared + rows) and len(right) == len(shared + columns)
    return [batch, rows, summed, columns] if is_whole and distinct(shared) == shared else None


def _multiply(a: Array, left: str, b: Array, right: str, result: str, out: Array | None) -> Array:
    batch, rows, summed, columns = _sides(left, right, result) or [""] * 4
    if result == batch + columns + rows != batch + rows + columns:
        return _multiply(b, right, a, left, result, out)
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))

    def grouped(array: Array, labels: str, *groups: str) -> Array:
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return array.transpose(list(map(labels.index, "".join(groups)))).reshape(shape)

    a, b = grouped(a, left, batch, rows, summed), grouped(b, right, batch, summed, columns)
    out = np.empty([sizes[label] for label in result], a.dtype) if out is None else out
    own = batch + rows + columns
    with np.errstate(all="ignore"):
        if own == result:
            np.matmul(a, b, out=grouped(out, result, batch, rows, columns))
        else:
            product = (a @ b).reshape([sizes[label] for label in own])
            out[...] = product.transpose(list(map(own.index, result)))
    return out


def _steps_in(step: int | Step) -> Iterator[Step]:
    if isinstance(step, Step):
        yield step
        for each in step.inputs:
            yield from _steps_in(each)


def _operands_in(step: int | Step) -> Iterator[int]:
    if isinstance(step, int):
        yield step
    else:
        for each in step.inputs:
            yield from _operands_in(each)
