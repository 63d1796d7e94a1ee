"""A tensor in any sparse format."""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import scipy.sparse

from passloom.devices.cuda import dlpack
from passloom.devices.memory import Device, DeviceArray
from passloom.devices.names import device_named, name_of
from passloom.operations import operations
from passloom.storage.arrays import Array, DType, aligned_copy, check_addressable
from passloom.storage.choices import Choice
from passloom.storage.notation import Notation
from passloom.storage.unpacking import unpack
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import CSC_LEVELS, CSR_LEVELS, dense_levels


class Tensor(Notation):
    """An immutable array in any format, whose indices are known to be valid.

    `passloom.tensor` makes one; so does a kernel whose result has a format that SciPy lacks. It
    keeps each form to which a kernel converts it, so that only the first call pays. Its buffers
    lie in the host's memory, or all on one device.

    Only a dense result on a GPU can change. It stands where the CPU returns an ndarray, so a
    memref takes it, and it keeps no forms. Nor does a tensor whose values are PyTorch's.
    """

    __slots__ = (
        "__weakref__",
        "_bound",
        "_buffers",
        "_choice",
        "_converted",
        "_encoding",
        "_fill",
        "_fingerprint",
        "_is_writable",
        "_keeps_forms",
        "_placed",
        "_products",
        "_shape",
        "_tracked",
        "_tracked_fill",
    )

    def __init__(
        self,
        shape: tuple[int, ...],
        encoding: Encoding,
        buffers: Sequence[Array | DeviceArray],
        *,
        is_writable: bool = False,
        fill_value: Any = 0,
        tracked: Any = None,
    ) -> None:
        """Not for users: it trusts `buffers` to be valid and in the order of the layout."""
        self._shape, self._encoding, self._is_writable = shape, encoding, is_writable
        self._buffers: tuple[Any, ...] = tuple(buffers)
        self._placed: dict[tuple[Device, Encoding | None, DType], tuple[DeviceArray, ...]] = {}
        self._converted: dict[object, Tensor] = {}
        self._bound: dict[object, tuple[bytes, tuple[int, ...], tuple[Any, ...]]] = {}
        self._choice: Choice | None = None
        self._products: dict[object, Callable[..., Any]] = {}
        """What multiplies it by an ndarray of each shape and dtype."""
        self._tracked_fill = fill_value if hasattr(fill_value, "requires_grad") else None
        """The torch scalar, if any, through which a gradient reaches the fill value."""
        self._fill = fill_value if self._tracked_fill is None else fill_value.item()
        self._fingerprint = cast(object, None)
        self._keeps_forms, self._tracked = tracked is None, tracked
        """The torch tensor, if any, in whose memory the values lie."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        return cast(DType, self._buffers[-1].dtype)

    @property
    def nnz(self) -> int:
        """The number of stored values, explicit zeros included. Padding does not count."""
        if self._encoding.is_upstreams:
            return int(self._buffers[-1].size)
        count = self._buffers[-2]
        return int((count.download() if self._device else count)[0])

    @property
    def fill_value(self) -> Any:
        """What an absent entry stands for. It is a torch scalar if it needs a gradient."""
        if self._tracked_fill is not None:
            return self._tracked_fill
        return np.asarray(self._fill).astype(self.dtype)[()]

    @property
    def device(self) -> str:
        """Where its data is: "cpu" or "cuda"."""
        return name_of(self._device)

    def to(self, device: str) -> "Tensor":
        """A copy on that device, or this tensor if it is there already."""
        if self._is_tracked and device != self.device:
            raise PassloomError("its values are PyTorch's: move them apart, and use with_values")
        return self._on(device_named(device))

    @property
    def indptr(self) -> "Tensor":
        """Of a CSR or CSC matrix, as a dense vector of int32 or int64 in the same memory."""
        return self._vector(0)

    @property
    def indices(self) -> "Tensor":
        """Like `indptr`, and of the same dtype."""
        return self._vector(1)

    @property
    def data(self) -> "Tensor":
        """The values that go with `indptr` and `indices`."""
        return self._vector(2)

    def toarray(self) -> Array:
        """The dense form, as a new NumPy array."""
        if self._needs_gradient:
            operations.check_detachable("toarray")
        if self._device:
            return self._on(None).toarray()
        if self._is_dense():
            return self._dense().copy()
        check_addressable(self._shape, self.dtype)
        coordinates, values = self._entries()
        dense = np.zeros(self._shape, self.dtype)
        if self._fill != 0:
            dense[...] = self._fill
            dense[tuple(coordinates)] = 0
        np.add.at(dense, tuple(coordinates), values)
        return dense

    def tocoo(self) -> Any:
        """Its entries, as a new SciPy `coo_array`. SciPy lacks float16, which becomes float32."""
        if not self._shape:
            raise PassloomError("SciPy has no sparse scalars: call toarray()")
        self._check_fill("tocoo")
        coordinates, values = self._entries()
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        return scipy.sparse.coo_array((values, tuple(coordinates)), shape=self._shape)

    def tocsr(self) -> Any:
        """Like `tocoo`, for a matrix."""
        return operations.tocsr(self)

    def __matmul__(self, other: Any) -> Any:
        if type(other) is not np.ndarray:
            return super().__matmul__(other)
        # A solver's inner loop, where each step of dispatch shows.
        if multiply := self._products.get((other.shape, other.dtype)):
            return multiply((self, other))
        return operations.first_product(self, other)

    def matvec(self, x: Any) -> Any:
        """With `rmatvec`, this makes it a linear operator for `scipy.sparse.linalg`."""
        return self @ x

    def rmatvec(self, x: Any) -> Any:
        return (self.T @ x.conj()).conj() if self.dtype.kind == "c" else self.T @ x

    matmat, rmatmat = matvec, rmatvec

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("the truth value of a Tensor is ambiguous: use any() or all()")
        return bool(self._like(self._buffers).toarray())

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if self._device:
            raise TypeError(
                f'this passloom.Tensor is on {self.device}: call toarray() or .to("cpu") to copy it'
            )
        if copy is False or not self._is_dense():
            raise TypeError(
                "a passloom.Tensor does not become an ndarray unasked. If a SciPy array S is left "
                "of an operator, write passloom.tensor(S). For a dense copy, call toarray()"
            )
        return self._dense().astype(dtype or self.dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.FIRST_GPU if self._device else dlpack.HOST

    def __dlpack__(self, **options: Any) -> Any:
        """Shares a dense tensor's memory. It takes `stream`, `max_version`, `dl_device`, `copy`."""
        if not self._is_dense():
            raise BufferError("DLPack has no sparse arrays: take its indptr, indices and data")
        if not self._device:
            return self._dense().__dlpack__(**options)
        array = replace(self._buffers[-1], shape=self._shape)
        return dlpack.lend(array, self._is_writable, **options)

    def __repr__(self) -> str:
        formats = ", ".join(str(level.format) for level in self._encoding.levels)
        stored = f"{self.nnz} stored" + (f" on {self.device}" if self._device else "")
        stored += f", fill value {self.fill_value}" if self._fill != 0 else ""
        stored += f"; {self._choice}" if self._choice else ""
        return f"<passloom.Tensor {self._shape} of {self.dtype}, ({formats}), {stored}>"

    def __sizeof__(self) -> int:
        """Dask, for one, decides by this what fits in a worker."""
        forms = self._converted.values() if self._choice else ()
        buffers = {id(each): each for tensor in (self, *forms) for each in tensor._buffers}
        return super().__sizeof__() + sum(buffer.nbytes for buffer in buffers.values())

    def __reduce__(self) -> tuple[Any, ...]:
        # The caches hold addresses, which mean nothing in a copy.
        if self._device:
            return Tensor.to, (self._on(None), self.device)
        return frozen_copy, (self._shape, self._encoding, self._buffers, self._choice, self._fill)

    def _like(self, buffers: Sequence[Any], fill_value: Any = None) -> "Tensor":
        """Of the same shape and format, with no forms yet."""
        fill = self._fill if fill_value is None else fill_value
        return Tensor(self._shape, self._encoding, buffers, fill_value=fill)

    def _filled(self, fill_value: Any) -> "Tensor":
        filled = Tensor(
            self._shape, self._encoding, self._buffers, fill_value=fill_value, tracked=self._tracked
        )
        filled._choice, filled._converted = self._choice, self._converted
        return filled

    def _check_fill(self, method: str) -> None:
        """An infinite fill value is what SciPy's graph routines take an absent entry for."""
        if self._needs_gradient:
            operations.check_detachable(method)
        if self._fill != 0 and not np.isinf(self._fill):
            raise PassloomError(
                f"{method}() would turn its fill value, {self.fill_value}, into zero. "
                "If you mean that, use passloom.tensor(..., fill_value=0) first"
            )

    @property
    def _is_tracked(self) -> bool:
        return self._tracked is not None or self._tracked_fill is not None

    @property
    def _needs_gradient(self) -> bool:
        return self._tracked_fill is not None or getattr(self._tracked, "requires_grad", False)

    @property
    def _device(self) -> Device | None:
        values = self._buffers[-1]
        return values.device if type(values) is DeviceArray else None

    def _on(self, device: Device | None) -> "Tensor":
        if device is self._device:
            return self
        buffers = [each.download() for each in self._buffers] if self._device else self._buffers
        if device is None:
            return self._like(buffers)._freeze()
        uploaded = [DeviceArray.upload(device, each) for each in buffers]
        return self._like(uploaded)

    def _vector(self, number: int) -> "Tensor":
        levels = tuple(replace(level, ordered=True, unique=True) for level in self._encoding.levels)
        if levels not in (CSR_LEVELS, CSC_LEVELS):
            raise AttributeError(f"only CSR and CSC have indptr, indices and data, not {self!r}")
        buffer = self._buffers[number]
        if number < 2:
            is_wide = any(each.dtype.itemsize == 8 for each in self._buffers[:2])
            dtype = np.dtype(np.int64 if is_wide or max(*self._shape, self.nnz) >> 31 else np.int32)
            buffer = self._signed(buffer, dtype)
        return Tensor(buffer.shape, dense_encoding(1), [buffer])

    def _signed(self, indices: Any, dtype: DType) -> Any:
        is_same_width = indices.dtype.itemsize == dtype.itemsize
        if not self._device:
            return (
                indices.view(dtype)
                if is_same_width and indices.dtype.isnative
                else indices.astype(dtype)
            )
        if is_same_width:
            return replace(indices, dtype=dtype)
        remark_on_detour(self, f"other libraries need its indices as {dtype}")
        return DeviceArray.upload(self._device, indices.download().astype(dtype))

    def _entries(self) -> tuple[list[Array], Array]:
        """One array of coordinates for each dimension, and the values."""
        if self._device:
            return self._on(None)._entries()
        if self._is_dense():
            dense = self._dense()
            return list(np.nonzero(dense)), dense[dense != 0]
        return unpack(self._shape, self._encoding, self._buffers)

    def _is_dense(self) -> bool:
        return self._encoding.levels == dense_encoding(self.ndim).levels

    def _dense(self) -> Array:
        """The dense form, which may share this tensor's memory."""
        if self._device:
            raise resident_error(self.device)
        values: Array = self._buffers[-1]
        return values.reshape(self._shape) if self._is_dense() else self.toarray()

    def _freeze(self) -> Self:
        for buffer in self._buffers:
            buffer.flags.writeable = False
        return self


def resident_error(device: str, remedy: str = '.to("cpu")') -> PassloomError:
    return PassloomError(f"it is on {device}, but is needed on the CPU: copy it with {remedy}")


def remark_on_detour(tensor: Tensor, reason: str) -> None:
    logging.getLogger("passloom").warning(
        "remark: %s is converted on the CPU and copied back: %s", repr(tensor), reason
    )


@functools.cache
def dense_encoding(rank: int) -> Encoding:
    return Encoding(dense_levels(rank))


def frozen_copy(
    shape: tuple[int, ...],
    encoding: Encoding,
    buffers: Sequence[Array],
    choice: Choice | None = None,
    fill_value: Any = 0,
) -> Tensor:
    """Also unpickles a tensor: someone else may hold the out-of-band buffers of a pickle."""
    tensor = Tensor(shape, encoding, list(map(aligned_copy, buffers)), fill_value=fill_value)
    tensor._choice = choice
    return tensor._freeze()
