"""Rewrite patterns on the bindings' `RewritePatternSet`, with its aborts turned into errors.

A rule builds new ops and returns what should become of the matched one. The driver checks the
answer and does the replacing, so a rule never holds a dead handle.
"""

import enum
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Final

from mlir import ir, rewrite

from passloom_plugin.core.building import Value
from passloom_plugin.core.diagnostics import PassBugError, blame, describe
from passloom_plugin.core.erasure import check_unused, erase_unchecked, running_pattern
from passloom_plugin.core.pattern_sets import Attempt, pattern_set
from passloom_plugin.core.traversal import AnyOp, defining_op, is_defined_outside, ops_in


class InPlace(enum.Enum):
    ERASE = "erase the op, which has no uses"
    MODIFIED = "the rule changed the IR in place, and the op stays"


ERASE: Final = InPlace.ERASE
MODIFIED: Final = InPlace.MODIFIED

Rewrite = Value | Iterable[Value] | ir.Operation | ir.OpView | InPlace | None
"""What a rule returns: the replacement, `ERASE`, `MODIFIED`, or `None` for no match."""

Rule = Callable[..., Rewrite]


@dataclass(frozen=True)
class Pattern:
    name: str
    roots: tuple[str, ...]
    rule: Rule
    benefit: int = 1
    declared: Rule | None = None
    """The function as its author wrote it, which `rule` may wrap."""

    def given(self, *extra: object) -> "Pattern":
        """This pattern with more arguments for its rule, such as the options of the pass."""
        return replace(self, rule=lambda *arguments: self.rule(*arguments, *extra))


def pattern(*roots: str | type[Any], benefit: int = 1) -> Callable[[Rule], Pattern]:
    """Declares a rule for the ops with these names or classes."""
    names = tuple(root if isinstance(root, str) else root.OPERATION_NAME for root in roots)
    return lambda rule: Pattern(rule.__name__, names, rule, benefit, rule)


def apply_once(root: AnyOp, patterns: Iterable[Pattern]) -> None:
    """Visits each op under `root` once, children first. New ops are not visited."""
    driver = _Driver(patterns)
    with driver.patterns_in(root.context) as native:
        rewrite.walk_and_apply_patterns(root, native)
    driver.raise_failure()


def apply_greedily(root: AnyOp, patterns: Iterable[Pattern], *, fold: bool = True) -> None:
    """Applies the patterns until nothing changes. Dead pure ops are deleted on the way."""
    # This driver folds new ops, and MLIR aborts if it folds a malformed one.
    driver = _Driver(patterns, verify=True)
    config = rewrite.GreedyRewriteConfig()
    config.enable_folding = fold
    # Without a bound, a rule that undoes itself would keep the driver's worklist full for ever.
    config.max_num_rewrites = 100 + 2 * len(ops_in(root))
    config.max_iterations = 100
    try:
        with driver.patterns_in(root.context) as native:
            rewrite.apply_patterns_and_fold_greedily(root, native, config)
    except RuntimeError:
        driver.raise_failure()
        culprit = (
            f"pattern '{driver.last_applied}'"
            if driver.last_applied
            else "a pattern that builds ops and returns None"
        )
        raise PassBugError(root, f"{culprit} does not converge") from None
    driver.raise_failure()


def apply_to_op(op: ir.Operation, patterns: Iterable[Pattern]) -> Rewrite:
    """Tries the patterns until one matches, and returns its answer, which may have freed `op`."""
    answers = (_apply(each, op.opview, _PlainRewriter()) for each in patterns)
    return next((answer for answer in answers if answer is not None), None)


def by_root(patterns: Iterable[Pattern], context: ir.Context) -> dict[str, list[Pattern]]:
    """For the name of each op, its patterns in the order to try them."""
    patterns = list(patterns)
    for each in patterns:
        if not isinstance(each, Pattern):
            raise PassBugError(None, f"{describe(each)} is no pattern: declare it with @pattern")
    found: dict[str, list[Pattern]] = {}
    for each in sorted(patterns, key=lambda each: -each.benefit):
        for root in each.roots:
            if not (context.allow_unregistered_dialects or context.is_registered_operation(root)):
                raise PassBugError(None, f"pattern '{each.name}' matches '{root}', which is no op")
            found.setdefault(root, []).append(each)
    return found


