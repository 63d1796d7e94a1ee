"""A prefetch that a user's pass inserts changes neither the schedule nor the result."""

import logging
import re

import numpy as np
import pytest
from mlir import ir

import passloom
from passloom_plugin import Pass
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import create, integer_attr
from passloom_plugin.core.control import when
from passloom_plugin.core.traversal import enclosing, ops_in
from passloom_plugin.schedule.loops import For
from support.formats import random_array, tensor_type
from support.kernels import generic, sum_of_products

TO_LOOPS = "loom-sparsify,loom-iteration-to-scf"
SCHEDULE = (
    "loom-fuse-loops,convert-complex-to-standard,loom-explain-losses,loom-parallelize,"
    "loom-vectorize,loom-interleave"
)


class FetchAhead(Pass, name="test-fetch-ahead"):
    """Prefetches what each load of an innermost loop will read 8 iterations later."""

    is_conditional: bool = False

    def run(self, root):
        for load in ops_in(root, "memref.load"):
            if (op := enclosing(load, "scf.for")) and For(op).is_innermost:
                with ir.InsertionPoint(load):
                    self._fetch(For(op), *load.operands)

    def _fetch(self, loop, buffer, *indices):
        later = ix.add(loop.counter, 8)

        def fetch():
            create(
                "memref.prefetch",
                [buffer, *loop.values_at(indices, ix.minimum(later, ix.sub(loop.stop, 1)))],
                isWrite=ir.BoolAttr.get(False),
                localityHint=integer_attr(1, 32),
                isDataCache=ir.BoolAttr.get(True),
            )

        when(not self.is_conditional or ix.less(later, loop.stop), fetch)


def schedule_of(module):
    """Its tasks, and the types that its loops carry and that its vector accesses move."""
    ops = ops_in(module.operation, "func.func", "scf.for", "vector.load", "vector.store")
    return [(op.name, [str(each.type) for each in op.results]) for op in ops]


@pytest.mark.parametrize("is_conditional", [False, True])
@pytest.mark.parametrize(
    ("subscripts", "element", "vector"),
    [
        ("ij,j->i", "f64", "vector<4xf64>"),
        ("ij,jk->ik", "f64", "vector<32xf64>"),
        ("ij,jk->ik", "complex<f64>", "vector<16xf64>"),
        ("ij,ik->jk", "f32", "vector<32xf32>"),
        ("ij,ik,jk->ij", "f64", "vector<16xf64>"),
        ("ij->", "f64", "vector<16xf64>"),
    ],
)
def test_a_prefetch_costs_nothing(subscripts, element, vector, is_conditional, caplog):
    caplog.set_level(logging.WARNING, "passloom")
    terms = re.split(",|->", subscripts)
    formats = ["csr", *[None] * (len(terms) - 1)]
    types = [
        tensor_type([None] * len(term), element, name, 32)
        for term, name in zip(terms, formats, strict=True)
    ]
    source = generic(subscripts, types, element, sum_of_products(len(terms) - 1, element))
    fetching = str(
        passloom.Pipeline(TO_LOOPS, FetchAhead(is_conditional=is_conditional)).run(source)
    )
    scheduled = passloom.Pipeline(SCHEDULE).run(fetching)
    assert schedule_of(scheduled) == schedule_of(passloom.Pipeline(TO_LOOPS, SCHEDULE).run(source))
    assert all(each in str(scheduled) for each in ("loom.threads", vector, "locality<1>"))

    random, sizes = np.random.default_rng(0), {"i": 400, "j": 300, "k": 45}
    operands = [
        random_array(random, [sizes[loop] for loop in term], element, name)
        for term, name in zip(terms, formats, strict=True)
    ]
    result = passloom.compile(fetching, threads=2)(*operands)
    np.testing.assert_array_equal(result, operands[-1] + np.einsum(subscripts, *operands[:-1]))
    assert caplog.records == []
