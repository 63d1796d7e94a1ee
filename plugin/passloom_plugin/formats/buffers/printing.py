"""Lowers `sparse_tensor.print`, to the text that upstream prints."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, emit
from passloom_plugin.core.control import for_each, when
from passloom_plugin.core.patterns import ERASE, Rewrite, pattern
from passloom_plugin.formats.assembly import level_sizes, take_apart
from passloom_plugin.formats.buffers.sizes import dimension_size
from passloom_plugin.formats.layout import FieldKind

_NAMES = {FieldKind.POSITIONS: "pos", FieldKind.COORDINATES: "crd"}


@pattern("sparse_tensor.print")
def lower_print(op: ir.OpView) -> Rewrite:
    (tensor,) = op.operands
    shape = [dimension_size(tensor, at) for at in range(ir.ShapedType(tensor.type).rank)]
    _text("---- Sparse Tensor ----\nnse = ")
    _print(emit("sparse_tensor.number_of_entries", tensor))
    for name, sizes in (("dim", ix.values(shape)), ("lvl", level_sizes(tensor))):
        _text(f"\n{name} = ")
        _print_list(sizes)
    for field, (buffer, length) in take_apart(tensor).items():
        name = f"{_NAMES[field.kind]}[{field.levels.start}]" if field.levels else "values"
        _text(f"\n{name} : ")
        _print_buffer(buffer, length, [])
    _text("\n----\n")
    return ERASE


def _print_buffer(buffer: Value, length: Value, batch: Values) -> None:
    is_last = len(batch) == ir.ShapedType(buffer.type).rank - 1

    def item(at: Value) -> None:
        when(ix.less(0, at), lambda: _punctuate("comma"))
        if is_last:
            _print(emit("memref.load", buffer, *batch, at))
        else:
            _print_buffer(buffer, length, [*batch, at])

    _punctuate("open")
    for_each(0, length if is_last else ix.size_of(buffer, len(batch)), item)
    _punctuate("close")


def _print_list(numbers: Values) -> None:
    for at, number in enumerate(numbers):
        _punctuate("comma" if at else "open")
        _print(number)
    _punctuate("close")


def _print(number: Value) -> None:
    if isinstance(number.type, ir.ComplexType):
        _print_list([emit("complex.re", number), emit("complex.im", number)])
    else:
        _punctuate("no_punctuation", number)


def _punctuate(kind: str, *after: Value) -> None:
    create("vector.print", after, punctuation=ir.Attribute.parse(f"#vector.punctuation<{kind}>"))


def _text(text: str) -> None:
    create("vector.print", stringLiteral=ir.StringAttr.get(text))
