"""Further arguments of a function, in which its caller passes an argument in another format."""

from mlir import ir

from passloom_plugin.core.building import Value, integer_attr
from passloom_plugin.core.call_graph import append_argument
from passloom_plugin.core.traversal import ancestors, body_of, is_public
from passloom_plugin.dialects.runtime import FORMS, KEEPS_FORMS
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.types import with_format


def is_argument(value: Value) -> bool:
    owner = value.owner
    function = owner.owner.operation if isinstance(owner, ir.Block) else None
    if function is None or function.name != "func.func":
        return False
    return is_public(function) and owner == body_of(function)


def keeps_forms(value: Value) -> bool:
    """Whether it is an argument whose other forms the caller would keep between calls."""
    if not is_argument(value):
        return False
    attributes = next(ancestors(ir.BlockArgument(value).owner.owner.operation)).attributes
    listed = (
        list(ir.DenseI64ArrayAttr(attributes[KEEPS_FORMS])) if KEEPS_FORMS in attributes else []
    )
    return ir.BlockArgument(value).arg_number in listed


def form_attribute(argument: Value, of: ir.Type) -> ir.Attribute:
    number = integer_attr(ir.BlockArgument(argument).arg_number)
    return ir.DictAttr.get({"argument": number, "type": ir.TypeAttr.get(of)})


def listed_in(module: ir.Operation, name: str) -> list[ir.Attribute]:
    """The elements of an array attribute, or none if it is absent."""
    return list(ir.ArrayAttr(module.attributes[name])) if name in module.attributes else []


def listed_forms(module: ir.Operation, name: str = FORMS) -> list[tuple[int, ir.Type]]:
    """Whose form each is, and its type."""
    listed = map(ir.DictAttr, listed_in(module, name))
    return [
        (ir.IntegerAttr(each["argument"]).value, ir.TypeAttr(each["type"]).value) for each in listed
    ]


def kept_form(argument: Value, encoding: Encoding) -> Value:
    """A further argument of the function, which its caller makes of `argument`."""
    block, of = ir.BlockArgument(argument).owner, with_format(argument.type, encoding)
    function = block.owner.operation
    module = next(ancestors(function))
    form = form_attribute(argument, of)
    forms = listed_in(module, FORMS)
    if form in forms:
        return block.arguments[len(block.arguments) - len(forms) + forms.index(form)]
    module.attributes[FORMS] = ir.ArrayAttr.get([*forms, form])
    return append_argument(function, of)
