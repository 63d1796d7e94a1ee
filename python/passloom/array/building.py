"""Builds a program as one function, with a `linalg.generic` for each step."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from mlir import ir
from mlir.dialects import linalg

from passloom.array import scalars, termwise
from passloom.array.estimates import distinct
from passloom.array.formats import nested_encoding
from passloom.array.planning import Step
from passloom.array.program import NOT_FINITE, Contraction
from passloom.array.subscripts import unused_labels
from passloom.array.terms import Term
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import UNNAMED
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    constant,
    create,
    declare_function,
    emit,
    integer_attr,
)
from passloom_plugin.core.control import require
from passloom_plugin.core.linalg import create_generic, indexing_map
from passloom_plugin.core.traversal import body_of
from passloom_plugin.formats.types import sparse_type


class _Tensor(NamedTuple):
    value: Value
    term: Term
    sources: tuple[str, ...]
    """The user's operands that it is made from."""
    is_operand: bool = False
    signs: "_Tensor | None" = None
    """Those of an intermediate's terms, in a termwise program."""

    @property
    def name(self) -> str:
        sources = " and ".join(self.sources)
        return sources if self.is_operand else f"the intermediate from {sources}"


def build_module(program: Contraction) -> ir.Module:
    with new_context(), _location():
        module = ir.Module.create()
        types, result = list(map(_type, program.operands)), program.result
        returned = _type(result) if result.labels else scalars.scalar_type(result.dtype)
        with ir.InsertionPoint(module.body):
            block = declare_function("einsum", types, [returned]).regions[0].blocks.append(*types)
        with ir.InsertionPoint(block):
            operands = map(_operand, itertools.count(), block.arguments, program.operands)
            tensor = _result(program, list(operands)).value
            create("func.return", [tensor if result.labels else emit("tensor.extract", tensor)])
    return module


def _location() -> ir.Location:
    """The compiler's remarks call an op and its operands by the names in their locations."""
    return ir.Location.name("einsum", ir.Location.file(UNNAMED, 1, 1))


def _operand(number: int, value: Value, term: Term) -> _Tensor:
    name = "the pattern" if term.is_pattern else f"operand {number}"
    return _Tensor(value, term, (name,), is_operand=True)


def _result(program: Contraction, operands: Sequence[_Tensor]) -> _Tensor:
    result = program.result
    # Like NumPy, sum halves as singles: a sum of ones would stop growing at 2048.
    dtype = np.dtype(np.float32) if result.dtype == np.float16 else result.dtype
    product = _termwise_product if program.is_termwise else _product

    def inputs_of(step: Step) -> list[_Tensor]:
        inputs = list(map(compute, step.inputs))
        return inputs if step.model is None else _sampled(inputs, operands[step.model])

    def compute(step: int | Step) -> _Tensor:
        if isinstance(step, int):
            return operands[step]
        is_compressed = [label in step.compressed for label in step.labels]
        encoding = nested_encoding(is_compressed, program.width) if step.compressed else None
        inputs, term = inputs_of(step), Term(step.labels, dtype, encoding)
        if step.model is not None:
            model = program.operands[step.model]
            term = Term(model.labels, dtype, model.encoding)
        signs = _signs(inputs, term) if program.is_termwise else None
        return product(inputs, term)._replace(signs=signs)

    total = product(inputs_of(program.last_step), replace(result, dtype=dtype))
    if program.needs_finite_result:
        _assert_finite(total)
    return total if dtype == result.dtype else _product([total], result)


def _sampled(inputs: list[_Tensor], model: _Tensor) -> list[_Tensor]:
    """With the operand once more, as a pattern, unless the product has all its entries anyway."""
    if model.term.is_pattern and any(each is model for each in inputs):
        return inputs
    match [each for each in inputs if each.term.encoding]:
        case [only] if only.term.labels == model.term.labels and model.name in only.sources:
            if only.signs is None:
                return inputs
    return [model._replace(term=replace(model.term, is_pattern=True)), *inputs]


def _assert_finite(tensor: _Tensor) -> None:
    """An inf or a NaN anywhere shows in the sum, which is quicker than a test of each element."""
    total = _product([tensor], Term("", tensor.term.dtype)) if tensor.term.labels else tensor
    is_finite = scalars.is_finite(emit("tensor.extract", total.value))
    require(is_finite, NOT_FINITE)


def _product(inputs: Sequence[_Tensor], result: Term) -> _Tensor:
    def multiply(elements: Mapping[Value, Value]) -> Value:
        factors = (_read(each, elements, result) for each in _factors(inputs))
        return functools.reduce(functools.partial(scalars.multiply, dtype=result.dtype), factors)

    return _contract(inputs, result, multiply)


def _termwise_product(inputs: Sequence[_Tensor], result: Term) -> _Tensor:
    def multiply(elements: Mapping[Value, Value]) -> Value:
        factors = [_read(each, elements, result) for each in _factors(inputs)]
        signs = [_read_signs(each, elements, result) for each in _factors(inputs)]
        return termwise.product(factors, signs, result.dtype)

    return _contract([*inputs, *(each.signs for each in inputs if each.signs)], result, multiply)


