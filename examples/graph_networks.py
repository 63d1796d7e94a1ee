"""Trains a graph convolutional network and a graph attention network with PyTorch's autograd."""

from typing import Any

import numpy as np
import scipy.sparse
import torch

import passloom


def gcn(A: Any, X: Any, W1: Any, W2: Any) -> Any:
    """`A` is the normalised adjacency matrix. The features `X` may be sparse too."""
    return A @ (torch.relu(A @ (X @ W1)) @ W2)


def attend(A: Any, X: Any, W: Any, a: Any) -> Any:
    """Row i of `A` has ones for the nodes that i hears. `a` has the axes side, head and feature."""
    H = (X @ W).reshape(X.shape[0], *a.shape[1:])
    scores = A[:, :, None] * ((H * a[0]).sum(-1)[:, None] + (H * a[1]).sum(-1))
    weights = passloom.softmax(np.where(scores > 0, scores, 0.2 * scores), axis=1)
    return np.einsum("ijh,jhf->ihf", weights, H).reshape(X.shape[0], -1)


@passloom.jit(fixed_sizes=16)  # There are few heads and features.
def gat(A: Any, X: Any, W1: Any, a1: Any, W2: Any, a2: Any) -> Any:
    hidden = attend(A, X, W1, a1)
    return attend(A, np.maximum(hidden, 0) + np.exp(np.minimum(hidden, 0)) - 1, W2, a2)


def parameters(*shapes: tuple[int, ...]) -> list[Any]:
    return [(torch.randn(shape) / shape[0] ** 0.5).requires_grad_() for shape in shapes]


def train(model: Any, A: Any, X: Any, labels: Any, weights: list[Any], steps: int = 50) -> float:
    """Returns the share of the nodes that it then labels rightly."""
    optimizer = torch.optim.Adam(weights, lr=0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(A, X, *weights), labels).backward()
        optimizer.step()
    return float((model(A, X, *weights).argmax(1) == labels).float().mean())


def communities(size: int) -> tuple[Any, Any, Any]:
    """Three groups that link mostly among themselves, with features that hint at the group."""
    random, labels = np.random.default_rng(0), np.arange(size) % 3
    links = random.random((size, size)) < np.where(labels[:, None] == labels, 12, 1) / size
    A = passloom.tensor(
        scipy.sparse.csr_array(links | links.T | np.eye(size, dtype=bool), dtype="f4")
    )
    features = np.eye(8)[labels] + random.normal(size=(size, 8))
    return A, torch.tensor(features).float(), torch.tensor(labels)


if __name__ == "__main__":
    A, X, labels = communities(600)
    scale = A.sum(axis=1) ** -0.5
    print("GCN:", train(gcn, scale[:, None] * A * scale, X, labels, parameters((8, 16), (16, 3))))
    print("GAT:", train(gat, A, X, labels, parameters((8, 16), (2, 4, 4), (16, 3), (2, 1, 3))))
