"""Checks what MLIR's verifier cannot: what a dialect's classes demand, and the loop facts."""

import re
from collections.abc import Iterator
from typing import Any

from mlir import ir

from passloom_plugin.core import registry
from passloom_plugin.core.diagnostics import PassError, blaming
from passloom_plugin.core.traversal import blocks_of, ops_in, ops_of, values_defined_by
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.declaring.layouts import MalformedError
from passloom_plugin.dialects.declaring.loading import loaded_in
from passloom_plugin.dialects.declaring.members import objection
from passloom_plugin.dialects.declaring.subjects import parameters_of, parse_subject

_STRING = r'"(?:[^"\\]|\\.)*"'
_NAMES = re.compile(rf"{_STRING}|([!#]\w+\.\w+)")
_BRACKETS = re.compile(rf"{_STRING}|->|>=|<=|[<>]")


def verify(root: ir.Operation) -> None:
    """For IR that MLIR's verifier has passed. Raises PassError."""
    members = {
        name: member
        for dialect in loaded_in(root.context).values()
        for name, member in dialect.members.items()
    }
    ops = ops_in(root)
    with root.context:
        _check_subjects(ops, members, is_loaded=True)
        declared = [op for op in ops if op.name in members]
        for op in declared:
            _check_fields(op, members[op.name])
        # Only now, as a method may look at the ops around its own.
        for op in declared:
            _ask_op(op, members[op.name])
        for op in ops:
            if op.name in facts.BEARERS:
                facts.verify(op)


def explain(text: bytes) -> None:
    """Raises PassError if the fields of classes tell why MLIR refuses a source.

    IRDL's own messages name no field. So the source is read again, with no dialect to refuse it.
    """
    dialects = registry.users_dialects()
    members = {name: member for each in dialects for name, member in each.members.items()}
    context = ir.Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    with context, ir.Location.unknown():
        try:
            module = ir.Module.parse(text)
        except ir.MLIRError:  # type: ignore[attr-defined]
            return
        ops = ops_in(module.operation)
        _check_subjects(ops, members, is_loaded=False)
        for op in (op for op in ops if op.name in members):
            _check_fields(op, members[op.name])
            for block in blocks_of(op):
                if all(last.name in members for last in ops_of(block)[-1:]):
                    advice = "must end in a terminator, which IRDL cannot define: use 'gpu.yield'"
                    raise PassError(op, f"'{op.name}' has a block that {advice}")


def refuse_custom_syntax(text: bytes, context: ir.Context) -> None:
    """For a source that does not parse. On this mistake, MLIR gives no message at all."""
    dialects = "|".join(loaded_in(context))
    for number, line in enumerate(text.decode(errors="replace").splitlines(), 1):
        found = re.match(rf"\s*(?:%[^=]+=\s*)?((?:{dialects})\.\w+)(?!\w|\s*[=,}}])", line)
        if found and context.is_registered_operation(found[1]):
            location = ir.Location.file("-", number, found.start(1) + 1, context)
            spelling = f'"{found[1]}"(operands) {{attributes}} : (types) -> (types)'
            raise PassError(location, f"'{found[1]}' has only the generic syntax: {spelling}")


def _check_fields(op: ir.Operation, cls: Any) -> None:
    try:
        cls.definition.check(op)
    except MalformedError as error:
        raise PassError(op, f"'{op.name}' op {error}") from None


def _ask_op(op: ir.Operation, cls: Any) -> None:
    for name in ("verify", "verify_invariants"):  # The second is upstream's name.
        if getattr(cls, name, None) is not getattr(ir.OpView, name, None):
            method = getattr(op.opview, name)
            with op.location, blaming(op.location, f"'{name}' of '{op.name}'", method):
                if problem := objection(method):
                    raise PassError(op, f"'{op.name}' op {problem}")


def _check_subjects(ops: list[ir.Operation], members: dict[str, Any], *, is_loaded: bool) -> None:
    """Users' types and attributes, also inside others. Ours are checked where they are read."""
    classes = {k: cls for k, cls in members.items() if k[0] in "!#" and not registry.is_ours(cls)}
    seen: set[object] = set()
    for op in ops if classes else ():
        for subject in _subjects_of(op):
            if subject not in seen:
                seen.add(subject)
                for name, text in _mentions(str(subject)):
                    if name in classes:
                        _check_subject(op, text, classes[name], is_loaded)


def _check_subject(op: ir.Operation, text: str, cls: Any, is_loaded: bool) -> None:
    subject = parse_subject(text)
    problem = cls.definition.problem_with(parameters_of(subject))
    if is_loaded and not problem and hasattr(cls, "verify"):
        with op.location, blaming(op.location, f"'verify' of '{text}'", cls.verify):
            problem = objection(cls(subject).verify)
    if problem:
        raise PassError(op, f"'{text}' {problem}")


def _subjects_of(op: ir.Operation) -> Iterator[ir.Type | ir.Attribute]:
    yield from (value.type for value in values_defined_by(op))
    if not op.name.endswith((".constant", ".global")):  # Their values may be huge.
        yield from (op.attributes[name] for name in op.attributes)


def _mentions(text: str) -> Iterator[tuple[str, str]]:
    """The name and the whole text of each dialect's type or attribute in `text`."""
    for found in filter(lambda each: each[1], _NAMES.finditer(text)):
        end, depth = found.end(), 0
        for bracket in _BRACKETS.finditer(text, end) if text.startswith("<", end) else ():
            depth += {"<": 1, ">": -1}.get(bracket[0], 0)
            if depth == 0:
                end = bracket.end()
                break
        yield found[1], text[found.start() : end]
