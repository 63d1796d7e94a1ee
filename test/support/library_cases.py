"""Single products on a sparse library, with NumPy's answer or the reason for a refusal.

The tests run them on the host library and `scripts/gpu-check` on cuSPARSE, which holds the two to
the same behaviour.
"""

import itertools
import struct
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from passloom import PassloomError
from passloom_plugin.handles.interface import MODES

_DTYPES = ("float32", "float64", "complex64", "complex128")
_FORMATS = ("csr", "csc", "coo")
_ALPHA = 2


@dataclass(frozen=True)
class Request:
    name: str
    formats: tuple
    """Of a, b and c; None for a dense one."""
    modes: tuple = ("none", "none")
    dtype: str = "float64"
    widths: tuple = (4, 4)
    sizes: tuple = (7, 5, 3)
    """Rows, terms and columns."""
    density: float = 0.5
    beta: int = 0
    refusal: str = ""

    def check(self, calls):
        try:
            found, expected = self._run(calls)
        except PassloomError as error:
            assert self.refusal and self.refusal in str(error), f"{self}: {error}"
        else:
            assert not self.refusal, f"{self} is not refused"
            np.testing.assert_array_equal(found, expected, str(self))

    def _run(self, calls):
        (m, k, n), random = self.sizes, np.random.default_rng(0)
        last = () if self.name == "spmv" else (n,)
        shapes = (m, k), (k, *last), (m, *last)
        A, B, C = map(self._draw, [random] * 3, shapes, self.formats)
        expected = _ALPHA * A @ B + self.beta * C
        with _Device(calls, self.widths) as device:
            a, b = map(device.describe, map(_stored, (A, B), self.modes), self.formats)
            if self.name == "spgemm" and not self.refusal:
                C, expected = 0 * C, _ALPHA * A @ B
            # With a beta of 0, the result's old values must not be read.
            c = device.describe(C if self.beta else np.where(C, np.nan, C), self.formats[2])
            words = [device.env, *_words(_ALPHA), a, b, *_words(self.beta), c]
            words += map(MODES.index, self.modes)
            if self.name == "spgemm":
                calls.spgemm(*words)
                return device.collect(c).toarray(), expected
            size = getattr(calls, f"{self.name}_buffer_size")(*words)
            getattr(calls, self.name)(*words, device.upload(np.zeros(size, np.uint8)))
            expected = expected[C != 0] if self.formats[2] else expected
            return device.download(calls.handles[c].values, expected), expected

    def _draw(self, random, shape, format):
        numbers = random.integers(1, 4, shape).astype(self.dtype)
        if numbers.dtype.kind == "c":
            numbers += 1j * random.integers(-3, 4, shape)
        return numbers * (random.random(shape) < self.density) if format else numbers


def cases():
    """Lists of requests, by name."""
    plain = [Request(name, (f, None, None)) for name in ("spmv", "spmm") for f in _FORMATS]
    plain += [sddmm := Request("sddmm", (None, None, "csr"))]
    plain += [spgemm := Request("spgemm", ("csr",) * 3)]
    empty = [(0, 5, 3), (7, 0, 3), (7, 5, 0), (0, 0, 0)]
    return {
        "types": _varied(plain, dtype=_DTYPES, widths=[(4, 4), (8, 8)], beta=(0, 3)),
        "modes": [
            replace(each, refusal=_refusal_of_modes(each))
            for each in _varied(plain, dtype=_DTYPES[1:3], modes=itertools.product(MODES, MODES))
            if each.name != "spmv" or each.modes[1] == "none"
        ],
        "empty": _varied(plain, sizes=empty, beta=(0, 1, 3))
        + _varied(plain, density=[0], beta=(0, 1, 3)),
        "wide": _varied(
            plain[3:7],
            sizes=[(3, 2, 2_200_000)],
            dtype=["float32"],
            modes=itertools.product(MODES[:2], MODES[:2]),
        ),
        "refused": [
            *_varied(plain, widths=[(8, 4), (4, 8)], refusal=["one index type"]),
            *(replace(sddmm, formats=(None, None, f), refusal="only CSR") for f in _FORMATS[1:]),
            *(
                replace(spgemm, formats=formats, refusal="only CSR")
                for formats in itertools.product(_FORMATS, repeat=3)
                if formats != spgemm.formats
            ),
            replace(spgemm, beta=1, refusal="cannot add"),
        ],
    }


def check_all(requests, calls):
    problems = []
    for request in requests:
        try:
            request.check(calls)
        except AssertionError as problem:
            problems.append(str(problem))
    assert not problems, "\n".join(problems)


def _varied(requests, **choices):
    chosen = [
        dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())
    ]
    return [replace(request, **each) for request in requests for each in chosen]


def _refusal_of_modes(request):
    if request.name == "spgemm" and request.modes != ("none", "none"):
        return "cannot transpose"
    conjugates = "conjugate" in request.modes and request.dtype.startswith("complex")
    return "cannot conjugate" if request.name == "sddmm" and conjugates else ""


def _stored(matrix, mode):
    return {"none": matrix, "transpose": matrix.T, "conjugate": matrix.T.conj()}[mode]


def _words(number):
    return struct.unpack("2q", struct.pack("2d", number, 0))


class _Device(ExitStack):
    """Buffers and handles that are released together."""

    def __init__(self, calls, widths):
        super().__init__()
        self._calls, self._widths = calls, widths
        self.env = self._own("env", calls.create_env())

    def upload(self, array):
        array = np.ascontiguousarray(array)
        buffer = self._calls.allocate(array.nbytes)
        self.callback(self._calls.release, buffer)
        self._calls.copy(buffer, array.ctypes.data, array.nbytes)
        return buffer

    def download(self, buffer, like):
        array = np.empty(like.shape, like.dtype)
        self._calls.copy(array.ctypes.data, buffer, array.nbytes)
        return array

    def describe(self, array, format):
        element = _DTYPES.index(array.dtype.name)
        if format is None:
            kind = "dnvec" if array.ndim == 1 else "dnmat"
            create = getattr(self._calls, f"create_{kind}")
            return self._own(kind, create(self.upload(array), *array.shape, element))
        matrix = scipy.sparse.coo_array(array).asformat(format)
        indices = matrix.coords if format == "coo" else (matrix.indptr, matrix.indices)
        buffers = map(self.upload, [*self._narrowed(indices), matrix.data])
        create = getattr(self._calls, f"create_{format}")
        return self._own(
            "spmat", create(*array.shape, matrix.nnz, *buffers, element, *self._widths)
        )

    def collect(self, c):
        """The result of an SpGEMM."""
        handle, entries = self._calls.handles[c], self._calls.spmat_size(c, 2)
        indices = self._narrowed(np.full(size, -1) for size in (handle.shape[0] + 1, entries))
        blanks = [*indices, np.full(entries, np.nan, handle.dtype)]
        buffers = list(map(self.upload, blanks))
        self._calls.set_csr_buffers(c, *buffers)
        self._calls.spgemm_copy(self.env, c)
        matrix = scipy.sparse.csr_array(
            tuple(map(self.download, buffers, blanks))[::-1], handle.shape
        )
        matrix.check_format()
        assert matrix.has_canonical_format
        return matrix

    def _narrowed(self, indices):
        return [each.astype(f"i{width}") for each, width in zip(indices, self._widths, strict=True)]

    def _own(self, kind, handle):
        self.callback(self._calls.destroy, kind, handle)
        return handle
