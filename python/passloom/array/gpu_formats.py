"""Formats with which a GPU can give a sparse result: on an operand's pattern, or by cuSPARSE.

An operand that is declared in another format than its own is converted once, and keeps that form.
"""

from collections.abc import Sequence
from dataclasses import replace

from passloom.array.estimates import common, distinct
from passloom.array.terms import Term
from passloom_plugin.formats.encoding import Axis, Encoding


def first_spanning(terms: Sequence[Term], output: str) -> int | None:
    """A sparse operand with the labels of the result, which thus has no entry that it lacks."""
    spans = [each.encoding is not None and set(each.labels) == set(output) for each in terms]
    return spans.index(True) if any(spans) else None


def sharing_a_pattern(model: Term, result: Term) -> tuple[Term, Term]:
    """The operand takes the result's format, and the result its index widths."""
    assert model.encoding is not None and result.encoding is not None
    result = replace(result, encoding=replace(model.encoding, levels=result.encoding.levels))
    return _stored_like(result, model, result.storage_order), result


def for_the_library(terms: list[Term], result: Term) -> tuple[list[Term], Term, int]:
    """cuSPARSE multiplies two matrices of one format, dtype and index width."""
    assert result.encoding is not None
    encodings = [each.encoding for each in (*terms, result) if each.encoding]
    width = max(max(each.position_width, each.coordinate_width) for each in encodings)
    result = replace(result, encoding=Encoding(result.encoding.levels, width, width))
    if all(each.encoding and len(each.labels) == 2 for each in (*terms, result)):
        order = _chain(result.storage_order[0], [each.labels for each in terms])
        terms = [replace(_stored_like(result, each, order), dtype=result.dtype) for each in terms]
    return terms, result, width


def _chain(first: str, pairs: Sequence[str]) -> str:
    """All labels, in the order in which the pairs lead on from `first`."""
    order = first
    for _ in pairs:
        order = distinct(order + "".join(pair for pair in pairs if order[-1] in pair))
    return distinct(order + "".join(pairs))


def _stored_like(model: Term, term: Term, order: str) -> Term:
    """`term` in the levels and widths of `model`, with its labels stored in that order."""
    assert model.encoding is not None
    axes = (Axis(term.labels.index(label)) for label in common(order, term.labels))
    levels = (
        replace(each, axis=axis) for each, axis in zip(model.encoding.levels, axes, strict=True)
    )
    return replace(term, encoding=replace(model.encoding, levels=tuple(levels)))
