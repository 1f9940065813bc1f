"""Kernel ridge regression and multi-output SVR by their definitions, in float64 NumPy."""

import numpy as np


def exact_ridge(K, targets, ridge, queries):
    """Predict from the kernel values `queries`. Adding 1 to the kernel gives an intercept."""
    return (queries + 1) @ np.linalg.solve(K + 1 + ridge * np.eye(len(K)), targets)


def nystroem_ridge(K, among_anchors, targets, ridge, queries):
    mean, target_mean = K.mean(axis=0), targets.mean(axis=0)
    system = (K - mean).T @ (K - mean) + ridge * among_anchors
    return (queries - mean) @ np.linalg.solve(system, (K - mean).T @ targets) + target_mean


def multi_output_svr(K, targets, C, epsilon):
    """The fitted values, by damped iteratively reweighted least squares."""
    K, weights = K + 1, np.zeros_like(targets)
    for _ in range(300):
        norms = np.linalg.norm(targets - K @ weights, axis=1)
        pulls = 2 * C * (1 - epsilon / norms).clip(0)[:, None]
        weights += 0.1 * (np.linalg.solve(pulls * K + np.eye(len(K)), pulls * targets) - weights)
    return K @ weights


def cpnn_loss(X, D, log_prior, network):
    """The mean cross-entropy. The network's rows are its input, label and output weights."""
    labels = np.linspace(-1, 1, D.shape[1])
    hidden = np.tanh((X @ network[:-2])[:, None] + labels[:, None] * network[-2])
    logits = hidden @ network[-1] + log_prior
    return -np.sum(D * (logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))) / len(X)
