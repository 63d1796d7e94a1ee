"""Finds the variant of a kernel that reads the formats which `format="auto"` has chosen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from passloom.runtime.kernel import Kernel
from passloom.runtime.signature import Signature
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.levels.slices import FEW_COLUMNS


class Tuning(NamedTuple):
    formats: tuple[tuple[int, Encoding], ...] = ()
    """The numbers of some arguments, each with its second format."""
    columns: int = 0
    """A product with a dense matrix reads those only if that has so many columns."""


class Variants:
    def __init__(
        self, signature: Signature, tunable: Mapping[int, bool], compile: Callable[[Tuning], Kernel]
    ) -> None:
        """`tunable` says of each argument whether some product with it has no dense columns."""
        self._tunable, self._compile = tunable, compile
        self._matrices = [
            each.number
            for each in signature.parameters
            if not each.type.encoding and len(each.type.shape or ()) == 2
        ]
        self.compiled: dict[tuple[Any, ...], Callable[..., Any] | None] = {}

    def __call__(self, arguments: Sequence[Any]) -> Callable[..., Any] | None:
        """None if the kernel itself serves best. Each call asks, so this avoids comprehensions."""
        key: tuple[Any, ...] = ()
        for number in self._tunable:
            choice = getattr(arguments[number], "_choice", None)
            if choice and choice.number:
                key += number, choice.number
        if not key:
            return None
        columns = self._few_columns(arguments) if self._matrices else 0
        if (key, columns) not in self.compiled:
            self.compiled[key, columns] = self._variant(key[::2], columns, arguments)
        return self.compiled[key, columns]

    def _few_columns(self, arguments: Sequence[Any]) -> int:
        for number in self._matrices:
            shape: Sequence[int] = getattr(arguments[number], "shape", ())
            if len(shape) == 2 and 0 < shape[1] <= FEW_COLUMNS:
                return shape[1]
        return 0

    def _variant(
        self, numbers: Sequence[int], columns: int, arguments: Sequence[Any]
    ) -> Callable[..., Any] | None:
        choices = {number: arguments[number]._choice for number in numbers}
        if any(columns > each.most_columns for each in choices.values()):
            columns = 0
        formats = tuple((n, c.encoding) for n, c in choices.items() if columns or self._tunable[n])
        return self._compile(Tuning(formats, columns)).__call__ if formats else None
