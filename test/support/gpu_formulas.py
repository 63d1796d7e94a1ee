"""Formulas for generated GPU kernels, awkward data for them, and NumPy's answers."""

from dataclasses import dataclass, field

import numpy as np

from support.formats import ELEMENTS, tensor_type
from support.kernels import generic, reduction_of_sums, sum_of_products

MATRIX_FORMATS = ("csr", "csc", "coo", "dcsr", "bsr")
_INFINITY = {"f32": "0x7F800000", "f64": "0x7FF0000000000000"}
_BLOCK = (2, 4)


@dataclass(frozen=True)
class Formula:
    """The first operand is sparse. The last argument is the result's initial value."""

    subscripts: str
    format: str
    kind: str = "sum"
    """Or "max" over the first operand, absent zeros included, or "min-plus" over its entries."""
    element: str = "f32"
    on_pattern: bool = False
    others: tuple = field(default=())
    """The formats of further sparse operands, which follow the first."""

    def __str__(self):
        words = [self.subscripts.replace("->", "="), self.format, *self.others, self.kind]
        return "-".join([*filter(None, words), self.element, *["pattern"] * self.on_pattern])

    @property
    def terms(self):
        return self.subscripts.replace("->", ",").split(",")

    @property
    def formats(self):
        dense = [None] * (len(self.terms) - 2 - len(self.others))
        return [self.format, *self.others, *dense, self.format if self.on_pattern else None]

    @property
    def source(self):
        types = [
            tensor_type([None] * len(term), self.element, format, 32)
            for term, format in zip(self.terms, self.formats, strict=True)
        ]
        if self.kind == "min-plus":
            body = reduction_of_sums("arith.minimumf", _INFINITY[self.element])
        elif self.kind == "max":
            body = f"%r = arith.{'maximumf' if self.element[0] == 'f' else 'maxsi'} %acc, %a : TYPE"
        else:
            body = sum_of_products(len(types) - 1, self.element)
        return generic(self.subscripts, types, self.element, body, blank=self.on_pattern)

    def arguments(self, sizes, seed=0):
        """Small whole numbers, whose sums are exact in any order. `sizes` is by letter."""
        random, sizes = np.random.default_rng(seed), dict(sizes)
        if self.format == "bsr":
            for letter, block in zip(self.terms[0], _BLOCK, strict=True):
                sizes[letter] += -sizes[letter] % block
        arrays = []
        for term, format in zip(self.terms, self.formats, strict=True):
            shape = [sizes[letter] for letter in term]
            values = random.choice([-3, -2, -1, 1, 2, 3], shape)
            if self.element.startswith("complex"):
                values = values + 1j * random.integers(-3, 4, shape)
            stored = _pattern(random, shape, format) if format else True
            arrays.append(np.asarray(values * stored).astype(ELEMENTS[self.element]))
        return arrays

    def expected(self, arguments):
        *inputs, initial = arguments
        if self.kind == "sum":
            total = np.einsum(self.subscripts, *inputs)
            return total if self.on_pattern else initial + total
        loops = "".join(dict.fromkeys(self.terms[-1] + "".join(self.terms)))
        first, *others = (_aligned(*each, loops) for each in zip(inputs, self.terms, strict=False))
        summed = tuple(range(initial.ndim, len(loops)))
        if self.kind == "max":
            return np.maximum(initial, first.max(summed, initial=-100))
        sums = np.where(first != 0, first + others[0], np.inf)
        return np.minimum(initial, sums.min(summed, initial=np.inf))

    def check(self, kernel, sizes, seed=0):
        arguments = self.arguments(sizes, seed)
        found = kernel(*arguments)
        found = found.toarray() if hasattr(found, "toarray") else found
        np.testing.assert_array_equal(found, self.expected(arguments), f"{self} with {sizes}")


def _aligned(array, term, loops):
    ordered = np.einsum(f"{term}->{''.join(each for each in loops if each in term)}", array)
    return np.expand_dims(ordered, [at for at, each in enumerate(loops) if each not in term])


def _pattern(random, shape, format):
    """A third of the rows are empty, and one row and one column are full. Blocks have no holes."""
    block = _BLOCK if format == "bsr" else [1] * len(shape)
    shape = [size // side for size, side in zip(shape, block, strict=True)]
    stored = random.random(shape) < 3 / max(shape[-1], 6)
    if stored.size:
        stored[..., shape[-1] // 3] = True
        stored[random.random(shape[0]) < 1 / 3] = False
        stored[shape[0] // 2] = True
    return np.kron(stored, np.ones(block, bool))


def sizes_for(rows, columns):
    """With a hub row, with sizes that no block divides, and with each size 0 and 1 in turn."""
    odd = {"i": 5, "j": 7, "k": 3, "c": 6}
    hub = {"i": rows, "j": columns, "k": 9, "c": 5}
    wide = odd | {"k": 37, "c": 133}
    return [hub, wide, dict.fromkeys(odd, 1), *(odd | {letter: 0} for letter in odd)]


SPMV, SPMM, SDDMM, FUSED = "ij,j->i", "ij,jc->ic", "ij,ik,jk->ij", "ij,ik,jk,jc->ic"
MTTKRP = "ijk,jc,kc->ic"

FORMULAS = [
    *(Formula(each, format) for each in (SPMV, SPMM) for format in MATRIX_FORMATS),
    *(Formula(SDDMM, format, on_pattern=True) for format in MATRIX_FORMATS),
    *(Formula("ij->i", format, "max") for format in MATRIX_FORMATS),
    *(Formula(SPMV, format, "min-plus", "f64") for format in MATRIX_FORMATS),
    *(Formula("ij,i,j->", format, element="f64") for format in MATRIX_FORMATS),
    *(Formula("ij,i->j", format, element="f64") for format in ("coo", "dcsr", "bsr")),
    *(Formula(MTTKRP, format) for format in ("csf", "coo3")),
    Formula(FUSED, "csr"),
    Formula("ijk,k->ij", "csf"),
    Formula("ijk,j->ik", "csf", element="i32"),
    Formula("ij,cj->ci", "csr"),
    Formula("ij,ij->ij", "csr"),
    Formula("ij,ij->i", "csr", others=("dcsr",)),
    Formula("ij,jc->ic", "csr", others=("csr",)),
    Formula("ij->j", "csr", element="i64"),
    *(Formula(each, None) for each in (SPMV, SPMM, "ij,i->j", "j,j->", "ij->", "ij,j->ji")),
]
