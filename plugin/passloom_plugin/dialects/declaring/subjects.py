"""Types and attributes alike. The bindings show those of an IRDL dialect only as text."""

from numbers import Integral, Real

from mlir import ir

Subject = ir.Type | ir.Attribute


def unwrapped(found: Subject) -> Subject:
    """A type, where an attribute only holds one."""
    found = found.maybe_downcast()
    return found.value.maybe_downcast() if isinstance(found, ir.TypeAttr) else found


def as_attribute(subject: Subject) -> ir.Attribute:
    return ir.TypeAttr.get(subject) if isinstance(subject, ir.Type) else subject


def name_of(subject: Subject) -> str:
    """Such as `!loom.dnvec`."""
    return str(subject).partition("<")[0]


def parameters_of(subject: Subject) -> list[Subject]:
    listed = str(subject).partition("<")[2].removesuffix(">")
    return list(map(unwrapped, ir.ArrayAttr(ir.Attribute.parse(f"[{listed}]", subject.context))))


def parse_subject(text: str) -> Subject:
    return unwrapped(ir.Attribute.parse(text))


def as_subject(given: object) -> Subject:
    """A Python number, string or list counts as the attribute that MLIR would read."""
    match given:
        case ir.Type() | ir.Attribute():
            return unwrapped(given)
        case bool():
            return ir.BoolAttr.get(given)
        case Integral():
            if not -(2**63) <= int(given) < 2**63:
                raise TypeError(f"{given} does not fit i64: pass an IntegerAttr of a wider type")
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), int(given))
        case Real():
            return ir.FloatAttr.get(ir.F64Type.get(), float(given), ir.Location.unknown())
        case str():
            return ir.StringAttr.get(given)
        case list() | tuple():
            return ir.ArrayAttr.get([as_attribute(as_subject(each)) for each in given])
    raise TypeError(f"expected an MLIR type or attribute, a number, a string or a list: {given!r}")
