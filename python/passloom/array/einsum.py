"""`passloom.einsum`: NumPy's subscripts as a graph."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from passloom.array import blas
from passloom.array.calls import Build, Call, Settings
from passloom.array.destinations import into
from passloom.array.gpu_formats import declared_for, first_spanning, widest
from passloom.array.graph.axes import entries_of, reindex
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.formats import named_encoding, width_for
from passloom.array.graph.maps import cast, masked
from passloom.array.graph.nodes import Node, Reduce, Sparsity
from passloom.array.graph.numbers import constant, is_zero
from passloom.array.graph.reductions import contract, product_of, summing_dtype
from passloom.array.operands import MALFORMED, OperandTraits
from passloom.array.planner.contractions import Options
from passloom.array.staging import Staged
from passloom.array.subscripts import Equation, read_equation
from passloom.array.tracing import Traced, current
from passloom.storage.arrays import DType
from passloom.storage.foreign import is_torch
from passloom.storage.reformatting import in_blocks
from passloom.storage.residence import tensor
from passloom.storage.scipy_formats import scipy_format
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import bsr_levels

MOST_OPERANDS = 32
_NAME_A_FORMAT = 'for a sparse result, pass format="coo" or another format'


def einsum(
    subscripts: str,
    *operands: Any,
    format: Any = None,
    sorted_indices: bool = True,
    pattern: Any = None,
    out: Any = None,
    dtype: Any = None,
    casting: str = "safe",
    optimize: Any = None,
    threads: int | None = None,
) -> Any:
    """`numpy.einsum` for sparse and dense operands, compiled on first use.

    It runs where its operands are. On a GPU the result is a `Tensor` there, or a number.

    Args:
        subscripts: As in NumPy, such as "ij,j->i".
        operands: SciPy sparse arrays, `Tensor`s, CUDA arrays, or anything that NumPy can read.
        format: For a sparse result, any that `passloom.tensor` takes. By default it is dense.
        sorted_indices: False lets the last level of a sparse result come in any order.
        pattern: A sparse array or `Tensor`. The result has its format and stored positions.
        out: A dense array, into which the result is written.
        dtype: That in which it computes. By default NumPy's for the operands and `out`.
        casting: Which casts of the operands, and to `out`, are allowed, as in NumPy.
        optimize: Accepted and ignored: the order of the products is always chosen.
        threads: The most threads that the call may use. By default OMP_NUM_THREADS, or else the
            cores of this process.
    """
    if format == "bsr" and pattern is None and out is None:
        return _in_blocks(subscripts, operands, dtype=dtype, casting=casting, threads=threads)
    arguments = operands if pattern is None else (*operands, pattern)
    keywords = (
        subscripts,
        len(operands),
        format,
        sorted_indices,
        pattern is not None,
        dtype,
        casting,
    )
    try:
        staged = _staged(keywords, threads)
    except TypeError:  # A list among the keywords.
        staged = _staged.__wrapped__(keywords, threads)
    if out is None:
        return staged.run(*arguments)
    if format is not None or pattern is not None:
        raise PassloomError("out: it takes a dense result, so there can be no format or pattern")
    return into(out, staged, operands)


class _Formula(NamedTuple):
    subscripts: str
    count_of_operands: int
    format: Any
    sorted_indices: bool
    has_pattern: bool
    dtype: Any
    casting: Any
    out_dtype: DType | None = None

    def equation(self, operands: Sequence[Node | OperandTraits]) -> Equation:
        shapes = [each.shape for each in operands[: self.count_of_operands]]
        return read_equation(self.subscripts, shapes)

    def computing_dtype(self, operands: Sequence[Node | OperandTraits]) -> DType:
        dtypes = [each.dtype for each in operands[: self.count_of_operands]]
        own = [] if self.out_dtype is None else [self.out_dtype]
        dtype = np.result_type(*dtypes, *own) if self.dtype is None else np.dtype(self.dtype)
        casts = [(f"operand {n}", each, dtype) for n, each in enumerate(dtypes)]
        for name, source, target in [*casts, *(("out", dtype, each) for each in own)]:
            if not np.can_cast(source, target, self.casting):
                rule = f"casting={self.casting!r}"
                raise UnsupportedError(f"{name}: {rule} does not allow {source} to become {target}")
        return OperandTraits.of(np.empty((), dtype)).dtype

    def graph(self, nodes: Sequence[Node]) -> tuple[list[Node], None]:
        operands, equation = nodes[: self.count_of_operands], self.equation(nodes)
        dtype, rank = self.computing_dtype(nodes), len(equation.output)
        for number, operand in enumerate(operands):
            if operand.sparsity and not is_zero(operand.fill):
                raise UnsupportedError(f"operand {number}: einsum needs a fill value of zero")
        if self.format == _AS_OPERATORS:
            return [contract(operands, equation.inputs, equation.output, dtype)], None
        typed = [cast(each, dtype) if self.dtype else each for each in operands]
        product, _ = product_of(typed, equation.inputs, equation.output, summing_dtype(dtype))
        shape, (model, encoding) = product.shape[:rank], self._storage(nodes, equation, dtype)
        result: Node = Reduce(
            shape=shape,
            dtype=product.dtype,
            operands=(product,),
            op="add",
            axes=tuple(range(rank, product.ndim)),
        )
        if model is not None:
            result = masked(model, result)
        elif encoding is not None:
            density = min(entries_of(product) / max(math.prod(shape), 1), 1)
            result = replace(
                result, sparsity=Sparsity(encoding, constant(0, result.dtype), density)
            )
        result = cast(result, dtype)
        if result.sparsity and encoding:
            result = replace(result, sparsity=replace(result.sparsity, encoding=encoding))
        return [result if self.out_dtype is None else cast(result, self.out_dtype)], None

    def _storage(
        self, nodes: Sequence[Node], equation: Equation, dtype: DType
    ) -> tuple[Node | None, Encoding | None]:
        """What gives the result its pattern, if anything does, and the result's format."""
        trace = current.get()
        is_on_gpu = trace is not None and trace.device != "cpu"
        if self.has_pattern:
            return nodes[-1], self._encoding_of_pattern(nodes[-1], equation.shape)
        if self.format is None:
            if not self.sorted_indices:
                raise PassloomError("sorted_indices=False needs a sparse result: name its format")
            if math.prod(equation.shape) * dtype.itemsize > sys.maxsize:
                message = f"the result: no ndarray has shape {equation.shape}; {_NAME_A_FORMAT}"
                raise PassloomError(message)
            return None, None
        encoding = self.named_encoding(equation, is_on_gpu)
        if not is_on_gpu:
            return None, encoding
        encodings = [each.sparsity.encoding if each.sparsity else None for each in nodes]
        if (number := first_spanning(list(map(bool, encodings)), equation)) is None:
            return None, widest(encoding, encodings)
        axes = list(map(equation.output.index, equation.inputs[number]))
        model = reindex(nodes[number], axes, equation.shape)
        assert model.sparsity is not None
        return model, model.sparsity.encoding

    def named_encoding(self, equation: Equation, is_on_gpu: bool) -> Encoding:
        rank, width = len(equation.output), width_for(*equation.shape)
        return named_encoding(self.format, rank, width, self.sorted_indices or is_on_gpu)

    def _encoding_of_pattern(self, pattern: Node, shape: tuple[int, ...]) -> Encoding:
        if pattern.sparsity is None:
            raise PassloomError("pattern: it must be a sparse array or a sparse Tensor")
        if pattern.shape != shape:
            raise PassloomError(
                f"pattern: it has shape {pattern.shape}, but the result has {shape}"
            )
        encoding = pattern.sparsity.encoding
        if self.format == "bsr":
            is_same = scipy_format(encoding) == "bsr"
        else:
            own = tuple(replace(level, ordered=True) for level in encoding.levels)
            is_same = (
                self.format is None or named_encoding(self.format, len(shape), 0).levels == own
            )
        if not is_same:
            raise PassloomError(
                f"pattern: the result takes its format, which is not {self.format!r}"
            )
        return encoding


