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
from passloom_plugin.core.diagnostics import PassBugError, PassError, blame
from passloom_plugin.core.erasure import check_unused, running_pattern
from passloom_plugin.core.pattern_sets import Attempt, pattern_set
from passloom_plugin.core.traversal import AnyOp, defining_op, is_defined_in, ops_in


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

    def given(self, *extra: object) -> "Pattern":
        """This pattern with more arguments for its rule, such as the options of the pass."""
        return replace(self, rule=lambda *arguments: self.rule(*arguments, *extra))


def pattern(*roots: str | type[Any], benefit: int = 1) -> Callable[[Rule], Pattern]:
    """Declares a rule for the ops with these names or classes."""
    names = tuple(root if isinstance(root, str) else root.OPERATION_NAME for root in roots)
    return lambda rule: Pattern(rule.__name__, names, rule, benefit)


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


def replacement_values(answer: Any, op: AnyOp, name: str) -> list[Value]:
    """A rule's answer as one value for each result of `op`."""
    if isinstance(answer, ir.Operation | ir.OpView):
        answer = answer.results
    is_list = isinstance(answer, Iterable | Sequence)
    values = list(answer) if is_list else [answer]
    if not all(isinstance(value, ir.Value) for value in values):
        raise PassBugError(
            op, f"pattern '{name}' returned {answer!r}: expected values, ERASE, MODIFIED or None"
        )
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
        attempts: dict[str, list[Attempt]] = {}
        for each in sorted(self._patterns, key=lambda each: -each.benefit):
            for root in each.roots:
                if not (
                    context.allow_unregistered_dialects or context.is_registered_operation(root)
                ):
                    raise PassBugError(
                        None, f"pattern '{each.name}' matches '{root}', which is no op"
                    )
                attempts.setdefault(root, []).append(partial(self._attempt, each))
        return pattern_set(context, attempts)

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _attempt(self, pattern: Pattern, op: ir.OpView, rewriter: rewrite.PatternRewriter) -> bool:
        if self._failure is not None:
            return False
        location = op.location
        token = running_pattern.set(pattern.name)
        try:
            with ir.InsertionPoint(op), location:
                answer = pattern.rule(op)
                if answer is None:
                    return False
                self.last_applied = pattern.name
                if self._verify and not isinstance(answer, InPlace):
                    _verify(replacement_values(answer, op, pattern.name), op, pattern.name)
                _carry_out(answer, op, pattern.name, rewriter)
                return True
        except PassError as error:
            self._failure = error
        except Exception as error:
            self._failure = blame(location, f"pattern '{pattern.name}'", error)
        except BaseException as error:
            self._failure = error
        finally:
            running_pattern.reset(token)
        return False


def _verify(values: list[Value], op: AnyOp, name: str) -> None:
    for built in filter(None, map(defining_op, values)):
        try:
            built.verify()
        except ir.MLIRError:  # type: ignore[attr-defined]
            raise PassBugError(op, f"pattern '{name}' builds an invalid '{built.name}'") from None


def _carry_out(answer: Rewrite, op: AnyOp, name: str, rewriter: rewrite.PatternRewriter) -> None:
    if answer is MODIFIED:
        return
    if answer is ERASE:
        check_unused(op, f"pattern '{name}'")
        rewriter.erase_op(op.operation)
        return
    values = replacement_values(answer, op, name)
    for result, value in zip(op.results, values, strict=True):
        if value.type != result.type:
            message = f"replaces a result of type {result.type} with a value of type {value.type}"
            raise PassBugError(op, f"pattern '{name}' {message}")
        source = defining_op(value)
        if is_defined_in(value, op) or (source is not None and result in list(source.operands)):
            raise PassBugError(op, f"pattern '{name}' replaces an op with one of its own values")
    if len(op.regions):
        check_unused(op, f"pattern '{name}'", results_replaced=True)
    rewriter.replace_op(op.operation, values)
