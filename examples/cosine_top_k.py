"""For each document, the most similar others by the cosine of their word counts."""

from typing import Any

import numpy as np
import scipy.sparse

import passloom


@passloom.jit
def nearest(queries: Any, documents: Any, k: int) -> Any:
    """Row i has the cosines of query i with its `k` nearest documents."""
    left, right = (1 / np.linalg.norm(each, axis=1) for each in (queries, documents))
    return passloom.top_k(left[:, None] * (queries @ documents.T) * right, k)


if __name__ == "__main__":
    counts = passloom.tensor(scipy.sparse.random_array((5000, 20_000), density=0.002, rng=0), "csr")
    first = nearest(counts[:100], counts, 3).tocsr()[[0]]
    print("Document 0 is nearest to", first.indices, "with the cosines", first.data.round(2))
