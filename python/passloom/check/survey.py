"""In the worker: finds the functions to check, and what their arguments should be like."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mlir import ir

from passloom.check.aliasing import Overlap, overlaps_allowed
from passloom.check.landmarks import landmarks
from passloom.check.leeway import Leeway, leeway_of
from passloom.check.programs import CONTEXT, collected_errors, load, store
from passloom.check.promises import Promises, promises_of
from passloom.check.signatures import callables, scalar_of, signature_of
from passloom.compiler.entry import find_entry, inlined_copy
from passloom.pipeline.parsing import parse, raising
from passloom.pipeline.source import Source
from passloom.pipeline.steps import MODULE
from passloom.runtime.signature import Signature
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.llvm import direct_calls
from passloom_plugin.core.traversal import (
    ancestors,
    function_type,
    has_body,
    is_public,
    ops_in,
    symbol_name,
)
from passloom_plugin.formats.types import is_sparse
from passloom_plugin.guards.shapes import guard_shapes

_FUNCTIONS = ("func.func", "gpu.func")
_CONSTANTS = ("arith.constant", "index.constant")
_CALCULATING = ("arith.", "index.", "math.", "func.func", "func.return", "scf.if", "scf.yield")


@dataclass(frozen=True)
class Traits:
    """Facts about a function and what it calls, which decide what inputs are fair to it."""

    float_bits: int | None = None
    """Of its narrowest float."""
    has_sparse: bool = False
    has_fast_math: bool = False
    makes_arrays: bool = False
    """Whether it may allocate in proportion to a dimension."""
    integers: tuple[int, ...] = ()
    """Its constants, around which comparisons change their minds."""
    floats: tuple[float, ...] = ()
    only_calculates: bool = False
    """Whether no number in it can be a count, a size or a position."""
    landmarks: tuple[int | float, ...] = ()
    leeway: Leeway = field(default_factory=Leeway)
    may_overlap: tuple[Overlap, ...] = ()
    promises: Promises = field(default_factory=Promises)

    @property
    def is_ieee(self) -> bool:
        """Sparse code may take 0 * inf for 0, and fast math may assume that there is no inf."""
        return not (self.has_sparse or self.has_fast_math)


@dataclass(frozen=True)
class SurveyedFunction:
    name: str
    signature: Signature | str
    """Or why Python cannot call it."""
    is_required: bool
    """False for one that another calls: it is checked through its callers if not by itself."""
    named_as: frozenset[str | None]
    """The names under which it was given arguments."""
    traits: Traits = Traits()
    is_public: bool = True


@dataclass(frozen=True)
class Survey:
    program: bytes
    functions: tuple[SurveyedFunction, ...]


def survey(source: Source, entry: str | None, named: frozenset[str | None]) -> Survey:
    """Covers `entry`, or else every public function. `named` are those with given arguments."""
    with raising(source, CONTEXT), CONTEXT, ir.Location.unknown():
        module = parse(source, CONTEXT)
        defined = callables(module)
        full_names = {name: _full_name(name or entry, module, defined) for name in named}
        if entry is not None or None in named:
            chosen = required = {_full_name(entry, module, defined)}
        else:
            reached, given = _reached(defined), set(full_names.values())
            public = {name for name, op in defined.items() if is_public(op)} or set(defined)
            # A kernel that the program launches is not run without that launch's sizes.
            chosen = {name for name in public if name not in reached or "::" not in name} | given
            required = chosen - reached | given
        functions = []
        for name in filter(chosen.__contains__, defined):
            named_as = frozenset(each for each in named if full_names[each] == name)
            signature: Signature | str
            try:
                signature = signature_of(defined[name], source)
                if not named_as and any(None in (p.type.shape or ()) for p in signature.parameters):
                    signature = _with_equal_sizes(signature, defined[name])
            except PassloomError as error:
                signature = str(error)
            ops = _ops_run_by(name, module, defined)
            traits = _traits(defined[name], ops)
            if not isinstance(signature, str):
                allowed = overlaps_allowed(defined[name], signature, ops, defined)
                traits = replace(traits, may_overlap=tuple(allowed))
            is_callable = is_public(defined[name]) and "::" not in name
            functions.append(
                SurveyedFunction(name, signature, name in required, named_as, traits, is_callable)
            )
        if entry is None and None not in named:
            functions += _out_of_reach(module)
        return Survey(store(module), tuple(functions))


def landmarks_in(program: bytes, name: str) -> tuple[int | float, ...]:
    """Those of a function after the passes, which may have brought constants of their own."""
    with CONTEXT, ir.Location.unknown():
        defined = callables(module := load(program))
        return landmarks(_ops_run_by(name, module, defined)) if name in defined else ()


def promises_in(program: bytes, names: list[str]) -> dict[str, Promises]:
    """Of those functions after the passes, unless they have left the `func` and `gpu` dialects."""
    with CONTEXT, ir.Location.unknown():
        defined = callables(module := load(program))
        kept = filter(defined.__contains__, names)
        return {n: promises_of(defined[n], _ops_run_by(n, module, defined)) for n in kept}


def _out_of_reach(module: ir.Module) -> Iterator[SurveyedFunction]:
    """Public functions that the checker cannot call, and so must not vouch for."""
    called = direct_calls(module.operation)
    for op in ops_in(module.operation, "func.func", "llvm.func"):
        name, parent = symbol_name(op), next(ancestors(op))
        if has_body(op) and is_public(op) and parent.name == MODULE and name not in called:
            if parent != module.operation:
                yield SurveyedFunction(name, "it lies in a nested module", True, frozenset())
            elif op.name == "llvm.func":
                yield SurveyedFunction(
                    name, "it needs a 'func.func' that calls it", True, frozenset()
                )


def _full_name(name: str | None, module: ir.Module, defined: dict[str, ir.Operation]) -> str:
    wanted = None if name is None else name.replace("@", "")
    if wanted in defined:
        return wanted
    found = [each for each in defined if wanted in (None, each.rpartition("::")[2])]
    return found[0] if len(found) == 1 else symbol_name(find_entry(module, name))


def _reached(functions: dict[str, ir.Operation]) -> set[str]:
    """Those that a chain of calls reaches from a public function that nothing else calls."""
    callees = {name: set(_callees(op)) - {name} for name, op in functions.items()}
    uncalled = functions.keys() - set().union(*callees.values())
    reached = [name for name in uncalled if is_public(functions[name])]
    for name in reached:
        reached += callees.get(name, set()) - set(reached)
    return set(reached) - uncalled


def _ops_run_by(
    name: str, module: ir.Module, defined: dict[str, ir.Operation]
) -> list[ir.Operation]:
    names = [name]
    for each in names:
        names += (defined.keys() & set(_callees(defined[each]))) - set(names)
    ops = [op for each in names for op in ops_in(defined[each])]
    has_other_callees = any(op.name in ("llvm.call", "func.constant", "gpu.func") for op in ops)
    return ops_in(module.operation) if has_other_callees else ops


def _callees(function: ir.Operation) -> Iterator[str]:
    for call in ops_in(function, "func.call"):
        yield symbol_name(call, "callee")
    for launch in ops_in(function, "gpu.launch_func"):
        yield "::".join(ir.SymbolRefAttr(launch.attributes["kernel"]).value)


def _with_equal_sizes(signature: Signature, function: ir.Operation) -> Signature:
    with collected_errors():
        always, sometimes = guard_shapes(inlined_copy(function))
    return replace(signature, equal_sizes=always + sometimes)


def _traits(function: ir.Operation, ops: list[ir.Operation]) -> Traits:
    made = {result.type for op in ops for result in op.results}
    taken = {of for op in ops if op.name in _FUNCTIONS for of in function_type(op).inputs}
    widths = [
        each.width for each in map(_real_part, made | taken) if isinstance(each, ir.FloatType)
    ]
    constants = [op.attributes["value"] for op in ops if op.name in _CONSTANTS]
    flags = {op.attributes["fastmath"] for op in ops if "fastmath" in op.attributes}
    return Traits(
        min(widths, default=None),
        any(map(is_sparse, made | taken)),
        any(str(each) != "#arith.fastmath<none>" for each in flags),
        any(isinstance(of, ir.ShapedType) and not of.has_static_shape for of in made),
        tuple(sorted({each.value for each in constants if isinstance(each, ir.IntegerAttr)})),
        tuple(dict.fromkeys(each.value for each in constants if isinstance(each, ir.FloatAttr))),
        all(op.name.startswith(_CALCULATING) for op in ops),
        landmarks(ops),
        leeway_of(function, ops),
        promises=promises_of(function, ops),
    )


def _real_part(of: ir.Type) -> ir.Type:
    scalar: ir.Type = scalar_of(of)
    return scalar.element_type if isinstance(scalar, ir.ComplexType) else scalar
