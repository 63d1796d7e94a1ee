"""Where a program gives its passes leave to change floats. Elsewhere every bit must stay."""

import enum
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom.check.signatures import scalar_of
from passloom_plugin.core.building import Value
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.effects import is_itself_pure, is_pure
from passloom_plugin.core.pure_ops import TERMINATORS, names
from passloom_plugin.core.traversal import blocks_of, function_type, has_body, ops_in, symbol_name
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.formats.types import encoding_of, is_sparse
from passloom_plugin.sparse.sparsify.kernel import indexing_maps


class Leave(enum.IntEnum):
    """Each allows all that those before it do."""

    NONE = 0
    ZERO_SIGN = 1
    """0 and -0 may take each other's place."""
    ROUNDING = 2
    """Terms may be regrouped, ops fused, and functions approximated."""


@dataclass(frozen=True)
class Leeway:
    """The leave for each thing that a function leaves behind."""

    results: tuple[Leave, ...] = ()
    effects: Leave = Leave.NONE
    """For its buffers, its globals and what it prints."""

    @property
    def most(self) -> Leave:
        return max([self.effects, *self.results])


_FLAGS = {
    "reassoc": "regroup sums and products",
    "contract": "fuse a product with a sum",
    "arcp": "multiply by a reciprocal",
    "afn": "approximate functions",
    "nsz": "swap 0 and -0",
}
_EXACT_DIALECTS = (
    *("affine.", "arith.", "bufferization.", "builtin.", "cf.", "func.", "gpu.", "linalg."),
    *("memref.", "scf.", "sparse_tensor.", "tensor.", "ub.", "vector."),
)
_EXACT_OPS = names(
    math="absf ceil clampf copysign floor fma round roundeven sqrt trunc",
    complex="add bitcast conj constant create im neg re sub",
    llvm="""extractelement extractvalue fadd fdiv fmul fneg fpext fptrunc frem fsub insertelement
        insertvalue load mlir.constant select sitofp uitofp""",
)
IN_ANY_ORDER = names(
    affine="parallel",
    gpu="all_reduce subgroup_mma_compute subgroup_reduce",
    linalg="softmax",
    memref="atomic_rmw generic_atomic_rmw",
    scf="parallel",
    vector="contract multi_reduction outerproduct reduction scan",
)
_WITHOUT_FLOATS = ("!llvm.", "!sparse_tensor.", "!gpu.async")
_ADDITIONS = ("arith.subf", "complex.sub", "math.fma")


def leeway_of(function: ir.Operation, ops: Sequence[ir.Operation]) -> Leeway:
    """`ops` are its own, and those of what it calls."""
    types = function_type(function).results
    results, effects = [Leave.NONE] * len(types), Leave.NONE
    defined = {symbol_name(op) for op in ops if op.name == "func.func" and has_body(op)}
    leaves = [_own_leave(op, defined) for op in ops]
    for leave in (Leave.ZERO_SIGN, Leave.ROUNDING):
        sources = [op for op, own in zip(ops, leaves, strict=True) if own is leave]
        reached, has_effect = _results_reached(function, sources)
        if has_effect:  # Whatever reads memory, or is in memory, may then depend on them.
            readers = (op for op in ops_in(function) if op != function and not is_itself_pure(op))
            reached |= _results_reached(function, [*sources, *readers])[0]
            reached |= {n for n, of in enumerate(types) if not _is_in_registers(of)}
            effects = leave
        for number in reached:
            results[number] = leave
    return Leeway(tuple(results), effects)


def flags_in(ops: Sequence[ir.Operation]) -> frozenset[str]:
    """All the leave that they give, spelled as fast-math flags."""
    flags = set[str]().union(*map(_stated_flags, ops))
    if any(map(_may_regroup, ops)):
        flags |= {"reassoc", "contract"}
    if any(map(_has_absent_floats, ops)):
        flags |= {"nsz", "contract"}
    return frozenset(flags)


def leave_for(flags: Container[str]) -> str:
    uses = (f"{use} ({flag})" for flag, use in _FLAGS.items() if flag in flags)
    return f"give leave to {' and to '.join(uses)}"


