"""The graph networks of the examples, in PyTorch alone."""

import warnings
from collections.abc import Callable
from typing import Any

import torch


def as_torch(matrix: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
        return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)


def gcn(matrix: Any) -> Callable[..., Any]:
    A = as_torch(matrix)
    return lambda X, W1, W2: A @ (torch.relu(A @ (X @ W1)) @ W2)


def gat(matrix: Any) -> Callable[..., Any]:
    """With one row of a dense tensor for each edge, as PyTorch Geometric has."""
    rows, columns = (torch.from_numpy(each).long() for each in matrix.tocoo().coords)

    def layer(X: Any, W: Any, a: Any) -> Any:
        H = (X @ W).reshape(X.shape[0], *a.shape[1:])
        to_score, from_score = (H * a[0]).sum(-1), (H * a[1]).sum(-1)
        scores = to_score.index_select(0, rows) + from_score.index_select(0, columns)
        scores, zeros = torch.nn.functional.leaky_relu(scores, 0.2), torch.zeros_like(to_score)
        places = rows[:, None].expand_as(scores)
        largest = zeros.scatter_reduce(0, places, scores.detach(), "amax", include_self=False)
        weights = (scores - largest.index_select(0, rows)).exp()
        weights = weights / zeros.index_add(0, rows, weights).index_select(0, rows)
        messages = weights[:, :, None] * H.index_select(0, columns)
        return torch.zeros_like(H).index_add(0, rows, messages).flatten(1)

    return lambda X, W1, a1, W2, a2: layer(torch.nn.functional.elu(layer(X, W1, a1)), W2, a2)
