"""Lets a compiled function take part in PyTorch's autograd.

PyTorch is never imported here: whoever has one of its tensors has imported it already.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import scipy.sparse

from passloom.array.entries import from_torch, values_of, with_values
from passloom.array.recording import Recording
from passloom.array.trees import flatten, unflatten
from passloom.storage.conversion import host_tensor
from passloom.storage.foreign import adopt, is_torch
from passloom.storage.residence import as_tensor
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError


class Differentiable(Protocol):
    names: Sequence[str]
    refilled: Any
    """Given some arguments' numbers, a function like this one that first takes their fills."""

    def __call__(self, *arguments: Any) -> Any: ...

    def recording(self, arguments: Sequence[Any]) -> Recording: ...


def takes_part(data: Any) -> bool:
    return data._is_tracked if type(data) is Tensor else is_torch(data)


def call(function: Differentiable, *arguments: Any) -> Any:
    """Dense results are torch tensors, and so are the values of a sparse one."""
    torch = sys.modules["torch"]
    if not torch.is_grad_enabled() or not any(map(needs_gradient, arguments)):
        return _to_torch(function(*_plain(function, arguments)), arguments)
    arguments = tuple(map(_with_dense_values, arguments))
    if filled := tuple(n for n, each in enumerate(arguments) if _has_tracked_fill(each)):
        fills = [arguments[number].fill_value for number in filled]
        rest = (each._filled(0) if n in filled else each for n, each in enumerate(arguments))
        function, arguments = function.refilled(filled), (*fills, *rest)
    record = _Record(function, tuple(map(_safe_from_change, arguments)))
    outputs = _function_class(torch).apply(record, *map(_dense_part, arguments))
    results = map(_around, record.results, outputs)
    pairs = zip(results, outputs[len(record.results) :], strict=True)
    return unflatten(
        record.structure, (n if fill is None else n._filled(fill) for n, fill in pairs)
    )


class _Record:
    """What a call leaves for its gradient."""

    def __init__(self, function: Differentiable, arguments: Sequence[Any]) -> None:
        self.function, self.structure = function, None
        # Only `save_for_backward` may keep a torch tensor.
        self.arguments = [None if is_torch(each) else _untracked(each) for each in arguments]
        self.results: list[Any] = []
        """The sparse ones, and None for each other."""
        self.kept: tuple[int, ...] = ()


@functools.cache
def _function_class(torch: Any) -> Any:
    class Passloom(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, record: Any, *dense: Any) -> Any:
            """Gives each result's values, and then each one's fill value if that has a gradient."""
            context.record = record
            context.set_materialize_grads(False)
            given = [
                n if own is None else own for own, n in zip(record.arguments, dense, strict=True)
            ]
            results: list[Any] = []
            function, plain = record.function, _plain(record.function, given)
            recording = context.recording = function.recording(plain)
            kept = record.kept = recording.sums_to_keep(_variables(context))
            returned, *sums = recording.keeping(kept)(*plain) if kept else [function(*plain)]
            context.save_for_backward(*dense, *(_torch_values(each, dense) for each in sums))
            record.structure = flatten(returned, _is_result, results)
            record.results = [each if _is_sparse(each) else None for each in results]
            outputs = tuple(_torch_values(each, dense) for each in results)
            context.mark_non_differentiable(*(n for n in outputs if not n.is_floating_point()))
            if any(each.is_complex() for each in outputs):
                raise PassloomError("gradients are for real floats, not for complex numbers")
            fills = [None] * len(results)
            if any(type(each) is Tensor for each in record.results):
                for n, is_live in enumerate(recording.live_fills(_variables(context))):
                    fills[n] = _torch_values(results[n].fill_value, dense) if is_live else None
            return *outputs, *fills

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> Any:
            record, variables = context.record, _variables(context)
            outputs = tuple(number for number, each in enumerate(cotangents) if each is not None)
            saved, count = context.saved_tensors, len(record.arguments)
            arguments = map(_tracking, record.arguments, saved)
            # A gradient of the gradient must see how the sums depend on the arguments.
            kept, sums = ((), ()) if torch.is_grad_enabled() else (record.kept, saved[count:])
            patterns = [*record.results, *[None] * len(record.results)]
            given = (_cotangent(patterns[n], cotangents[n]) for n in outputs)
            found = context.recording.backward(variables, outputs, kept)(*arguments, *given, *sums)
            by_number = dict(zip(variables, map(_dense_part, found), strict=True))
            return None, *map(by_number.get, range(count))

    return Passloom