def _signs(inputs: Sequence[_Tensor], product: Term) -> _Tensor:
    def multiply(elements: Mapping[Value, Value]) -> Value:
        signs = [_read_signs(each, elements, product) for each in _factors(inputs)]
        return termwise.product_of_signs(signs)

    result = replace(product, dtype=scalars.real_dtype(product.dtype))
    return _contract([each.signs or each for each in inputs], result, multiply)


def _factors(inputs: Sequence[_Tensor]) -> list[_Tensor]:
    return [tensor for tensor in inputs if not tensor.term.is_pattern]


def _read(tensor: _Tensor, elements: Mapping[Value, Value], result: Term) -> Value:
    return scalars.cast(elements[tensor.value], tensor.term.dtype, result.dtype)


def _read_signs(tensor: _Tensor, elements: Mapping[Value, Value], result: Term) -> Value:
    if tensor.signs is not None:
        return elements[tensor.signs.value]
    return termwise.signs_of(_read(tensor, elements, result))


def _contract(
    inputs: Sequence[_Tensor], result: Term, multiply: Callable[[Mapping[Value, Value]], Value]
) -> _Tensor:
    """`multiply` builds one term of the sum, given the current element of each tensor."""
    inputs = _led_by_pattern(inputs, result)
    terms, values = [each.term for each in inputs], [each.value for each in inputs]
    loops, has_pattern = distinct(_labels(inputs)), any(term.is_pattern for term in terms)
    kinds = ("parallel" if label in result.labels else "reduction" for label in loops)
    maps = [indexing_map(term.labels, loops) for term in (*terms, result)]
    generic = create_generic([*values, _zeros(result, inputs)], maps, kinds)
    body = body_of(generic)
    with ir.InsertionPoint(body):
        *elements, total = body.arguments
        product = multiply(dict(zip(values, elements, strict=True)))
        for labels in (each for term in terms for each in term.diagonals):
            product = _on_diagonal(product, list(map(loops.index, labels)), has_pattern)
        for element, tensor in zip(elements, inputs, strict=True):
            element.set_location(ir.Location.name(tensor.name))
            if tensor.term.is_pattern:
                product = _semiring("unary", element, product.type, product, regions=2)
        if len(loops) > len(result.labels) or has_pattern:
            product = scalars.add(total, product, result.dtype)
        create("linalg.yield", [product])
    sources = {source for tensor in inputs for source in tensor.sources}
    return _Tensor(generic.result, result, tuple(sorted(sources)))


def _labels(inputs: Sequence[_Tensor]) -> str:
    return "".join(each.term.labels for each in inputs)


def _led_by_pattern(inputs: Sequence[_Tensor], result: Term) -> Sequence[_Tensor]:
    """A sum has all the entries of its first sparse input that spans it: the pattern, if any."""
    sparse = [each.term for each in inputs if each.term.encoding]
    spanning = [term for term in sparse if set(term.labels) == set(result.labels)]
    if len(sparse) == 1 or not any(term.is_pattern for term in spanning):
        return inputs
    if not spanning[0].is_pattern:
        inputs = sorted(inputs, key=lambda each: not each.term.is_pattern)
    if set(_labels(inputs)) != set(result.labels):
        return inputs
    # A product has only the entries common to all. A loop of one iteration makes it a sum.
    term = Term(next(unused_labels(_labels(inputs))), np.dtype(bool))
    unread = emit("tensor.empty", to=ir.RankedTensorType.get([1], scalars.scalar_type(term.dtype)))
    return [*inputs, _Tensor(unread, term, ())]


def _on_diagonal(product: Value, loops: Sequence[int], has_pattern: bool) -> Value:
    is_on = ix.equal(*(emit("linalg.index", dim=integer_attr(each)) for each in loops))
    if has_pattern:  # That alone decides which entries there are.
        return emit("arith.select", is_on, product, constant(product.type, 0))
    return _semiring("select", product, product.type, is_on)


def _semiring(name: str, operand: Value, to: ir.Type, yielded: Value, regions: int = 1) -> Value:
    """An op whose first region, which runs where `operand` is present, yields `yielded`."""
    op = create(f"sparse_tensor.{name}", [operand], [to], regions=regions)
    with ir.InsertionPoint(op.regions[0].blocks.append(operand.type)):
        create("sparse_tensor.yield", [yielded])
    return op.result


def _zeros(result: Term, inputs: Sequence[_Tensor]) -> Value:
    def size(label: str) -> Value:
        tensor = next(each for each in inputs if label in each.term.labels)
        return ix.size_of(tensor.value, tensor.term.labels.index(label))

    empty = emit("tensor.empty", *map(size, result.labels), to=_type(result))
    if result.encoding is not None:
        return empty
    zero = constant(scalars.scalar_type(result.dtype), 0)
    filled: Value = linalg.fill(zero, outs=[empty])  # type: ignore[call-arg]
    return filled


def _type(term: Term) -> ir.Type:
    shape = [ir.ShapedType.get_dynamic_size()] * len(term.labels)
    element = scalars.scalar_type(term.dtype)
    if term.encoding is None:
        return ir.RankedTensorType.get(shape, element)
    return sparse_type(shape, element, term.encoding)
