"""With inf and NaN too, an einsum is the sum of its terms, whichever plan computes it."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse

import passloom

SUBSCRIPTS = [
    "ij,jk,k->i",
    "i,ij,jk->k",
    "ij,jk,kl->il",
    "ij,jk->k",
    "ij,ik,jk->ij",
    "ij,jk,ik->",
    "ij,jk,ik,il->il",
    "ij,j,ik,kl->il",
    "i,i,ij->ij",
    "ii,ij,j->i",
    "ijk,j,k->i",
    "ij,kl->",
]
NUMBERS = [1.0, 2, 3, 1, 2, 3, -1, -2, 0]
NOT_FINITE = [math.inf, math.inf, -math.inf, math.nan]
USED = 3  # Sparse operands have entries only this far along each axis, however long it is.


def sum_of_terms(terms, output, operands):
    """Each operand is a dict of its entries, and so is the result."""
    letters, result = sorted(set("".join(terms))), {}
    for point in itertools.product(range(USED), repeat=len(letters)):
        at = dict(zip(letters, point, strict=True))
        places = [tuple(at[letter] for letter in term) for term in terms]
        factors = [each.get(place) for each, place in zip(operands, places, strict=True)]
        if None not in factors:
            product = math.prod(factors)
            if isinstance(product, complex) and not np.isfinite(product):
                product = complex(math.nan, math.nan)
            place = tuple(at[letter] for letter in output)
            result[place] = result.get(place, 0) + product
    return result


def random_entries(random, places, dtype):
    values = random.choice(NUMBERS, len(places)).astype(dtype)
    if random.random() < 0.6:
        values[random.integers(len(values))] = random.choice(NOT_FINITE)
    return dict(zip(places, values.tolist(), strict=True))


def random_places(random, rank, format):
    places = list(itertools.product(range(USED), repeat=rank))
    count = len(places) if format == "dense" else len(places) // 2 + 1
    return [places[each] for each in random.permutation(len(places))[:count]]


def stored(entries, shape, format, dtype):
    values = np.array(list(entries.values()), dtype)
    array = scipy.sparse.coo_array((values, tuple(np.transpose(list(entries)))), shape)
    return array.toarray() if format == "dense" else array.asformat(format)


def random_format(random, rank):
    return str(random.choice(["csr", "csc", "coo"])) if rank == 2 else "coo"


@pytest.mark.parametrize("seed", range(len(SUBSCRIPTS)))
def test_einsum_is_the_sum_of_its_terms(seed):
    random = np.random.default_rng(seed)
    subscripts = SUBSCRIPTS[seed % len(SUBSCRIPTS)]
    *terms, output = subscripts.replace("->", ",").split(",")
    dtype = random.choice(["f8", "f8", "f4", "c16"])
    formats = ["dense" if random.random() < 0.25 else random_format(random, len(t)) for t in terms]
    in_dense = "".join(term for term, each in zip(terms, formats, strict=True) if each == "dense")
    option = random.choice(["", "format", "pattern"]) if output else ""
    result_format = random_format(random, len(output))

    for longest in USED, 300:  # The sizes choose the order, and the intermediates' formats.
        sizes = {letter: USED if letter in in_dense else longest for letter in "ijkl"}
        *shapes, shape = ([sizes[letter] for letter in term] for term in (*terms, output))
        for _ in range(20):
            operands = [
                random_entries(random, random_places(random, len(term), format), dtype)
                for term, format in zip(terms, formats, strict=True)
            ]
            sums, options = sum_of_terms(terms, output, operands), {}
            if option == "format":
                options = {"format": result_format}
            elif option == "pattern":
                mask = dict.fromkeys(random_places(random, len(output), result_format), 1)
                options = {"pattern": stored(mask, shape, result_format, "?")}
                sums = {place: each for place, each in sums.items() if place in mask}
            expected = np.zeros(shape, dtype)
            for place, each in sums.items():
                expected[place] = each

            arrays = map(stored, operands, shapes, formats, itertools.repeat(dtype))
            result = passloom.einsum(subscripts, *arrays, **options)

            actual = result.toarray() if options else result
            np.testing.assert_array_equal(actual.real, expected.real, repr(operands))
            np.testing.assert_array_equal(actual.imag, expected.imag, repr(operands))
