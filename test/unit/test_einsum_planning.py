"""How einsum splits a contraction into loop nests. Nothing here builds IR."""

import itertools
import string

import pytest

from passloom.array.planner.estimates import Factor
from passloom.array.planner.products import plan, plan_on_gpu

SIZE = 10**6


def planned(subscripts, sparse, sizes=None, stores_zeros=False, planner=plan):
    """The plan as text. `sparse` gives entry counts by operand; capitals are compressed levels."""
    inputs, output = subscripts.split("->")
    terms = inputs.split(",")
    factors = [
        Factor(term, term, sparse[number]) if number in sparse else Factor(term)
        for number, term in enumerate(terms)
    ]
    sizes = dict.fromkeys(string.ascii_lowercase, SIZE) | (sizes or {})

    def spelled(step):
        if isinstance(step, int):
            return terms[step]
        labels = "".join(each.upper() if each in step.compressed else each for each in step.labels)
        labels = labels if step.model is None else f"as {step.model}"
        return f"({','.join(map(spelled, step.inputs))}->{labels})"

    return spelled(planner(factors, output, sizes, stores_zeros))[1:-1]


@pytest.mark.parametrize(
    ("subscripts", "sparse"),
    [
        ("ij,ik,jk->ij", [0]),
        ("ijl,jk,lk->ik", [0]),
        ("ij,jk,ik->", [0, 1, 2]),
        ("ij,jk,ik->ik", [0, 1, 2]),
        ("i,ij,j->ij", [1]),
        ("i,ij,j->", [1]),
        ("ij,ij,ij->ij", [0, 1, 2]),
        ("ij,i->i", [0]),
    ],
)
def test_one_nest_where_that_is_no_worse(subscripts, sparse):
    for entries, rank in itertools.product([0, 10, SIZE, 100 * SIZE], [1, 32, SIZE]):
        assert planned(subscripts, dict.fromkeys(sparse, entries), {"k": rank}) == subscripts


@pytest.mark.parametrize(
    ("subscripts", "sparse", "sizes", "expected"),
    [
        ("ij,jk,k->i", [0, 1], {}, "ij,(jk,k->j)->i"),
        ("i,ij,jk->k", [1, 2], {}, "(i,ij->j),jk->k"),
        ("ij,jk,kl->il", [0, 1], {"l": 32}, "ij,(jk,kl->jl)->il"),
        ("ij,jk,kl->il", [0, 1, 2], {}, "(ij,jk->iK),kl->il"),
        ("ji,kj,lk->il", [0, 1, 2], {}, "(ji,kj->kI),lk->il"),
        ("ij,jk,kl->il", [], {"j": 8, "l": 8}, "ij,(jk,kl->jl)->il"),
        ("ij,jk->k", [0, 1], {}, "(ij->j),jk->k"),
        ("ij,kl->", [0, 1], {}, "ij,(kl->)->"),
        # Two sampled products, never the dense product of either pair.
        ("ij,ik,jk,il,jl->ij", [0], {"k": 32, "l": 32}, "(ij,ik,jk->iJ),il,jl->ij"),
        # An intersection is made once, not again for each column.
        ("ij,ij,jk->ik", [0, 1], {"k": 32}, "(ij,ij->iJ),jk->ik"),
    ],
)
def test_several_nests_where_one_would_repeat_work(subscripts, sparse, sizes, expected):
    assert planned(subscripts, dict.fromkeys(sparse, 10 * SIZE), sizes) == expected


@pytest.mark.parametrize(
    ("subscripts", "sparse", "sizes", "expected"),
    [
        ("ij,jk,k->i", [0, 1], {}, "ij,(jk,k->j)->i"),
        ("ij,ik,jk,jl->il", [0], {"k": 32, "l": 32}, "(ij,ik,jk->as 0),jl->il"),
        ("ij,jk,kl,il->", [0, 1, 2, 3], {"k": 8}, "ij,jk,(kl,il->ki)->"),
        ("ij,jk,kl,il->", [0, 1, 2, 3], {}, "ij,jk,kl,il->"),
    ],
)
def test_a_gpu_builds_no_new_pattern(subscripts, sparse, sizes, expected):
    entries = dict.fromkeys(sparse, 2 * SIZE)
    assert planned(subscripts, entries, sizes, planner=plan_on_gpu) == expected


def test_the_order_follows_the_entry_counts():
    assert planned("ij,jk,kl->il", {0: 5, 1: SIZE, 2: SIZE}) == "(ij,jk->iK),kl->il"
    assert planned("ij,jk,kl->il", {0: SIZE, 1: SIZE, 2: 5}) == "ij,(jk,kl->jL)->il"


def test_few_entries_may_still_crowd_into_one_row():
    assert planned("ij,jk,k->i", dict.fromkeys([0, 1], SIZE // 100)) == "ij,(jk,k->j)->i"


def test_no_intermediate_is_larger_than_hypersparse_operands():
    huge, few = dict.fromkeys("ijkl", 10**12), dict.fromkeys(range(3), 10**7)
    assert planned("ij,jk,kl->il", few, huge) == "(ij,jk->IK),kl->il"
    assert planned("ij,jk->k", {0: 100, 1: 100}, huge) == "(ij->J),jk->k"


def test_a_sparse_vector_stays_sparse_on_the_way_to_a_sparse_result():
    entries = {0: 3, 1: 10 * SIZE, 2: 10 * SIZE}
    assert planned("i,ij,jk->k", entries, stores_zeros=True) == "(i,ij->J),jk->k"


def test_a_sparse_intermediate_has_a_sparse_input():
    found = planned("im,ijk,l,jl->k", {0: SIZE, 2: 10, 3: 10})
    assert found == "((im->I),(l,jl->J)->iJ),ijk->k"


def test_a_long_chain_is_applied_to_its_vector():
    letters = string.ascii_lowercase
    matrices = [a + b for a, b in itertools.pairwise(letters)]
    expected = "yz,z->y"
    for matrix in reversed(matrices[:-1]):
        expected = f"{matrix},({expected})->{matrix[0]}"
    assert planned(f"{','.join(matrices)},z->a", dict.fromkeys(range(25), 10 * SIZE)) == expected
