"""`passloom.tensor`: from an array, or from values and their coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.array import entries
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.formats import has_room_for
from passloom.array.tracing import Traced
from passloom.storage import residence
from passloom.storage.arrays import Array, convert, numeric_array
from passloom.storage.foreign import adopt, is_torch
from passloom.storage.scipy_formats import unchecked
from passloom.storage.tensors import Tensor


def tensor(
    data: Any,
    format: Any = None,
    *,
    shape: Sequence[int] | None = None,
    fill_value: Any = None,
    blocksize: tuple[int, int] | None = None,
    device: str | None = None,
    copy: bool = True,
) -> Tensor:
    """An immutable, validated copy of a sparse array, or of anything that NumPy can read.

    Passing it to a kernel again checks and copies nothing. Later changes to `data` do not reach it.

    Args:
        data: An array, or `(values, coordinates)` with one vector of coordinates for each axis, in
            any order. Repeats add up. Values that are a torch tensor keep their gradient.
        format: "csr", "csc", "coo", "bsr" (with a `blocksize`), "dcsr", "csf", "dia", "ell" or a
            `LevelFormat`. By default that of `data`. "auto" is CSR, and beside it the format in
            which products are predicted to be fastest.
        shape: For coordinates. By default just large enough for them.
        fill_value: What an absent entry stands for. By default that of `data`, or zero.
        device: "cpu" or "cuda". By default where `data` is.
        copy: With False it shares the memory of `data` if it can, which must then not change.
    """
    options: dict[str, Any] = {"blocksize": blocksize, "device": device}
    if isinstance(data, tuple) and len(data) == 2 and (shape is not None or _are_vectors(data[1])):
        return _from_coordinates(*data, shape, format, fill_value=fill_value, **options)
    if isinstance(data, Traced):
        if format is not None or not data.node.sparsity:
            raise UnsupportedError(
                "inside jit, tensor() can only change a fill value, or take coordinates"
            )
        return data if fill_value is None else data._filled(fill_value)  # type: ignore[return-value]
    if is_torch(data) and entries.is_tracked_sparse(data):
        data = entries.from_torch(data)
    if isinstance(data, Tensor) and data._is_tracked:
        return _retracked(data, format, fill_value, options)
    if fill_value is None and not isinstance(data, Tensor) and hasattr(data, "todense"):
        data, fill_value = _without_fill(data)
    view = data if fill_value is None else residence.as_tensor(data)
    if fill_value is not None and view._is_dense() and view.ndim:
        data, format = (
            _apart_from(view.toarray(), fill_value),
            format or _usual_format(view.shape, view.nnz),
        )
        options["device"] = device or view.device
    made = residence.tensor(data, format, copy=copy, **options)
    if shape is not None and tuple(shape) != made.shape:
        raise ShapeError(f"it has the shape {made.shape}, not {tuple(shape)}")
    if fill_value is None and not (isinstance(data, Tensor) and data is not made):
        return made
    return made._filled(data.fill_value if fill_value is None else _number(fill_value, made))


def _are_vectors(coordinates: Any) -> bool:
    return isinstance(coordinates, tuple) and all(hasattr(each, "__len__") for each in coordinates)


def _usual_format(shape: Sequence[int], count: int) -> str:
    if len(shape) != 2:
        return "csf" if len(shape) > 2 else "coo"
    return "csr" if has_room_for(shape[0], count) else "coo"


def _number(fill_value: Any, of: Tensor) -> Any:
    if getattr(fill_value, "requires_grad", False):
        _number(fill_value.detach().cpu(), of)
        return fill_value.clone()
    if (given := numeric_array(fill_value)).shape:
        raise ShapeError(f"fill_value must be one number, but has the shape {given.shape}")
    with np.errstate(invalid="ignore"):
        if of.dtype.kind in "biu" and given.real.astype(of.dtype) == given:
            return of.dtype.type(given.real)
    if of.dtype.kind in "biu":
        raise UnsupportedError(f"a tensor of {of.dtype} cannot have the fill value {fill_value}")
    return convert(given, of.dtype, may_round=True)[()]


def _without_fill(data: Any) -> tuple[Any, Any]:
    """pydata/sparse has fill values too."""
    if not getattr(data, "fill_value", 0) or not data.shape:
        return data, None
    listed = data.asformat("coo")
    return _coo(listed.data, listed.coords, listed.shape), data.fill_value


def _apart_from(dense: Array, fill_value: Any) -> Any:
    is_entry = ~np.isnan(dense) if np.isnan(fill_value) else dense != fill_value
    return _coo(dense[is_entry], np.nonzero(is_entry), dense.shape)


def _coo(values: Array, coordinates: Any, shape: Sequence[int]) -> Any:
    fields = {"data": values, "coords": tuple(coordinates), "has_canonical_format": False}
    return unchecked("coo", tuple(map(int, shape)), **fields)


def _from_coordinates(
    values: Any, given: Any, shape: Sequence[int] | None, format: Any, **options: Any
) -> Tensor:
    if any(isinstance(each, Traced) for each in (given, *(given if type(given) is tuple else ()))):
        raise UnsupportedError("coordinates cannot be traced: pass a Tensor, and use with_values")
    if is_torch(values) and values.is_cuda:
        options["device"] = options["device"] or "cuda"
    coordinates = [numeric_array(adopt(n.cpu() if is_torch(n) else n)) for n in given]
    coordinates = [each if each.size else each.astype(int) for each in coordinates]
    if shape is None:
        shape = [int(each.max(initial=-1)) + 1 for each in coordinates]
    is_live = is_torch(values) or isinstance(values, Traced)
    values = values if is_live else numeric_array(values)
    if not is_live and values.ndim == 1:
        listed = _coo(values, coordinates, shape)
        return tensor(listed, format or _usual_format(shape, len(values)), **options)
    outer, inner = tuple(shape[: len(coordinates)]), tuple(shape[len(coordinates) :])
    if not values.ndim or inner not in ((), tuple(values.shape[1:])):
        raise ShapeError(f"values of shape {tuple(values.shape)} do not fit the shape {shape}")
    ones = _coo(np.ones(len(values), bool), coordinates, outer)
    fill_value, format = options.pop("fill_value"), format or _usual_format(outer, len(values))
    pattern = entries.listed(tensor(ones, format, **options))
    made: Tensor = pattern.with_values(_gathering(pattern, coordinates) @ values)
    return made if fill_value is None else made._filled(_number(fill_value, made))


def _gathering(pattern: Tensor, coordinates: Sequence[Array]) -> Tensor:
    """The matrix that adds each of the user's values into its place in the storage."""
    stored, count = pattern._entries()[0], pattern.nnz
    both = [np.concatenate(pair) for pair in zip(stored, coordinates, strict=True)]
    order = np.lexsort(both[::-1])  # It is stable, so a stored entry leads those that equal it.
    leaders = np.maximum.accumulate(np.where(order < count, np.arange(len(order)), 0))
    is_given = order >= count
    places = order[leaders[is_given]], order[is_given] - count
    listed = _coo(np.ones(len(places[0]), bool), places, (count, len(places[0])))
    return residence.tensor(listed, "csr", device=pattern.device)


def _retracked(data: Tensor, format: Any, fill_value: Any, options: dict[str, Any]) -> Tensor:
    """Its values stay PyTorch's."""
    if options["device"] not in (None, data.device):
        raise UnsupportedError("move the pattern and the torch values apart, and use with_values")
    if format is None:
        return data if fill_value is None else data._filled(_number(fill_value, data))
    fill_value = data.fill_value if fill_value is None else fill_value
    values, coordinates = entries.values_of(data).reshape(-1), tuple(data._entries()[0])
    return tensor((values, coordinates), format, shape=data.shape, fill_value=fill_value, **options)
