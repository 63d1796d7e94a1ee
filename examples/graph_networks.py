"""Trains a graph convolutional network and a graph attention network with PyTorch's autograd."""

from typing import Any

import numpy as np
import scipy.sparse
import torch

import passloom


def gcn(A: Any, X: Any, W1: Any, W2: Any) -> Any:
    """`A` is the normalised adjacency matrix. The features `X` may be sparse too."""
    return A @ (torch.relu(A @ (X @ W1)) @ W2)


@passloom.jit
def attend(A: Any, H: Any, to_score: Any, from_score: Any) -> Any:
    """`H` has the axes node, head and feature. Row i of `A` has ones for the nodes that i hears."""
    scores = A[:, :, None] * (to_score[:, None] + from_score)
    weights = passloom.softmax(np.where(scores > 0, scores, 0.2 * scores), axis=1)
    return np.einsum("ijh,jhf->ihf", weights, H)


def gat(A: Any, X: Any, W1: Any, a1: Any, W2: Any, a2: Any) -> Any:
    def layer(X: Any, W: Any, a: Any) -> Any:
        H = (X @ W).reshape(len(X), *a.shape[1:])
        return attend(A, H, (H * a[0]).sum(-1), (H * a[1]).sum(-1)).flatten(1)

    return layer(torch.nn.functional.elu(layer(X, W1, a1)), W2, a2)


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
