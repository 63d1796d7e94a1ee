"""Small products of the kinds that a sparse library takes."""

import numpy as np

from support.formats import random_array, tensor_type
from support.kernels import generic, sum_of_products

SIZES = {"i": 7, "j": 5, "k": 3}
LAYOUTS = ["csr", "csc", "coo", "coo-aos"]
ELEMENTS = ["f32", "f64", "complex<f32>", "complex<f64>"]
INTO_DENSE = [
    *zip(["ij,j->i", "ij,i->j", "ij,jk->ik", "ij,ki->jk"], ELEMENTS, strict=True),
    ("ij,ki->kj", "f64"),
    ("ij,jk->ki", "complex<f32>"),
]
INTO_SPARSE = [
    *(
        (subscripts, [layout, None, None, layout])
        for subscripts in ("ij,ik,kj->ij", "ij,jk,ik->ij")
        for layout in LAYOUTS
    ),
    *(("ik,kj->ij", [layout] * 3) for layout in LAYOUTS),
    ("ik,kj->ij", ["coo", "csr", "csr"]),
    ("ki,kj->ij", ["csc", "csr", "coo"]),
]


def problem(subscripts, formats, element, width=32):
    random, terms = np.random.default_rng(0), subscripts.replace("->", ",").split(",")
    types = [
        tensor_type([None] * len(t), element, f, width) for t, f in zip(terms, formats, strict=True)
    ]
    arrays = [
        random_array(random, [SIZES[n] for n in t], element, f, 0.5)
        for t, f in zip(terms, formats, strict=True)
    ]
    return (
        generic(subscripts, types, element, sum_of_products(len(terms) - 1, element)),
        types,
        arrays,
    )


def into_empty(source, types):
    empty = f"""%c7 = arith.constant 7 : index
        %c5 = arith.constant 5 : index
        %empty = tensor.empty(%c7, %c5) : {types[-1]}
        %result = linalg"""
    return source.replace("outs(%init", "outs(%empty").replace("%result = linalg", empty)


def with_empty_rows(array):
    """It, a copy with empty rows, which is where COO and CSR differ most, and an empty one."""
    gapped = array.copy()
    gapped[[0, 2, -1]] = 0
    return array, gapped, 0 * array