_AS_OPERATORS = "as operators give it"
"""In place of a format, for `numpy.einsum`: the result is sparse where that of `@` would be."""


class _Einsum(Staged):
    def __init__(self, formula: _Formula, threads: int | None) -> None:
        names = [f"operand {number}" for number in range(formula.count_of_operands)]
        gives_scipy, has_out = formula.format != _AS_OPERATORS, formula.out_dtype is not None
        options = Options(needs_finite_sums=True, may_pad=gives_scipy, writes_in_place=has_out)
        settings = Settings(
            "einsum", formula.subscripts, threads, options=options, gives_scipy=gives_scipy
        )
        super().__init__(formula.graph, settings, [*names, *["pattern"] * formula.has_pattern])
        self._formula = formula
        self.writing = functools.cache(lambda of: _Einsum(formula._replace(out_dtype=of), threads))

    def declared(self, traits: list[OperandTraits], device: str) -> list[OperandTraits]:
        formula = self._formula
        if device == "cpu" or formula.format in (None, _AS_OPERATORS) or formula.has_pattern:
            return traits
        equation = formula.equation(traits)
        encoding = formula.named_encoding(equation, is_on_gpu=True)
        return declared_for(traits, equation, encoding, formula.computing_dtype(traits))

    def call_for(self, arguments: Sequence[Any]) -> Call:
        call = super().call_for(arguments)
        for out in arguments[len(self.names) :]:
            if (own := tuple(out.shape)) != (shape := call.results[0].shape):
                raise ShapeError(f"out: it has shape {own}, but the result has {shape}")
        return call

    def again(self, call: Call) -> Build:
        """On the operands' own formats, and not on those that the call has declared."""
        return self.build

    def runner_for(self, call: Call) -> Callable[..., Any]:
        formula = self._formula
        if formula.has_pattern or formula.format == _AS_OPERATORS or formula.dtype is not None:
            return call.runner()
        keywords = {"format": formula.format, "sorted_indices": formula.sorted_indices}
        return blas.runner(call, formula.equation(call.inputs), einsum, keywords) or call.runner()

    def explain(self, error: Exception, call: Call) -> Exception:
        (result,) = call.results
        is_dense = call.settings.options.device == "cpu" and result.shape and not result.sparsity
        if isinstance(error, MemoryError) and is_dense:
            return MemoryError(f"{error}. Its result is dense; {_NAME_A_FORMAT}")
        return error


