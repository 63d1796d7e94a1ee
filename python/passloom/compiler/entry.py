"""Finds the function to compile, and reads its signature."""

import re
from collections.abc import Callable
from dataclasses import replace

from mlir import ir

from passloom.compiler.modules import run_passes
from passloom.pipeline.source import Source
from passloom.runtime.signature import DTYPES, DataType, Form, Parameter, Signature
from passloom.runtime.variants import Tuning
from passloom_plugin.core.building import Value, element_type, integer_attr
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.diagnostics import position_of
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import (
    ancestors,
    body_of,
    function_type,
    ops_in,
    symbol_name,
)
from passloom_plugin.dialects.runtime import (
    DEMANDS,
    FORMS,
    ROW_CHECKS,
    TUNED,
    TUNED_COLUMNS,
    Demand,
)
from passloom_plugin.formats.forms import form_attribute, listed_forms, listed_in
from passloom_plugin.formats.narrow import can_widen
from passloom_plugin.formats.types import encoding_of, with_format
from passloom_plugin.lowering.lower import SHOW_SIZES


def find_entry(module: ir.Module, name: str | None) -> ir.Operation:
    """By default `main`, or else the one public function that no other calls."""
    functions = defined_functions(module)
    if not functions:
        raise PassloomError("the module defines no function")
    listed = ", ".join(f"@{each}" for each in functions)
    if name is not None:
        if (function := functions.get(name.removeprefix("@"))) is None:
            raise PassloomError(f"there is no function @{name}; the module defines: {listed}")
        return function
    called = {symbol_name(call, "callee") for call in ops_in(module.operation, "func.call")}
    roots = [each for each in functions if each not in called]
    public = [each for each in roots if "sym_visibility" not in functions[each].attributes]
    for candidates in (functions.keys() & {"main"}, functions, roots, public):
        if len(candidates) == 1:
            return functions[next(iter(candidates))]
    raise PassloomError(f"name the function to compile; the module defines: {listed}")


def read_signature(
    function: ir.Operation, source: Source, type_of: Callable[[ir.Type, str], DataType], of: str
) -> Signature:
    """In an error, `of` follows the number of an argument or a result."""
    types, arguments = function_type(function), body_of(function).arguments
    parameters = (
        Parameter(at, _name_of(arguments[at], source), type_of(each, f"argument {at}{of}"))
        for at, each in enumerate(types.inputs)
    )
    results = (type_of(each, f"result {at}{of}") for at, each in enumerate(types.results))
    with function.location:  # For an error in a format.
        return Signature(symbol_name(function), tuple(parameters), tuple(results))


def take_forms(module: ir.Module) -> tuple[Form, ...]:
    """The list goes, as the translation to LLVM IR cannot read sparse types."""
    forms = tuple(
        Form(argument, encoding_of(of)) for argument, of in listed_forms(module.operation)
    )
    if FORMS in module.operation.attributes:
        del module.operation.attributes[FORMS]
    return forms


def with_demands(signature: Signature, module: ir.Module) -> Signature:
    """Adds what the lowered module demands of each matrix, and which it checks by itself."""
    parameters = list(signature.parameters)
    for each in map(ir.DictAttr, listed_in(module.operation, DEMANDS)):
        parameter = parameters[ir.IntegerAttr(each["argument"]).value]
        demand = Demand[ir.StringAttr(each["demand"]).value.upper()]
        parameters[parameter.number] = replace(
            parameter, type=replace(parameter.type, demand=demand)
        )
    checked = tuple(ir.IntegerAttr(each).value for each in listed_in(module.operation, ROW_CHECKS))
    return replace(signature, parameters=tuple(parameters), row_checks=checked)


def inlined_copy(function: ir.Operation) -> ir.Operation:
    """In a module of its own, with all that it does to its arguments laid bare."""
    scratch = next(ancestors(function)).clone(ip=False).operation
    copy = ir.SymbolTable(scratch)[symbol_name(function)].operation
    copy.attributes["sym_visibility"] = ir.StringAttr.get("public")
    run_passes(scratch, *SHOW_SIZES)
    return copy


def offer_tuned(entry: ir.Operation, tuning: Tuning) -> None:
    forms = []
    for number, encoding in tuning.formats:
        argument = body_of(entry).arguments[number]
        if encoding.narrow and not can_widen(encoding.narrow, element_type(argument)):
            encoding = replace(encoding, narrow=None)
        forms.append(form_attribute(argument, with_format(argument.type, encoding)))
    if forms:
        attributes = next(ancestors(entry)).attributes
        attributes[TUNED] = ir.ArrayAttr.get(forms)
        if tuning.columns:
            attributes[TUNED_COLUMNS] = integer_attr(tuning.columns)


def _name_of(argument: Value, source: Source) -> str | None:
    """The parser drops SSA names, but an argument's location points at its name."""
    position = position_of(argument.location)
    line = source.text_at(position)
    match = re.match(r"%[\w$.-]+", line[position.column - 1 :]) if position and line else None
    return match[0] if match else None


def data_type(of: ir.Type, what: str) -> DataType:
    spelling = re.sub(r"#sparse_tensor\.encoding<.*>>$", "sparse>", str(of))
    spelling = re.sub(r"#loom\.format<.*>>$", "sparse>", spelling)
    is_array = isinstance(of, ir.RankedTensorType | ir.MemRefType)
    dtype = DTYPES.get(str(ir.ShapedType(of).element_type if is_array else of))
    if dtype is None:
        raise PassloomError(f"{what} has the type {spelling}, which NumPy cannot hold")
    if not is_array:
        return DataType(spelling, dtype)
    shape = _static(ir.ShapedType(of).shape)
    if isinstance(of, ir.MemRefType):
        if of == ir.MemRefType.get(of.shape, of.element_type):
            return DataType(spelling, dtype, shape, is_buffer=True)
        if not isinstance(of.layout, ir.StridedLayoutAttr) or of.memory_space is not None:
            raise PassloomError(f"{what} has the type {spelling}, which is not a strided buffer")
        strides, (offset,) = _static(of.layout.strides), _static([of.layout.offset])
        return DataType(spelling, dtype, shape, None, True, strides, offset or 0)
    encoding = encoding_of(of)
    if encoding is not None and (encoding.is_slice or encoding.axes is None):
        raise PassloomError(f"{what} is a slice, or its level map is no permutation or blocking")
    return DataType(spelling, dtype, shape, encoding)


def _static(numbers: list[int]) -> tuple[int | None, ...]:
    return tuple(None if each == ir.ShapedType.get_dynamic_size() else each for each in numbers)
