"""Random expressions in random formats, with no fallback, against NumPy."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import passloom
from support.eager import compile_eagerly
from support.expressions import Tree, body_text, evaluate, may_be_stored, random_tree
from support.formats import ELEMENTS, FORMATS, random_array, rank_of, tensor_type
from support.gpu_schedules import with_random_schedule
from support.kernels import generic

SUBSCRIPTS = """
    i,i->i  i,i->  i,j->ij  ij,j->i  ij,i->j  ij->ji  ij->j  ij,ij->ij  ij,ji->ij  ij,ij->j
    ij,j->ij
    ij,ij,ij->ij  ij,ji,ij->ji  ij,ij,j->i  ij,jk->ik  ij,kj->ik  ji,jk->ik  ij,jk->ki  ij,jk,ik->
    ik,ij,jk->ik  ij,ik,jk->ij  ij,jk,k->i  ijk,ijk->ijk  ijk,kij->jik  ijk,k->ij  ijk,kl->ijl
    ijk,jl,kl->il  ijk,ij->k  ij,jk->ijk  ijkl,ijkl->ijkl  ijkl,jl->ik  ijk,kl->lkji  ijkl->lj
""".split()  # noqa: SIM905

# Blocks and n:m levels pad with zeros, and dense levels store them.
EXACT = {"csr", "csc", "dcsr", "dcsc", "coo", "coo-aos", "loose", "csf", "csf-kij", "coo3", "csf4"}
NOT_RESULTS = {"batch", "batch-csr", "batch2", "2:4"}


def pick_format(random, rank, excluded=()):
    names = [name for name in FORMATS if rank_of(name) == rank and name not in excluded]
    common = [name for name in names if name in EXACT | {"vector"}]
    choices = common if random.random() < 0.6 else names
    return str(random.choice(choices)) if rank and random.random() < 0.8 else None


def spread(array, term, loops):
    """`array` with one axis for each of `loops`."""
    present = [loop for loop in loops if loop in term]
    moved = np.einsum(f"{term}->{''.join(present)}", array)
    return moved[tuple(slice(None) if loop in term else None for loop in loops)]


def stored_positions(result):
    """The coordinates of the entries, in storage order."""
    if scipy.sparse.issparse(result):
        return list(zip(*result.tocoo().coords, strict=True))
    return list(zip(*result._entries()[0], strict=True))


def check_order(result, name):
    positions = stored_positions(result)
    assert len(set(positions)) == len(positions)
    if name in ("csr", "dcsr", "coo", "coo-aos", "loose", "csf", "coo3", "csf4", "vector"):
        assert positions == sorted(positions)
    if name in ("csc", "dcsc"):
        assert positions == sorted(positions, key=lambda at: at[::-1])


def check_random_kernel(seed, for_gpu=False):
    random = np.random.default_rng(seed)
    subscripts = SUBSCRIPTS[seed % len(SUBSCRIPTS)]
    *inputs, output = terms = subscripts.replace("->", ",").split(",")
    loops = list(dict.fromkeys(output + "".join(inputs)))
    element = str(random.choice([name for name in ELEMENTS if name != "f16"]))
    formats = [pick_format(random, len(term)) for term in inputs]
    formats.append(None if for_gpu else pick_format(random, len(output), NOT_RESULTS))
    leaves = "abcd"[: len(inputs)]
    term = random_tree(random, list(random.permutation(list(leaves))), element)
    width = int(random.choice([0, 32, 64]))
    types = [
        tensor_type([None] * len(each), element, name, width)
        for each, name in zip(terms, formats, strict=True)
    ]
    is_blank = random.random() < 0.7 and any(formats)  # A dense op must not read `tensor.empty`.
    body = body_text(Tree("+", "acc", term), element)
    source = generic(subscripts, types, element, body, blank=is_blank)
    threads = int(random.choice([1, 3]))
    # What the pass prints must mean the same when it is read back.
    if random.random() < 0.2 and not for_gpu:
        source = str(passloom.Pipeline(f"loom-sparsify{{threads={threads} grain=1}}").run(source))
    kernel = with_random_schedule(random, source) if for_gpu else compile_eagerly(source, threads)

    for density in (0.3, 0.1, 0.02, 1, 0):
        longest = 8 if len(loops) < 4 else 3
        sizes = {loop: 4 * int(random.integers(random.random() > 0.04, longest)) for loop in loops}
        arrays = [
            random_array(random, [sizes[loop] for loop in each], element, name, density)
            for each, name in zip(terms, formats, strict=True)
        ]
        result = kernel(*(array.copy() for array in arrays))

        def gathered(by_leaf, compute, sizes=sizes):
            leaf_values = map(spread, by_leaf, inputs, itertools.repeat(loops))
            full = compute(term, dict(zip(leaves, leaf_values, strict=True)))
            full = np.broadcast_to(full, [sizes[loop] for loop in loops])
            return full.sum(tuple(range(len(output), len(loops))), full.dtype)

        start = np.zeros_like(arrays[-1]) if is_blank else arrays[-1]
        dense = result.toarray() if formats[-1] else result
        expected = np.asarray(start + gathered(arrays[:-1], evaluate))
        np.testing.assert_array_equal(dense, expected, source, strict=True)
        if formats[-1]:
            check_order(result, formats[-1])
        if set(formats) <= EXACT | {"vector"}:
            stored = [array != 0 for array in arrays[:-1]]
            masks = [
                spread(s, t, output)
                for s, t in zip(stored, inputs, strict=True)
                if set(t) == set(output)
            ]
            allowed = np.logical_or.reduce([gathered(stored, may_be_stored), start != 0, *masks])
            assert all(allowed[at] for at in stored_positions(result)), source


@pytest.mark.parametrize("seed", range(2 * len(SUBSCRIPTS)))
def test_random_kernel(seed):
    check_random_kernel(seed)


@pytest.mark.parametrize("seed", range(len(SUBSCRIPTS)))
def test_random_kernel_with_a_gpu_schedule(seed):
    check_random_kernel(seed, for_gpu=True)
