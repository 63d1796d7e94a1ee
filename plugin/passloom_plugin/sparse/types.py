"""Reads and builds the sparse dialect's types, which the bindings expose mostly as text."""

import re

from mlir import ir
from mlir.dialects import sparse_tensor

from passloom_plugin.sparse.encoding import Axis, Encoding, Format, Level

_NONUNIQUE, _NONORDERED, _SOA = 1, 2, 4
_SPECIFIER = "!sparse_tensor.storage_specifier<"


def encoding_of(tensor: ir.Type) -> Encoding | None:
    """The encoding of a sparse tensor type; None for any other type."""
    if isinstance(tensor, ir.RankedTensorType) and tensor.encoding is not None:
        return _read(tensor.encoding)
    return None


def is_sparse(of: ir.Type) -> bool:
    return encoding_of(of) is not None


def specifier_encoding(specifier: ir.Type) -> Encoding | None:
    """The encoding of a storage specifier type; None for any other type."""
    text = str(specifier)
    if not text.startswith(_SPECIFIER):
        return None
    attribute = text.removeprefix(_SPECIFIER).removesuffix(">")
    return _read(ir.Attribute.parse(attribute, specifier.context))


def iterator_type(space: ir.Type) -> ir.Type:
    return ir.Type.parse(str(space).replace(".iter_space<", ".iterator<", 1), space.context)


def specifier_type(tensor: ir.Type) -> ir.Type:
    return ir.Type.parse(f"{_SPECIFIER}{ir.RankedTensorType(tensor).encoding}>")


def specifier_kind_attribute(keyword: str) -> ir.Attribute:
    return ir.Attribute.parse(f"#sparse_tensor<kind {keyword}>")


def specifier_kind(attribute: ir.Attribute) -> str:
    """The keyword of a `#sparse_tensor<kind ...>` attribute, such as `lvl_sz`."""
    return str(attribute).removesuffix(">").split()[-1]


def _read(attribute: ir.Attribute) -> Encoding | None:
    text = str(attribute)
    if not text.startswith("#sparse_tensor.encoding"):
        return None
    native = sparse_tensor.EncodingAttr(attribute)  # type: ignore[attr-defined]
    expressions = native.dim_to_lvl.results
    levels = tuple(
        Level(
            Format(bits & 0xFFFF0000),
            _axis(expression),
            unique=not bits & _NONUNIQUE,
            ordered=not bits & _NONORDERED,
            soa=bool(bits & _SOA),
            stored_per_block=bits >> 32 & 0xFF,
        )
        for bits, expression in zip(native.lvl_types, expressions, strict=True)
    )
    return Encoding(levels, native.pos_width, native.crd_width, is_slice="<slice(" in text)


def _axis(expression: ir.AffineExpr) -> Axis | None:
    match = re.fullmatch(r"d(\d+)(?: (floordiv|mod) ([1-9]\d*))?", str(expression))
    return match and Axis(int(match[1]), int(match[3] or 1), match[2] == "mod")
