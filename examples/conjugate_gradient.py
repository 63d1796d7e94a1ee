"""Conjugate gradient as one kernel, with a symmetric Gauss-Seidel preconditioner and without."""

from typing import Any

import numpy as np
import scipy.sparse

import passloom


@passloom.jit
def solve(A: Any, b: Any, tolerance: float, most_steps: int, gauss_seidel: bool = False) -> Any:
    """Returns x, and the number of steps that it took."""

    def precondition(r: Any) -> Any:
        if not gauss_seidel:
            return r
        forward = passloom.solve_triangular(np.tril(A), r)
        return passloom.solve_triangular(np.triu(A), A.diagonal() * forward, lower=False)

    def goes_on(state: Any) -> Any:
        *_, rr, steps = state
        return (rr > tolerance**2 * (b @ b)) & (steps < most_steps)

    def step(state: Any) -> Any:
        x, r, p, rz, _, steps = state
        Ap = A @ p
        alpha = rz / (p @ Ap)
        x, r = x + alpha * p, r - alpha * Ap
        rr, z = r @ r, precondition(r)
        new_rz = r @ z
        return x, r, z + new_rz / rz * p, new_rz, rr, steps + 1

    z = precondition(b)
    x, *_, steps = passloom.while_loop(goes_on, step, (np.zeros_like(b), b, z, b @ z, b @ b, 0))
    return x, steps


if __name__ == "__main__":
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(200, 200))
    A = passloom.tensor(scipy.sparse.kronsum(line, line), "auto")
    b = np.ones(len(A))
    for gauss_seidel in False, True:
        x, steps = solve(A, b, 1e-8, 1000, gauss_seidel)
        print(f"{gauss_seidel=}: {steps} steps leave {np.linalg.norm(A @ x - b):.1e}")