def _stated_flags(op: ir.Operation) -> set[str]:
    words, attributes = set[str](), op.attributes
    for key in ("fastmath", "fastmathFlags"):
        words.update(re.findall(r"\w+", str(attributes[key])) if key in attributes else ())
    return {each for each in _FLAGS if each in words or "fast" in words}


def _own_leave(op: ir.Operation, defined: set[str]) -> Leave:
    name, flags = op.name, _stated_flags(op)
    if name in ("arith.addf", "arith.subf"):
        flags.discard("contract")  # A product that it may fuse with has the flag too.
    if flags - {"nsz"} or _may_regroup(op):
        return Leave.ROUNDING
    if any(map(_is_float, op.results.types)):
        is_external = name == "func.call" and symbol_name(op, "callee") not in defined
        if is_external or not (name.startswith(_EXACT_DIALECTS) or name in _EXACT_OPS):
            return Leave.ROUNDING
    if flags or (_has_absent_floats(op) and not name.startswith("sparse_tensor.extract_")):
        return Leave.ZERO_SIGN
    return Leave.NONE


def _has_absent_floats(op: ir.Operation) -> bool:
    """An absent entry has no sign, and which zeros are stored is a lowering's choice."""
    types = [*(each.type for each in op.operands), *op.results.types]
    return any(is_sparse(of) and _is_float(of) for of in types)


def _may_regroup(op: ir.Operation) -> bool:
    """Whether it is a reduction that rounds, and leaves the order of its terms open."""
    for fact in (facts.REDUCE, facts.SCATTER):
        if fact in op.attributes and combiners.rounds(ir.StringAttr(op.attributes[fact]).value):
            return True
    if op.name in IN_ANY_ORDER:
        return any(map(_is_float, op.results.types)) or op.name == "linalg.softmax"
    if op.name == "sparse_tensor.foreach":
        return _has_open_order(op.operands[0]) and any(map(_is_float, op.results.types))
    if not op.name.startswith("linalg.") or not len(op.regions):
        return False
    rounds = any(combiners.rounds(each.name) or each.name in _ADDITIONS for each in ops_in(op))
    return rounds and _revisits_elements(op)


def _has_open_order(tensor: Value) -> bool:
    """An op that makes an unordered level may store its entries in any order."""
    encoding = encoding_of(tensor.type)
    is_ordered = encoding is None or all(level.ordered for level in encoding.levels)
    return not is_ordered and isinstance(tensor, ir.OpResult)


def _revisits_elements(op: ir.Operation) -> bool:
    maps = indexing_maps(op)
    return maps is None or not maps[-1].is_permutation


def _results_reached(
    function: ir.Operation, sources: Iterable[ir.Operation]
) -> tuple[set[int], bool]:
    """Those that depend on the values of the `sources`, and whether an effect does."""
    numbers, seen, pending = set[int](), set[Value](), list[Value]()

    def spread_through(op: ir.Operation) -> bool:
        pending.extend([*op.results, *(each for b in blocks_of(op) for each in b.arguments)])
        return bool(len(op.results)) and is_pure(op)

    has_effect = False in [spread_through(each) for each in sources]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        for use in value.uses:
            op = use.owner.operation
            if op.name == "func.return" and op.parent == function:
                numbers.add(use.operand_number)
            elif (passed := receivers(op, use.operand_number)) is not None:
                pending += passed
            elif len(op.successors):  # It may choose among blocks that return.
                return set(range(len(function_type(function).results))), True
            elif not spread_through(op.parent if op.name in TERMINATORS and op.parent else op):
                has_effect = True
    return numbers, has_effect


def _is_in_registers(of: ir.Type) -> bool:
    return isinstance(of, ir.VectorType) or not isinstance(of, ir.ShapedType)


def _is_float(of: ir.Type) -> bool:
    """A type of which we know nothing, such as a tile, may hold floats."""
    element = scalar_of(of)
    is_foreign = str(element).startswith("!") and not str(element).startswith(_WITHOUT_FLOATS)
    return is_foreign or isinstance(element, ir.FloatType | ir.ComplexType)