@functools.lru_cache(maxsize=1024)
def _staged(keywords: tuple[Any, ...], threads: int | None) -> _Einsum:
    formula = _Formula(*keywords)
    if not isinstance(formula.subscripts, str):
        kind = type(formula.subscripts).__name__
        raise PassloomError(f"the subscripts must be a string, not {kind}")
    if (count := formula.count_of_operands) > MOST_OPERANDS:
        raise PassloomError(f"{count} operands are past the limit of {MOST_OPERANDS}")
    return _Einsum(formula, threads)


def numpy_einsum(subscripts: str, *operands: Any, **keywords: Any) -> Any:
    format = _AS_OPERATORS if keywords.get("out") is None else None
    return einsum(subscripts, *operands, format=format, **keywords)


def _in_blocks(subscripts: str, operands: Sequence[Any], **keywords: Any) -> Any:
    """The kernel makes the blocks itself if the operands tell their size, and are on the CPU."""
    if all(map(_is_plain, operands)) and (blocksize := _blocksize(subscripts, operands)):
        result = einsum(subscripts, *operands, format=Encoding(bsr_levels(*blocksize)), **keywords)
        return result if isinstance(result, Tensor) else result.tobsr(blocksize, copy=False)
    csr = einsum(subscripts, *operands, format="csr", **keywords)
    if isinstance(csr, Traced):
        raise UnsupportedError('format="bsr" is not supported inside jit')
    blocksize = _blocksize(subscripts, [x.detach() if is_torch(x) else x for x in operands])
    if is_torch(csr):
        return csr.to_sparse_bsr(blocksize or (1, 1))
    if isinstance(csr, Tensor):
        return tensor(csr, format="bsr", blocksize=blocksize)
    return in_blocks(csr, blocksize)


def _is_plain(operand: object) -> bool:
    if type(operand) is Tensor:
        return operand.device == "cpu" and not operand._is_tracked
    return isinstance(operand, np.ndarray) or scipy.sparse.issparse(operand)


def _blocksize(subscripts: str, operands: Sequence[Any]) -> tuple[int, int] | None:
    """A dimension has the blocks that an operand gives it, if both have such."""
    try:
        return _sides_of_result(subscripts, *((np.shape(x), _sides(x)) for x in operands))
    except (PassloomError, *MALFORMED):
        return None  # The call names the fault.


def _sides(operand: Any) -> tuple[int, ...]:
    """Of its blocks, if it has any."""
    if getattr(operand, "format", None) == "bsr" and scipy.sparse.issparse(operand):
        return tuple(operand.blocksize)
    encoding = OperandTraits.of(operand).encoding
    axes = (encoding.axes if encoding else None) or ()
    sides = {axis.dimension: axis.block for axis in sorted(axes, key=lambda each: each.dimension)}
    return tuple(sides.values()) if any(axis.within_block for axis in axes) else ()


@functools.lru_cache(maxsize=1024)
def _sides_of_result(
    subscripts: str, *operands: tuple[tuple[int, ...], tuple[int, ...]]
) -> tuple[int, int] | None:
    equation = read_equation(subscripts, [tuple(shape) for shape, _ in operands])
    blocks: dict[str, int] = {}
    for labels, (_, sides) in zip(equation.inputs, operands, strict=True):
        blocks = dict(zip(labels, sides, strict=False)) | blocks
    rows, columns = map(blocks.get, equation.output)
    return (rows, columns) if rows and columns else None
