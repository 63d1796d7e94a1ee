"""`passloom.einsum`, and the caches that make a repeated call cheap."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from passloom.array.operands import MALFORMED, OperandTraits, fingerprint
from passloom.array.program import NAME_A_FORMAT, NOT_FINITE, Contraction
from passloom.compiler.builds import FunctionBuild, PlanBuild
from passloom.compiler.compiler import build, kernel_of
from passloom.compiler.request import Options, Request, thread_count
from passloom.devices.names import name_of
from passloom.pipeline.source import Source
from passloom.runtime.functions import IndexWidthError
from passloom.runtime.kernel import Kernel
from passloom.storage.foreign import is_on_gpu
from passloom.storage.reformatting import in_blocks
from passloom.storage.residence import as_tensor, device_of, tensor
from passloom.storage.scipy_formats import scipy_format
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding

if TYPE_CHECKING:
    from mlir import ir

MOST_OPERANDS = 32

_MOST_KERNELS = 128
_MOST_REMEMBERED = 4096


class _Call(NamedTuple):
    kernel: Kernel
    program: Contraction


_calls: dict[Hashable, _Call] = {}
"""By the options and the operands' fingerprints. Calls of other sizes share their kernels."""


def einsum(
    subscripts: str,
    *operands: Any,
    format: Any = None,
    sorted_indices: bool = True,
    pattern: Any = None,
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
        threads: The most threads that the call may use. By default OMP_NUM_THREADS, or else the
            cores of this process.
    """
    if format == "bsr":
        return _in_blocks(subscripts, operands, pattern, threads)
    arguments = operands if pattern is None else (*operands, pattern)
    options = subscripts, format, sorted_indices, threads, len(operands)
    key: Hashable
    try:
        call = _calls.get(key := (options, *map(fingerprint, arguments)))
    except (PassloomError, *MALFORMED):
        call = key = None  # Something is amiss, and the long way finds the words for it.
    if call is None:
        if any(map(is_on_gpu, arguments)):
            borrowed = _each(_borrowed, operands, pattern)
            return einsum(
                subscripts,
                *borrowed[: len(operands)],
                format=format,
                sorted_indices=sorted_indices,
                pattern=None if pattern is None else borrowed[-1],
                threads=threads,
            )
        program = _program(subscripts, operands, format, sorted_indices, pattern)
        call = _remember(key, _Call(_kernel(program, thread_count(threads)), program))
    try:
        return call.kernel(*arguments)
    except (PassloomError, MemoryError) as error:
        return _retry(call.program, error, operands, pattern, thread_count(threads))


def _in_blocks(subscripts: str, operands: Sequence[Any], pattern: Any, threads: int | None) -> Any:
    """A dimension has the blocks that an operand gives it, if both have such."""
    if pattern is not None:
        if scipy_format(OperandTraits.of(pattern).encoding or Encoding(())) != "bsr":
            raise PassloomError("pattern: the result takes its format, which is not 'bsr'")
        return einsum(subscripts, *operands, pattern=pattern, threads=threads)
    program = _program(subscripts, operands, "csr", True, None)
    blocks = {
        term.labels[level.axis.dimension]: level.axis.block
        for term in reversed(program.operands)
        for level in (term.encoding.levels if term.encoding else ())
        if level.axis and level.axis.within_block
    }
    rows, columns = map(blocks.get, program.result.labels)
    blocksize = (rows, columns) if rows and columns else None
    csr = einsum(subscripts, *operands, format="csr", threads=threads)
    if isinstance(csr, Tensor):
        return tensor(csr, format="bsr", blocksize=blocksize)
    return in_blocks(csr, blocksize)


def _retry(
    failed: Contraction, error: Exception, operands: Sequence[Any], pattern: Any, threads: int
) -> Any:
    """Runs a slower program that avoids the error, or else raises it in einsum's terms."""
    if isinstance(error, MemoryError):
        if failed.device == "cpu" and failed.result.labels and failed.result.encoding is None:
            raise MemoryError(f"{error}. Its result is dense; {NAME_A_FORMAT}") from None
        raise error
    if isinstance(error, IndexWidthError):
        program = failed.widened()
    else:
        _each(as_tensor, operands, pattern)
        _device(operands, pattern)
        if NOT_FINITE not in str(error):
            raise error
        if failed.uses_library:
            raise PassloomError(
                f"{error}; with inf or NaN, a chain of sparse products needs the CPU"
            )
        program = replace(failed, is_termwise=True)
    if program == failed:
        raise error
    try:
        return _kernel(program, threads)(*operands, *([] if pattern is None else [pattern]))
    except (PassloomError, MemoryError) as next_error:
        return _retry(program, next_error, operands, pattern, threads)


def _program(
    subscripts: str,
    operands: Sequence[Any],
    format: Any,
    sorted_indices: bool,
    pattern: Any,
) -> Contraction:
    if not isinstance(subscripts, str):
        raise PassloomError(f"the subscripts must be a string, not {type(subscripts).__name__}")
    if len(operands) > MOST_OPERANDS:
        raise PassloomError(f"{len(operands)} operands are past the limit of {MOST_OPERANDS}")
    described = _each(OperandTraits.of, operands, pattern)
    mask = None if pattern is None else described.pop()
    device = _device(operands, pattern)
    return Contraction.of(subscripts, described, format, sorted_indices, mask, device)


def _borrowed(data: object) -> object:
    return as_tensor(data) if is_on_gpu(data) else data


def _device(operands: Sequence[Any], pattern: Any) -> str:
    """Where all the arrays are. A number goes with any."""
    places = [
        (name, name_of(device_of(data)))
        for name, data in _named(operands, pattern).items()
        if not isinstance(data, int | float | complex | np.generic)
    ]
    first, device = places[0] if places else ("", "cpu")
    for name, place in places:
        if place != device:
            raise PassloomError(
                f"{name}: it is on {place}, but {first} is on {device}: "
                "move one with passloom.tensor(..., device=...)"
            )
    return device


def _named(operands: Sequence[Any], pattern: Any) -> dict[str, Any]:
    named = {f"operand {number}": operand for number, operand in enumerate(operands)}
    return named if pattern is None else named | {"pattern": pattern}


def _each(read: Callable[[Any], Any], operands: Sequence[Any], pattern: Any) -> list[Any]:
    """Reads the operands, then any pattern. An error names the one at fault."""
    results = []
    for name, data in _named(operands, pattern).items():
        try:
            results.append(read(data))
        except PassloomError as error:
            raise PassloomError(f"{name}: {error}") from None
    return results


@functools.lru_cache(maxsize=_MOST_KERNELS)
def _kernel(program: Contraction, threads: int) -> Kernel:
    if _kernel.cache_info().currsize == _MOST_KERNELS:
        _calls.clear()  # Or they would keep alive the kernel that is about to be dropped.
    name = Source(b"", f"<{program.subscripts}>")
    options = Options(target=program.device, threads=threads, fallback=False)
    request = Request(
        name, options, threads, generate=_Generator(program), formats=program.users_formats
    )
    made = build(request)
    if isinstance(made, PlanBuild):
        return kernel_of(request, replace(made, function=_with_signs(made.function, program)))
    assert isinstance(made, FunctionBuild)
    return kernel_of(request, _with_signs(made, program))


def _with_signs(function: FunctionBuild, program: Contraction) -> FunctionBuild:
    """MLIR's integers have no sign, so the kernel would take and return signed ones."""
    dtypes = [term.dtype for term in program.operands]
    signature = function.signature.with_dtypes(dtypes, [program.result.dtype])
    return replace(function, signature=signature)


@dataclass(frozen=True)
class _Generator:
    """Its `repr` is the key in the disk cache, and only a miss imports MLIR."""

    program: Contraction

    def __call__(self) -> "ir.Module":
        from passloom.array.building import build_module

        return build_module(self.program)


def _remember(key: Hashable, call: _Call) -> _Call:
    if len(_calls) >= _MOST_REMEMBERED:
        _calls.clear()
    if key is not None:
        _calls[key] = call
    return call
