"""The functions through which compiled code reaches a device and its sparse library.

Each is `i64 loom_rt_NAME(i64, ...)` and returns `FAILED` on an error. A handle or a buffer is its
address, a scalar is the bits of two doubles, and an enumeration is its place in a tuple here.
"""

PREFIX = "loom_rt_"
FAILED = -1

ELEMENTS = ("f32", "f64", "complex<f32>", "complex<f64>")
MODES = ("none", "transpose", "conjugate")

_SPARSE = "rows columns entries major minor values element major_bytes minor_bytes"
_PRODUCT = "env alpha_real alpha_imaginary a b beta_real beta_imaginary c mode_a mode_b"

_DEVICE = {
    "allocate": "size",
    "upload": "source size",
    "release": "buffer",
    "copy": "target source size",
    "synchronize": "",
    "launch": "kernel blocks arguments",
}
OPS = {
    "create_env": "",
    "create_dnvec": "values size element",
    "create_dnmat": "values rows columns element",
    **{f"create_{format}": _SPARSE for format in ("csr", "csc", "coo")},
    **{f"destroy_{kind}": "handle" for kind in ("env", "dnvec", "dnmat", "spmat")},
    "spmat_size": "matrix which",
    "set_csr_buffers": "matrix major minor values",
    **{f"{name}_buffer_size": _PRODUCT for name in ("spmv", "spmm", "sddmm")},
    **dict.fromkeys(("spmv", "spmm", "sddmm"), f"{_PRODUCT} workspace"),
    "spgemm": _PRODUCT,
    "spgemm_copy": "env c",
}
"""The functions that each stand for the `loom` op of the same name."""

PARAMETERS = {name: tuple(words.split()) for name, words in (_DEVICE | OPS).items()}
