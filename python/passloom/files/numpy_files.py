"""NumPy's .npy and .npz files. Each header is held against the bytes that really follow it."""

import io
import math
import os
import tokenize
import warnings
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy

from passloom.files import limits
from passloom.storage.arrays import Array
from passloom.storage.tensors import Tensor
from passloom.storage.validation import check_offsets, check_scipy
from passloom_plugin.core.errors import PassloomError

_INDEX_ARRAYS = ("shape", "indices", "indptr", "offsets", "coords", "row", "col")
_LONGEST_HEADER = 2**14  # NumPy refuses one of more than 10,000 bytes.
_PYDATA_COO = {"coords", "data", "shape", "fill_value"}
# NumPy hands the header to Python's own parser.
_HEADER_ERRORS = (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError)


def read_npy(file: IO[bytes]) -> Array:
    return _numeric(_read_array(file, os.fstat(file.fileno()).st_size))


def read_npz(file: IO[bytes]) -> Any:
    """What SciPy's `save_npz` wrote, a COO array of pydata/sparse, or the archive's one array."""
    arrays = _read_archive(file)
    if len(arrays) == 1:
        return _numeric(*arrays.values())
    if "format" not in arrays and set(arrays) != _PYDATA_COO:
        raise PassloomError(f"expected a sparse matrix or one array, found {list(arrays)[:10]}")
    for name in _INDEX_ARRAYS:
        if name in arrays and arrays[name].dtype.kind not in "iu":
            raise PassloomError(f"'{name}' must hold integers, not {arrays[name].dtype}")
    try:
        matrix = _sparse_array(arrays)
    except KeyError as error:
        raise PassloomError(f"the sparse matrix lacks its array {error}") from None
    except (TypeError, IndexError, ZeroDivisionError) as error:
        raise PassloomError(f"it is not a valid sparse matrix: {error}") from None
    check_scipy(matrix)
    return matrix


def write_npy(file: IO[bytes], result: Any) -> None:
    np.save(file, result.toarray() if hasattr(result, "toarray") else result)


def write_npz(file: IO[bytes], result: Any) -> None:
    array = result.tocoo() if isinstance(result, Tensor) else result
    if scipy.sparse.issparse(array):
        scipy.sparse.save_npz(file, array)
    else:
        np.savez(file, array)


def _read_array(file: IO[bytes], size: int) -> Array:
    start = io.BytesIO(file.read(_LONGEST_HEADER))  # The header may claim any length.
    with warnings.catch_warnings(action="ignore"):  # Of headers from Python 2, or damaged ones.
        try:
            is_first_version = npy.read_magic(start) == (1, 0)
            read_header = (
                npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            )
            shape, _, dtype = read_header(start)
        except _HEADER_ERRORS as error:
            raise PassloomError(f"it has no valid NumPy header: {error}") from None
        if dtype.hasobject:
            raise PassloomError("it holds Python objects, and nothing is ever unpickled")
        needed, found = math.prod(shape) * dtype.itemsize, size - start.tell()
        if needed != found or not dtype.itemsize:
            raise PassloomError(
                ("the file is truncated: " if needed > found else "")
                + f"its header promises {needed:,} bytes (shape {shape}, {dtype}), "
                f"but {found:,} follow"
            )
        file.seek(0)
        array: Array = npy.read_array(file, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read_archive(file: IO[bytes]) -> dict[str, Array]:
    arrays = {}
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            expanded = sum(member.file_size for member in members)
            limits.check_expansion(
                os.fstat(file.fileno()).st_size, expanded, limits.ARRAY_ALLOWANCE
            )
            for member in members:
                arrays[member.filename.removesuffix(".npy")] = _read_member(archive, member)
    except RuntimeError as error:  # It is encrypted, or uses a feature that Python lacks.
        raise PassloomError(str(error)) from None
    return arrays


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    try:
        # Python puts no bound on what one read of the other methods expands to.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise PassloomError("it is compressed by a method that NumPy does not write")
        with archive.open(member) as file:
            return _read_array(file, member.file_size)
    except PassloomError as error:
        raise PassloomError(f"{member.filename!r}: {error}") from None


def _sparse_array(arrays: dict[str, Array]) -> Any:
    name = arrays["format"].astype(str).item() if "format" in arrays else "coo"
    if np.any(arrays.get("fill_value", 0)):
        raise PassloomError(f"its fill value is {arrays['fill_value']}, not zero")
    values, shape = _numeric(arrays["data"]), tuple(arrays["shape"].tolist())
    if name == "coo":
        coordinates = arrays["coords"] if "coords" in arrays else (arrays["row"], arrays["col"])
        return scipy.sparse.coo_array((values, tuple(coordinates)), shape=shape)
    if name == "dia":
        limits.check_rows(max(shape), values.size)
        check_offsets(arrays["offsets"], shape)
        return scipy.sparse.dia_array((values, arrays["offsets"]), shape=shape)
    if name not in ("csr", "csc", "bsr"):
        raise PassloomError(f"the format {name!r} is not one of csr, csc, bsr, coo, dia")
    parts = values, arrays["indices"], arrays["indptr"]
    return getattr(scipy.sparse, f"{name}_array")(parts, shape=shape)


def _numeric(array: Array) -> Array:
    if array.dtype.kind not in "biufc":
        raise PassloomError(f"expected numbers, found dtype {array.dtype}")
    return array
