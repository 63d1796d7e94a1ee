"""The banner and the size line of a Matrix Market file."""

from dataclasses import dataclass

from passloom.files.columns import Column, quoted, read_sizes
from passloom.files.text import Line, Text
from passloom_plugin.core.errors import PassloomError

_REAL = (Column("value"),)
_VALUE_COLUMNS = {
    "real": _REAL,
    "integer": (Column("value", (-(2**63), 2**63 - 1)),),
    "complex": (Column("real part"), Column("imaginary part")),
    "pattern": (),
    # SciPy writes the first of these, and reads both.
    "unsigned-integer": (Column("value", (0, 2**64 - 1)),),
    "double": _REAL,
}
_BANNER_WORDS = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": tuple(_VALUE_COLUMNS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_EXAMPLE = "%%MatrixMarket matrix coordinate real general"
_OTHER_FORMATS = (
    "Unless its name ends in .tns, .npz or .npy, a file must be Matrix Market text, "
    "which may be packed with gzip, bzip2 or tar"
)


@dataclass(frozen=True)
class Header:
    is_dense: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    """How many lines must follow."""
    size_line: Line

    @property
    def columns(self) -> tuple[Column, ...]:
        indices = Column("row", (1, self.shape[0])), Column("column", (1, self.shape[1]))
        return (*(() if self.is_dense else indices), *_VALUE_COLUMNS[self.field])


def read_header(text: Text) -> Header:
    if (banner := text.next_line(with_comments=True)) is None:
        raise PassloomError("the file is blank")
    layout, field, symmetry = _read_banner(banner)
    if (line := text.next_line()) is None:
        raise PassloomError(
            f"the file is truncated: it ends at line {text.lines_read}, before its sizes"
        )
    is_dense = layout == "array"
    names = ["row count", "column count", "entry count"]
    rows, columns, *counted = read_sizes(line, names[:2] if is_dense else names)
    if symmetry != "general" and rows != columns:
        raise line.error(f"a {symmetry} matrix must be square, not {rows} x {columns}")
    if not is_dense:
        entries = counted[0]
    elif symmetry == "general":
        entries = rows * columns
    else:
        entries = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    return Header(is_dense, field, symmetry, (rows, columns), entries, line)


def _read_banner(line: Line) -> list[str]:
    """The format, the field and the symmetry."""
    name, *words = line.text.lstrip(b"%").lower().split() or [b""]
    if name != b"matrixmarket" or len(words) != len(_BANNER_WORDS):
        hint = "" if name == b"matrixmarket" else f". {_OTHER_FORMATS}"
        raise line.error(f"expected a banner such as '{_EXAMPLE}', found {quoted(line.text)}{hint}")
    for word, (what, known) in zip(words, _BANNER_WORDS.items(), strict=True):
        if word.decode("latin-1") not in known:
            raise line.error(f"the {what} {quoted(word)} is not one of {', '.join(known)}")
    found = [word.decode() for word in words[1:]]
    for first, second in ("array", "pattern"), ("unsigned-integer", "skew-symmetric"):
        if first in found and second in found:
            raise line.error(f"a matrix cannot be both {first} and {second}")
    return found
