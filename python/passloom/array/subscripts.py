"""Reads NumPy's einsum notation, and sizes its indices from the operands' shapes."""

import itertools
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from passloom_plugin.core.errors import PassloomError

Shape = tuple[int, ...]

_ELLIPSIS = "..."


@dataclass(frozen=True)
class Equation:
    """One character labels each axis. No ellipsis is left, and nothing is broadcast."""

    inputs: tuple[str, ...]
    output: str
    sizes: dict[str, int]

    @property
    def shape(self) -> Shape:
        return tuple(self.sizes[label] for label in self.output)


def unused_labels(taken: str) -> Iterator[str]:
    """Labels that no user can write."""
    return (label for label in map(chr, itertools.count(0x100)) if label not in taken)


def read_equation(subscripts: str, shapes: Sequence[Shape]) -> Equation:
    terms, output = _split(subscripts)
    if len(terms) != len(shapes):
        raise PassloomError(
            f"'{subscripts}' has subscripts for {len(terms)} operand(s), but got {len(shapes)}"
        )
    unused = unused_labels("")
    counts = list(map(_unnamed_axes, itertools.count(), terms, shapes))
    batch = "".join(itertools.islice(unused, max(counts)))
    inputs = [
        term.replace(_ELLIPSIS, batch[len(batch) - count :])
        for term, count in zip(terms, counts, strict=True)
    ]
    output = _output_labels(output, "".join(terms), batch)
    sizes = _label_sizes(inputs, shapes)

    def own_if_broadcast(label: str, size: int) -> str:
        # Summing over an axis of size 1 removes it, whatever the operand's format.
        if size != sizes[label]:
            sizes[label := next(unused)] = 1
        return label

    inputs = ["".join(map(own_if_broadcast, *each)) for each in zip(inputs, shapes, strict=True)]
    # Labels go by their first use, so that renamed subscripts share a kernel.
    names = dict(zip(dict.fromkeys("".join(inputs)), _plain_labels(), strict=False))
    rename = str.maketrans(names)
    sizes = {names[label]: sizes[label] for label in names}
    return Equation(
        tuple(each.translate(rename) for each in inputs), output.translate(rename), sizes
    )


def _plain_labels() -> Iterator[str]:
    return itertools.chain("ijklmnopqrstuvwxyz", unused_labels(""))


def _split(subscripts: str) -> tuple[list[str], str | None]:
    inputs, arrow, output = subscripts.partition("->")
    terms = inputs.split(",")
    names = [f"operand {number}" for number in range(len(terms))]
    for name, term in zip([*names, "the result"], [*terms, output], strict=True):
        if stray := re.search("[^a-zA-Z ]", term.replace(_ELLIPSIS, "", 1)):
            raise PassloomError(
                f"{name}: the subscripts '{term}' contain '{stray[0]}', "
                "but may hold only letters and one '...'"
            )
    return [term.replace(" ", "") for term in terms], output.replace(" ", "") if arrow else None


def _unnamed_axes(number: int, term: str, shape: Shape) -> int:
    """How many axes the term's ellipsis stands for."""
    count = len(shape) - len(term.replace(_ELLIPSIS, ""))
    if count < 0 or (count and _ELLIPSIS not in term):
        raise PassloomError(f"operand {number}: the subscripts '{term}' do not fit shape {shape}")
    return count


def _output_labels(output: str | None, inputs: str, batch: str) -> str:
    if output is None:
        letters = sorted(string.ascii_letters)
        return batch + "".join(letter for letter in letters if inputs.count(letter) == 1)
    for letter in output.replace(_ELLIPSIS, ""):
        if letter not in inputs:
            raise PassloomError(f"the result: no operand has the subscript '{letter}'")
        if output.count(letter) > 1:
            raise PassloomError(f"the result: the subscript '{letter}' is repeated")
    if batch and _ELLIPSIS not in output:
        raise PassloomError("the result: it needs '...' for the axes that the operands' '...' hold")
    return output.replace(_ELLIPSIS, batch)


def _label_sizes(inputs: Sequence[str], shapes: Sequence[Shape]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    sources: dict[str, int] = {}
    for number, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        for axis, (label, size) in enumerate(zip(labels, shape, strict=True)):
            if size != shape[labels.index(label)]:
                raise PassloomError(
                    f"operand {number}: '{label}' is repeated on axes of unequal size in {shape}"
                )
            if sizes.get(label, 1) == 1:
                sizes[label], sources[label] = size, number
            elif size not in (1, sizes[label]):
                raise PassloomError(
                    f"operand {number}: axis {axis} ('{label if label.isascii() else _ELLIPSIS}') "
                    f"has size {size}, but operand {sources[label]} gives it size {sizes[label]}"
                )
    return sizes
