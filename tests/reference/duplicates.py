"""Pairs and groups from the whole matrix of distances."""

import numpy as np


def pairs(matrix, radius):
    first, second = np.nonzero(np.triu(matrix <= radius, 1))
    return first, second, matrix[first, second]


def leaders(matrix, radius, method):
    close = (matrix <= radius) | np.eye(len(matrix), dtype=bool)
    order = np.arange(len(matrix))
    if method == "butina":
        order = np.argsort(close.sum(axis=1), kind="stable")[::-1]
    leader_of = np.full(len(matrix), -1)
    for leader in order:
        reached = [leader] if leader_of[leader] < 0 else []
        while len(reached):
            reached = np.flatnonzero(close[reached].any(axis=0) & (leader_of < 0))
            leader_of[reached] = leader
            reached = reached if method == "components" else []
    return leader_of


def vector_distances(X, metric):
    X = X.astype(np.float64)
    if metric == "inner_product":
        return -X @ X.T
    if metric == "cosine":
        X = X / np.linalg.norm(X, axis=1, keepdims=True)
        return 1 - X @ X.T
    return np.array([np.linalg.norm(X - row, axis=1) for row in X]).reshape(len(X), len(X))