def _variables(context: Any) -> tuple[int, ...]:
    return tuple(n for n, is_needed in enumerate(context.needs_input_grad[1:]) if is_needed)


def needs_gradient(data: Any) -> bool:
    return data._needs_gradient if type(data) is Tensor else getattr(data, "requires_grad", False)


def _safe_from_change(data: Any) -> Any:
    """PyTorch notices a change before the backward pass only in its own tensors."""
    is_writable = isinstance(data, np.ndarray) and data.flags.writeable
    return data.copy() if is_writable or scipy.sparse.issparse(data) else data


def _has_tracked_fill(data: Any) -> bool:
    return type(data) is Tensor and data._tracked_fill is not None


def _dense_part(data: Any) -> Any:
    return data._tracked if type(data) is Tensor else data if is_torch(data) else None


def _untracked(data: Any) -> Any:
    if type(data) is not Tensor or not data._is_tracked:
        return data
    return _passing(data._like(data._buffers))


def _passing(view: Tensor) -> Tensor:
    """It serves one call, so a kernel had better convert it than ask it for another form."""
    view._keeps_forms = False
    return view


def _tracking(untracked: Any, dense: Any) -> Any:
    if untracked is None or dense is None:
        return dense if untracked is None else untracked
    return with_values(untracked, dense)


def _plain(function: Differentiable, arguments: Sequence[Any]) -> list[Any]:
    """The same memory, as arrays that know nothing of gradients."""
    plain = []
    for number, data in enumerate(arguments):
        try:
            if not is_torch(data):
                plain.append(_untracked(data))
            else:
                seen = as_tensor(data) if data.is_cuda else adopt(data)
                plain.append(seen[()] if type(seen) is np.ndarray and not seen.ndim else seen)
        except PassloomError as error:
            raise PassloomError(f"{[*function.names, 'out'][number]}: {error}") from None
    return plain


def _with_dense_values(data: Any) -> Any:
    if not is_torch(data) or str(data.layout) == "torch.strided":
        return data
    return from_torch(data) if data.requires_grad else _passing(as_tensor(data))


def _is_result(data: Any) -> bool:
    return isinstance(data, np.ndarray | np.generic | Tensor) or scipy.sparse.issparse(data)


def _is_sparse(result: Any) -> bool:
    return not result._is_dense() if type(result) is Tensor else scipy.sparse.issparse(result)


def _torch_values(result: Any, arguments: Sequence[Any]) -> Any:
    """A dense result, or the values of a sparse one."""
    torch = sys.modules["torch"]
    if _is_sparse(result):
        result = values_of(result) if type(result) is Tensor else result.data
    if type(result) is Tensor:
        return torch.from_dlpack(result)
    if isinstance(result, np.ndarray):
        return torch.from_numpy(result if result.flags.writeable else result.copy())
    devices = (each.device for each in arguments if is_torch(each) and each.is_cuda)
    return torch.from_numpy(np.asarray(result)).to(next(devices, "cpu"))


def _to_torch(returned: Any, arguments: Sequence[Any]) -> Any:
    if type(returned) is np.ndarray:
        return sys.modules["torch"].from_numpy(returned)
    results: list[Any] = []
    structure = flatten(returned, _is_result, results)
    patterns = (each if _is_sparse(each) else None for each in results)
    values = (_torch_values(each, arguments) for each in results)
    return unflatten(structure, map(_around, patterns, values))


def _around(pattern: Any, values: Any) -> Any:
    """A sparse result with these values. PyTorch's own array stands in for SciPy's."""
    if pattern is None or type(pattern) is Tensor:
        return values if pattern is None else with_values(pattern, values)
    torch = sys.modules["torch"]
    make: Callable[..., Any] = getattr(torch, f"sparse_{pattern.format}_tensor")
    if pattern.format == "coo":
        indices = torch.from_numpy(np.array(pattern.coords, np.int64))
        is_sorted = pattern.has_canonical_format
        return make(indices, values, pattern.shape, check_invariants=False, is_coalesced=is_sorted)
    indices = map(torch.from_numpy, (pattern.indptr, pattern.indices))
    return make(*indices, values, pattern.shape, check_invariants=False)


def _cotangent(result: Any, gradient: Any) -> Any:
    """That of a sparse result's values lies on its pattern."""
    if result is None:
        return gradient
    pattern = result if type(result) is Tensor else host_tensor(result)
    if type(result) is not Tensor:
        gradient = gradient.reshape(-1)
    return with_values(pattern._like(pattern._buffers, 0), gradient)
