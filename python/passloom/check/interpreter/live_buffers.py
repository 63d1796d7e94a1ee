"""A memref as an `interpret` method sees it. A copy would lose what its aliases write."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from passloom.check.interpreter.arrays import array_of
from passloom.check.interpreter.boundary import give_out, take_in
from passloom.check.interpreter.machine import RunState
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.scalars import Integer
from passloom.check.interpreter.symbols import Symbol
from passloom.check.interpreter.types import MemRef, TensorType, Type


def wrapped(machine: RunState, of: Type, given: Any) -> Any:
    """Like `take_in`, but an integer wraps around, as in MLIR."""
    is_whole = isinstance(given, int | np.integer) and not isinstance(given, Symbol)
    if isinstance(of, Integer) and is_whole:
        return of.fit(int(given))
    return take_in(machine, of, given)


class LiveBuffer(NDArrayOperatorsMixin):
    """It is indexed like an ndarray, but a slice of it is a read-only copy."""

    def __init__(self, machine: RunState, of: MemRef, view: View) -> None:
        self._machine, self._element, self.view, self.shape = machine, of.element, view, view.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self[...], dtype) if copy else np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        points, shape = self._points(key)
        elements = array_of(shape, map(self.view.__getitem__, points))
        array: Any = give_out(TensorType(shape, self._element), elements, "the buffer")
        array.setflags(write=False)
        return array[()]

    def __setitem__(self, key: Any, given: Any) -> None:
        points, shape = self._points(key)
        for point, each in zip(points, np.broadcast_to(given, shape).flat, strict=True):
            self.view[point] = wrapped(self._machine, self._element, each)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        arrays = (each[...] if isinstance(each, LiveBuffer) else each for each in inputs)
        result = getattr(ufunc, method)(*arrays, **options)
        if out is None:
            return result
        out[...] = result
        return out

    def _points(self, key: Any) -> tuple[list[Any], tuple[int, ...]]:
        """A whole index is checked as `memref.load` checks it."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) == len(self.shape) and all(isinstance(x, int | np.integer) for x in parts):
            return [list(map(int, parts))], ()
        chosen = np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape)[key]
        self._machine.spend(chosen.size)
        return [np.unravel_index(each, self.shape) for each in chosen.flat], chosen.shape
