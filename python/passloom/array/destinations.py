"""`out=`: a dense result is computed in the caller's array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from passloom.array.autograd import takes_part
from passloom.array.graph.errors import UnsupportedError
from passloom.array.staging import Staged
from passloom.array.tracing import Traced
from passloom.storage.foreign import adopt, is_torch, untracked
from passloom.storage.residence import as_tensor, device_of
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError


def into(out: Any, function: Any, operands: Sequence[Any]) -> Any:
    """`function.writing(dtype)` is like `function`, but takes the array for its result last."""
    if type(out) is not np.ndarray or any(map(_is_unusual, operands)):
        return _into_other(out, function, operands)
    writing: Staged = function.writing(out.dtype)
    if out.ndim and out.flags.carray and not _overlaps(out, operands):
        writing(*operands, out)
        return out
    if not out.flags.writeable:
        raise PassloomError("out: it is read-only")
    if not out.ndim:
        writing.call_for([*operands, out])  # It checks the cast and the shape.
    fresh = np.empty(out.shape, out.dtype)
    out[...] = into(fresh, function, operands) if out.ndim else function(*operands)
    return out


def _is_unusual(operand: Any) -> bool:
    return type(operand) is not np.ndarray and (type(operand) is Traced or takes_part(operand))


def _into_other(out: Any, function: Any, operands: Sequence[Any]) -> Any:
    if any(isinstance(each, Traced) for each in (out, *operands)):
        raise UnsupportedError("out: a traced function changes no array; return the result")
    if device_of(out) is not None:
        function.writing(as_tensor(out).dtype)(*operands, out)
        return out
    if not isinstance(out, np.ndarray) and not (is_torch(out) and not out.is_sparse):
        raise UnsupportedError(f"out: it must be a dense array, not {type(out).__name__}")
    into(np.asarray(adopt(out)), function, list(map(_without_gradient, operands)))
    return out


def _without_gradient(operand: Any) -> Any:
    """It is an error if that drops one."""
    return untracked(operand) if type(operand) is Tensor else adopt(operand)


def _overlaps(out: Any, operands: Sequence[Any]) -> bool:
    for operand in operands:
        if type(operand) is np.ndarray:
            if np.may_share_memory(out, operand):
                return True
        elif any(np.may_share_memory(out, each) for each in _arrays_behind(operand)):
            return True
    return False


def _arrays_behind(operand: Any) -> Sequence[Any]:
    if type(operand) is Tensor:
        return () if operand._device else operand._buffers
    if scipy.sparse.issparse(operand := adopt(operand)):
        fields = [*vars(operand).values(), *getattr(operand, "coords", ())]
        return [each for each in fields if isinstance(each, np.ndarray)]
    return [operand] if hasattr(operand, "__array_interface__") else []
