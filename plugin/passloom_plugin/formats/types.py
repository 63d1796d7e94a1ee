"""Reads and builds the sparse dialect's types, which the bindings expose mostly as text."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mlir import ir
from mlir.dialects import sparse_tensor

from passloom_plugin.core.diagnostics import PassError, collect_diagnostics
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import NARROW_TYPES, Axis, Encoding, Level
from passloom_plugin.formats.levels import BY_BITS, COMPRESSED, DENSE, LevelFormat
from passloom_plugin.formats.named import dense_levels, level_format_spelled, nested_levels
from passloom_plugin.formats.narrow import can_widen

_NONUNIQUE, _NONORDERED, _SOA = 1, 2, 4
_ENCODING = "#sparse_tensor.encoding"
_OURS = "#loom.format"
_LEVEL_FORMAT = re.compile(r":\s*(\w+(?:\([-\d,\s]*\))?)")
_SPECIFIER = "!sparse_tensor.storage_specifier<"
_MOST_REMEMBERED = 4096
_encodings: dict[str, Encoding] = {}  # By their text, as an attribute would keep its context alive.


def encoding_of(tensor: ir.Type) -> Encoding | None:
    """The encoding of a sparse tensor type; None for any other type."""
    tensor = tensor.maybe_downcast()
    if not isinstance(tensor, ir.RankedTensorType) or tensor.encoding is None:
        return None
    encoding = read_encoding(tensor.encoding)
    if encoding and not encoding.is_upstreams:  # MLIR has verified the others.
        rank = len({axis.dimension for axis in encoding.axes or ()})
        if rank != tensor.rank:
            raise PassError(None, f"the format of {tensor} is for {rank} dimension(s)")
        if encoding.narrow and not can_widen(encoding.narrow, tensor.element_type):
            raise PassError(None, f"{encoding.narrow} is no narrower form of {tensor.element_type}")
    return encoding


def sparse_type(shape: Sequence[int], element: ir.Type, encoding: Encoding) -> ir.Type:
    """The inverse of `encoding_of`, but for slices."""
    dimensions = ", ".join(f"d{number}" for number in range(len(shape)))
    levels = f"({dimensions}) -> ({', '.join(map(_spelling, encoding.levels))})"
    head = (
        f"{_ENCODING}<{{map = {levels}" if encoding.is_upstreams else f'{_OURS}<{{map = "{levels}"'
    )
    widths = f"posWidth = {encoding.position_width}, crdWidth = {encoding.coordinate_width}"
    widths += f", values = {encoding.narrow}" if encoding.narrow else ""
    return ir.RankedTensorType.get(list(shape), element, ir.Attribute.parse(f"{head}, {widths}}}>"))


def with_format(tensor: ir.Type, encoding: Encoding | None) -> ir.Type:
    """The same shape and elements. None stands for a dense tensor."""
    of = ir.ShapedType(tensor)
    if encoding is None:
        return ir.RankedTensorType.get(of.shape, of.element_type)
    return sparse_type(of.shape, of.element_type, encoding)


def unblocked_type(model: ir.Type, element: ir.Type) -> ir.Type:
    """For a temporary in the order of `model`, with no dense level but a first one that it has."""
    encoding = encoding_of(model)
    assert encoding is not None and encoding.axes is not None
    dimensions = list(dict.fromkeys(axis.dimension for axis in encoding.axes))
    has_dense_top = encoding.levels[0].is_full and len(dimensions) > 1
    levels = nested_levels(map(Axis, dimensions), [has_dense_top, *[False] * (len(dimensions) - 1)])
    return sparse_type(ir.ShapedType(model).shape, element, Encoding(levels))


def unbatched(encoding: Encoding) -> Encoding:
    """The same levels in one set of buffers, with no gaps and with indices of full width."""

    def plain(level: Level) -> Level:
        if level.is_full:
            return replace(level, format=DENSE)
        return replace(level, format=COMPRESSED) if level.has_positions else level

    return Encoding(tuple(map(plain, encoding.levels)))


def axes_in(order: ir.AffineMap) -> tuple[Axis, ...] | None:
    """None unless the map is a permutation or a blocking."""
    return Encoding(tuple(Level(DENSE, _axis(each)) for each in order.results)).axes


def is_sparse(of: ir.Type) -> bool:
    return encoding_of(of) is not None


def specifier_encoding(specifier: ir.Type) -> Encoding | None:
    """The encoding of a storage specifier type; None for any other type."""
    text = str(specifier)
    if not text.startswith(_SPECIFIER):
        return None
    attribute = text.removeprefix(_SPECIFIER).removesuffix(">")
    return read_encoding(ir.Attribute.parse(attribute, specifier.context))


def iterator_type(space: ir.Type) -> ir.Type:
    return ir.Type.parse(str(space).replace(".iter_space<", ".iterator<", 1), space.context)


def with_encoding(of: ir.Type, old: ir.Attribute, new: ir.Attribute) -> ir.Type:
    """A tensor, space or iterator type in which the encoding `new` has taken the place of `old`."""
    if isinstance(of, ir.RankedTensorType):
        has_it = of.encoding is not None and of.encoding == old
        return ir.RankedTensorType.get(of.shape, of.element_type, new) if has_it else of
    # Spaces and iterators leave out the attribute's name.
    before, after = (str(each).removeprefix(_ENCODING) for each in (old, new))
    return ir.Type.parse(str(of).replace(before, after), of.context)


def specifier_type(tensor: ir.Type) -> ir.Type:
    encoding = encoding_of(tensor)
    if encoding and not encoding.is_upstreams:  # It holds the levels' sizes, as a dense one does.
        rank = len(encoding.levels)
        tensor = sparse_type([1] * rank, ir.IndexType.get(), Encoding(dense_levels(rank)))
    return ir.Type.parse(f"{_SPECIFIER}{ir.RankedTensorType(tensor).encoding}>")


def specifier_kind_attribute(keyword: str) -> ir.Attribute:
    return ir.Attribute.parse(f"#sparse_tensor<kind {keyword}>")


def specifier_kind(attribute: ir.Attribute) -> str:
    """The keyword of a `#sparse_tensor<kind ...>` attribute, such as `lvl_sz`."""
    return str(attribute).removesuffix(">").split()[-1]


def read_encoding(attribute: ir.Attribute) -> Encoding | None:
    text = str(attribute)
    if text.startswith(_OURS):
        return _our_encoding(ir.Attribute.parse(text[len(_OURS) + 1 : -1], attribute.context))
    if not text.startswith(_ENCODING):
        return None
    if (encoding := _encodings.get(text)) is None:
        if len(_encodings) > _MOST_REMEMBERED:
            _encodings.clear()
        encoding = _encodings[text] = _new_encoding(attribute, text)
    return encoding


def _new_encoding(attribute: ir.Attribute, text: str) -> Encoding:
    native = sparse_tensor.EncodingAttr(attribute)  # type: ignore[attr-defined]
    expressions = native.dim_to_lvl.results
    levels = tuple(
        Level(
            BY_BITS[bits & 0xFFFF0000],
            _axis(expression),
            unique=not bits & _NONUNIQUE,
            ordered=not bits & _NONORDERED,
            soa=bool(bits & _SOA),
            stored_per_block=bits >> 32 & 0xFF,
        )
        for bits, expression in zip(native.lvl_types, expressions, strict=True)
    )
    return Encoding(levels, native.pos_width, native.crd_width, is_slice="<slice(" in text)


def _our_encoding(fields: ir.Attribute) -> Encoding:
    """It is upstream's, but for a map in quotes, which may name other formats."""
    given = {each.name: each.attr for each in fields} if isinstance(fields, ir.DictAttr) else {}  # type: ignore[attr-defined]
    if not isinstance(levels := given.pop("map", None), ir.StringAttr):
        raise PassError(None, f'{_OURS} needs a map, such as "(i, j) -> (i : dense, j : ell)"')
    narrow = str(given.pop("values")) if "values" in given else None
    if narrow and narrow not in NARROW_TYPES:
        raise PassError(None, f"values cannot be {narrow}: expected {', '.join(NARROW_TYPES)}")
    formats = list(map(_level_format, _LEVEL_FORMAT.findall(levels.value)))
    plain = _LEVEL_FORMAT.sub(": compressed", levels.value)
    rest = "".join(f", {name} = {str(each).removesuffix(' : i64')}" for name, each in given.items())
    try:
        with collect_diagnostics(fields.context, lambda _: None):
            parsed = ir.Attribute.parse(f"{_ENCODING}<{{map = {plain}{rest}}}>", fields.context)
    except ir.MLIRError:  # type: ignore[attr-defined]
        parsed = None
    encoding = parsed and read_encoding(parsed)
    if not encoding or not encoding.axes or not all(each.ordered for each in encoding.levels):
        raise PassError(None, f"cannot read the format {fields}")
    if all(each.bits for each in formats) and not narrow:
        raise PassError(None, f"write {levels} as a {_ENCODING}, which can spell it")
    pairs = zip(encoding.levels, formats, strict=True)
    named = tuple(Level(format, level.axis, ordered=format.ordered) for level, format in pairs)
    return replace(encoding, levels=named, narrow=narrow)


def _level_format(text: str) -> LevelFormat:
    try:
        found = level_format_spelled(text)
    except PassloomError as error:
        raise PassError(None, str(error)) from None
    if found.bits and found not in (DENSE, COMPRESSED):
        raise PassError(None, f"of upstream's levels, {_OURS} has only dense and compressed")
    return found


def _spelling(level: Level) -> str:
    axis = level.axis
    assert axis is not None
    split = f" mod {axis.block}" if axis.within_block else f" floordiv {axis.block}"
    flags = {"nonunique": not level.unique, "nonordered": not level.ordered, "soa": level.soa}
    properties = ", ".join(name for name, holds in flags.items() if holds and level.format.bits)
    ratio = f"[{level.stored_per_block}, {axis.block}]" if level.stored_per_block else ""
    return (
        f"d{axis.dimension}{split if axis != Axis(axis.dimension) else ''} : "
        f"{level.format}{ratio}{f'({properties})' if properties else ''}"
    )


def _axis(expression: ir.AffineExpr) -> Axis | None:
    match = re.fullmatch(r"d(\d+)(?: (floordiv|mod) ([1-9]\d*))?", str(expression))
    return match and Axis(int(match[1]), int(match[3] or 1), match[2] == "mod")
