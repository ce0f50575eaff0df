"""Fit the few weights with which calibration and blends combine their evidence."""

import numpy as np


def fit_softmax(
    evidence: np.ndarray, right: np.ndarray, valid: np.ndarray, prior: np.ndarray, pull: float = 4.0
) -> np.ndarray:
    """The weights of (terms, rows, options) evidence that best predict the `right` options, drawn towards `prior`.

    Newton's method with backtracking. `einsum` keeps the sums independent of the BLAS library's threads.
    """
    # Options go before rows, since NumPy is slow along a short last axis.
    evidence, right = np.ascontiguousarray(evidence.transpose(0, 2, 1), float), np.ascontiguousarray(right.T, float)
    blocked, n_right = np.where(valid.T, 0, -1e9), right.sum(axis=0)
    observed = np.einsum("tor,or->t", evidence, right)

    def assess(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.einsum("t,tor->or", weights, evidence) + blocked
        logits -= logits.max(axis=0)
        powers = np.exp(logits)
        mass = powers.sum(axis=0)
        loss = (n_right * np.log(mass)).sum() - (right * logits).sum() + pull / 2 * ((weights - prior) ** 2).sum()
        return loss, powers / mass

    weights = prior.copy()
    loss, shares = assess(weights)
    for _ in range(50):
        means = np.einsum("tor,or->tr", evidence, shares)
        gradient = np.einsum("tr,r->t", means, n_right) - observed + pull * (weights - prior)
        spread = shares * n_right
        hessian = np.array([np.einsum("or,tor->t", term * spread, evidence) for term in evidence])
        hessian += pull * np.eye(len(prior)) - np.einsum("tr,ur->tu", means * n_right, means)
        step = np.linalg.solve(hessian, gradient)
        while (trial := assess(weights - step))[0] > loss and np.abs(step).max() > 1e-4:
            step /= 2
        weights, (loss, shares) = weights - step, trial
        if np.abs(step).max() < 0.01:
            break
    return weights.round(4)