def _replacement_values(answer: Any, op: AnyOp, name: str) -> list[Value]:
    """A rule's answer as one value for each result of `op`."""
    if isinstance(answer, ir.Operation | ir.OpView):
        answer = answer.results
    is_list = isinstance(answer, Iterable | Sequence)
    values = list(answer) if is_list else [answer]
    if not all(isinstance(value, ir.Value) for value in values):
        expected = "expected values, ERASE, MODIFIED or None"
        raise PassBugError(op, f"pattern '{name}' returned {describe(answer)}: {expected}")
    if len(values) != len(op.results):
        raise PassBugError(
            op,
            f"pattern '{name}' replaces the {len(op.results)} result(s) of "
            f"'{op.operation.name}' with {len(values)} value(s)",
        )
    return values


class _Driver:
    """Runs rules for a native driver, and keeps the first failure until that driver returns."""

    def __init__(self, patterns: Iterable[Pattern], *, verify: bool = False) -> None:
        self._patterns, self._verify = list(patterns), verify
        self._failure: BaseException | None = None
        self.last_applied = ""

    def patterns_in(
        self, context: ir.Context
    ) -> AbstractContextManager[rewrite.FrozenRewritePatternSet]:
        attempts: dict[str, list[Attempt]] = {
            root: [partial(self._attempt, each) for each in patterns]
            for root, patterns in by_root(self._patterns, context).items()
        }
        return pattern_set(context, attempts)

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _attempt(self, pattern: Pattern, op: ir.OpView, rewriter: rewrite.PatternRewriter) -> bool:
        if self._failure is not None:
            return False
        try:
            if _apply(pattern, op, rewriter, verify=self._verify) is None:
                return False
        except BaseException as error:
            self._failure = error
            return False
        self.last_applied = pattern.name
        return True


class _PlainRewriter:
    """Stands in for MLIR's where no native driver runs."""

    def erase_op(self, op: ir.Operation) -> None:
        erase_unchecked(op)

    def replace_op(self, op: ir.Operation, values: list[Value]) -> None:
        for result, value in zip(op.results, values, strict=True):
            result.replace_all_uses_with(value)
        erase_unchecked(op)


_Rewriter = rewrite.PatternRewriter | _PlainRewriter


def _apply(pattern: Pattern, op: ir.OpView, rewriter: _Rewriter, verify: bool = False) -> Rewrite:
    location = op.location
    token = running_pattern.set(pattern.name)
    try:
        with ir.InsertionPoint(op), location:
            answer = pattern.rule(op)
            if answer is None:
                return None
            if not isinstance(answer, InPlace):
                answer = _replacement_values(answer, op, pattern.name)
                if verify:
                    _verify(answer, op, pattern.name)
            _carry_out(answer, op, pattern.name, rewriter)
            return answer
    except Exception as error:
        failure = blame(location, f"pattern '{pattern.name}'", error, pattern.declared)
        raise failure from failure.__cause__
    finally:
        running_pattern.reset(token)


def _verify(values: list[Value], op: AnyOp, name: str) -> None:
    for built in filter(None, map(defining_op, values)):
        try:
            built.verify()
        except ir.MLIRError:  # type: ignore[attr-defined]
            raise PassBugError(op, f"pattern '{name}' builds an invalid '{built.name}'") from None


def _carry_out(answer: list[Value] | InPlace, op: AnyOp, name: str, rewriter: _Rewriter) -> None:
    if answer is MODIFIED:
        return
    if answer is ERASE:
        check_unused(op, f"pattern '{name}'")
        rewriter.erase_op(op.operation)
        return
    for result, value in zip(op.results, answer, strict=True):
        if value.type != result.type:
            message = f"replaces a result of type {result.type} with a value of type {value.type}"
            raise PassBugError(op, f"pattern '{name}' {message}")
        source = defining_op(value)
        is_own = value in list(op.results) or (
            len(op.regions) and not is_defined_outside(value, op)
        )
        if is_own or (source is not None and result in list(source.operands)):
            raise PassBugError(op, f"pattern '{name}' replaces an op with one of its own values")
    if len(op.regions):
        check_unused(op, f"pattern '{name}'", results_replaced=True)
    rewriter.replace_op(op.operation, answer)
