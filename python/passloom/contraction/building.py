"""Builds a program as one function, with a `linalg.generic` for each step."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from mlir import ir
from mlir.dialects import linalg

from passloom.contraction import scalars
from passloom.contraction.estimates import distinct
from passloom.contraction.formats import nested_encoding
from passloom.contraction.planning import Step
from passloom.contraction.program import Program, Term
from passloom.pipeline.contexts import new_context
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    constant,
    create,
    declare_function,
    emit,
    integer_attr,
)
from passloom_plugin.core.linalg import create_generic
from passloom_plugin.core.traversal import body_of
from passloom_plugin.sparse.types import sparse_type


class _Tensor(NamedTuple):
    value: Value
    term: Term


def build_module(program: Program) -> ir.Module:
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        types, result = list(map(_type, program.operands)), program.result
        returned = _type(result) if result.labels else scalars.scalar_type(result.dtype)
        with ir.InsertionPoint(module.body):
            block = declare_function("einsum", types, [returned]).regions[0].blocks.append(*types)
        with ir.InsertionPoint(block):
            tensor = _result(program, list(map(_Tensor, block.arguments, program.operands))).value
            create("func.return", [tensor if result.labels else emit("tensor.extract", tensor)])
    return module


def _result(program: Program, operands: Sequence[_Tensor]) -> _Tensor:
    result = program.result
    # Like NumPy, sum halves as singles: a sum of ones would stop growing at 2048.
    dtype = np.dtype(np.float32) if result.dtype == np.float16 else result.dtype

    def compute(step: int | Step) -> _Tensor:
        if isinstance(step, int):
            return operands[step]
        is_compressed = [label in step.compressed for label in step.labels]
        encoding = nested_encoding(is_compressed, program.width) if step.compressed else None
        return _contract(list(map(compute, step.inputs)), Term(step.labels, dtype, encoding))

    total = _contract(list(map(compute, program.last_step.inputs)), replace(result, dtype=dtype))
    return total if dtype == result.dtype else _contract([total], result)


def _contract(inputs: Sequence[_Tensor], result: Term) -> _Tensor:
    terms = [tensor.term for tensor in inputs]
    loops = distinct("".join(term.labels for term in terms))
    kinds = ("parallel" if label in result.labels else "reduction" for label in loops)
    operands = [*(tensor.value for tensor in inputs), _zeros(result, inputs)]
    maps = [_indexing_map(term, loops) for term in (*terms, result)]
    generic = create_generic(operands, maps, kinds)
    # A remark of the compiler then says which step it means.
    subscripts = f"{','.join(term.labels for term in terms)}->{result.labels}"
    generic.location = ir.Location.file(f"<einsum {subscripts}>", 1, 1)
    body = body_of(generic)
    with ir.InsertionPoint(body):
        *elements, total = body.arguments
        product = _product(list(zip(elements, terms, strict=True)), loops, result)
        if len(loops) > len(result.labels) or any(term.is_pattern for term in terms):
            product = scalars.add(total, product, result.dtype)
        create("linalg.yield", [product])
    return _Tensor(generic.result, result)


def _product(elements: Sequence[tuple[Value, Term]], loops: str, result: Term) -> Value:
    factors = [
        scalars.cast(element, term.dtype, result.dtype)
        for element, term in elements
        if not term.is_pattern
    ]
    product = functools.reduce(functools.partial(scalars.multiply, dtype=result.dtype), factors)
    for element, term in elements:
        for labels in term.diagonals:
            indices = [emit("linalg.index", dim=integer_attr(loops.index(each))) for each in labels]
            product = _semiring("select", product, product.type, ix.equal(*indices))
        if term.is_pattern:
            product = _semiring("unary", element, product.type, product, regions=2)
    return product


def _semiring(name: str, operand: Value, to: ir.Type, yielded: Value, regions: int = 1) -> Value:
    """An op whose first region, which runs where `operand` is present, yields `yielded`."""
    op = create(f"sparse_tensor.{name}", [operand], [to], regions=regions)
    with ir.InsertionPoint(op.regions[0].blocks.append(operand.type)):
        create("sparse_tensor.yield", [yielded])
    return op.result


def _zeros(result: Term, inputs: Sequence[_Tensor]) -> Value:
    def size(label: str) -> Value:
        value, term = next(tensor for tensor in inputs if label in tensor.term.labels)
        return ix.size_of(value, term.labels.index(label))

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


def _indexing_map(term: Term, loops: str) -> ir.Attribute:
    subscripts = [ir.AffineDimExpr.get(loops.index(label)) for label in term.labels]
    return ir.AffineMapAttr.get(ir.AffineMap.get(len(loops), 0, subscripts))
