"""Puts what a check found into words."""

import collections
from collections.abc import Container, Iterator, Mapping, Sequence

from passloom.check.baseline import Baseline, Case
from passloom.check.comparison import Observation
from passloom.check.execution import Fate, Stop
from passloom.check.judging import Judgement, Mismatch
from passloom.check.literals import args_line, spell
from passloom.check.sweeping import Swept
from passloom.check.transforming import SinglePass
from passloom.check.verdict import Kind, Verdict
from passloom.runtime.signature import Signature

_LONGEST_LINE = 1000
_LONGEST_HINT = 300


def different(suspects: Sequence[SinglePass], mismatch: Mismatch) -> Verdict:
    signature, case, difference = mismatch.baseline.signature, mismatch.case, mismatch.difference
    is_known = len(suspects) == 1
    culprit = suspects[0] if is_known else f"one of the passes from {suspects[0]} to {suspects[-1]}"
    details = [*_input(signature, case), *difference.details]
    if case.run.is_native:
        details.append("the original ran as native code, where undefined behaviour may go unseen")
    elif mismatch.is_native:
        details.append("the original was interpreted, and the result ran as native code")
    line = args_line(signature.name, case.input.arguments)
    if signature.parameters and len(line) < _LONGEST_HINT and not case.input.is_given:
        details.append(f"to keep this input, add the line: {line}")
    return Verdict(
        Kind.DIFFERENT,
        f"{culprit} {difference.effect}",
        tuple(details),
        difference.cause,
        suspects[0].name if is_known else None,
        signature.name,
        case.input.arguments,
    )


def removed(culprit: SinglePass, name: str) -> Verdict:
    summary = f"{culprit} removes or renames the public function @{name}"
    return Verdict(Kind.DIFFERENT, summary, (), "lost function", culprit.name, name)


def _input(signature: Signature, case: Case) -> Iterator[str]:
    if signature.parameters:
        yield f"input ({case.input.name}):"
    for parameter, value in zip(signature.parameters, case.input.arguments, strict=True):
        text = spell(value)
        text = (
            text if len(text) < _LONGEST_LINE else f"{text[:200]} ... (shape {list(value.shape)})"
        )
        yield f"  {parameter.name or parameter} = {text}"


def no_meaning(baseline: Baseline) -> str:
    """Why the original gives nothing to compare with."""
    case = [*baseline.skipped, *baseline.cases][0]
    assert isinstance(case.run, Stop)
    if case.run.fate is Fate.CANNOT_RUN:
        return f"the original cannot be interpreted, and {case.run.reason}"
    signature = baseline.signature
    if not signature.parameters:
        return f"the original {case.run.fate.value}:\n{case.run.reason}"
    lines = [f"the original finishes on no input; on this one it {case.run.fate.value}:"]
    lines += [case.run.reason, *_input(signature, case)]
    if not case.input.is_given:
        lines.append(_ask_for_arguments(signature))
    return "\n".join(lines)


def _ask_for_arguments(signature: Signature) -> str:
    return f"give it arguments that suit it, in a line '// ARGS: @{signature.name}(...)'"


def mostly_skipped(baseline: Baseline) -> str:
    count = len(baseline.cases) + len(baseline.skipped)
    lines = [f"{len(baseline.skipped)} of its {count} inputs were skipped:", *_skipped(baseline)]
    return "\n".join([*lines, _ask_for_arguments(baseline.signature)])


def _skipped(baseline: Baseline) -> list[str]:
    fates = collections.Counter(c.run.fate for c in baseline.skipped if isinstance(c.run, Stop))
    return [f"{count} on which the original {fate.value}" for fate, count in fates.items()]


def unknown(obstacles: Mapping[str, str]) -> Verdict:
    (name, reason), *others = obstacles.items()
    first, *details = reason.splitlines()
    details += [f"@{name}: {reason}" for name, reason in others]
    return Verdict(Kind.UNKNOWN, f"@{name}: {first}", tuple(details), "not run", entry=name)


def same(
    passes: Sequence[SinglePass],
    baselines: Sequence[Baseline],
    judgement: Judgement,
    swept: Mapping[str, Swept],
    obstacles: Mapping[str, str],
    with_floats: Container[str],
    *,
    changed: bool,
) -> Verdict:
    details = [
        _coverage(each, judgement, swept.get(each.signature.name, Swept()))
        for each in baselines
        if each.signature.name not in obstacles
    ]
    details += through_callers(obstacles)
    details += [f"{remark}: {example}" for remark, example in judgement.remarks.items()]
    details += _tolerances([each for each in baselines if each.signature.name in with_floats])
    return Verdict(Kind.SAME, kept(passes, changed=changed), tuple(details))


def through_callers(obstacles: Mapping[str, str]) -> Iterator[str]:
    for name, reason in obstacles.items():
        yield f"@{name}: only through its callers, as {reason.splitlines()[0].rstrip(':')}"


def kept(passes: Sequence[SinglePass], *, changed: bool) -> str:
    subject, s = (passes[0], "s") if len(passes) == 1 else (f"the {len(passes)} passes", "")
    summary = f"{subject} keep{s} the meaning of" if changed else f"{subject} change{s} nothing in"
    return f"{summary} the program"


def _tolerances(baselines: Sequence[Baseline]) -> Iterator[str]:
    names = collections.defaultdict(list)
    for each in baselines:
        names[str(each.tolerance)].append(f"@{each.signature.name}")
    for tolerance, functions in names.items():
        where = f" in {', '.join(functions)}" if len(names) > 1 else ""
        yield f"floats were compared {tolerance}{where}"


def _coverage(baseline: Baseline, judgement: Judgement, swept: Swept) -> str:
    count, threads = (
        len(baseline.cases) + swept.count,
        judgement.native.get(baseline.signature.name, 0),
    )
    runs = f"{count} input{'s' * (count > 1)}" if baseline.signature.parameters else "1 run"
    if swept.is_exhaustive:
        runs = f"all {swept.count} inputs on which it is defined"
    was_native = any(c.run.is_native for c in baseline.cases if isinstance(c.run, Observation))
    how = {
        (False, False): "interpreted",
        (False, True): "interpreted before and compiled after",
        (True, False): "compiled before and interpreted after",
        (True, True): "compiled",
    }[was_native, threads > 0]
    how += f", on up to {threads} threads" * (threads > 1)
    skipped = (f"; skipped {each}" for each in _skipped(baseline))
    return f"@{baseline.signature.name}: {runs}, {how}{''.join(skipped)}"
