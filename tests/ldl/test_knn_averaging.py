"""Both ways that AA-kNN searches give the definition's result, ties included."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hashldl import KNeighborsLDL
from hashldl._rows import nearest
from samples import labelled_rows


@pytest.mark.parametrize("rows_per_corner", [1, 4096])
@pytest.mark.parametrize("step", [1, 1 / 64])
@pytest.mark.parametrize("k", [1, 7, 300])
def test_ties_share_the_remaining_weight(rows_per_corner, step, k, monkeypatch):
    monkeypatch.setattr(nearest, "_TREE_ROWS_PER_CORNER", rows_per_corner)
    X, D = labelled_rows(300, 3)
    X = np.round(X / step)
    distances = np.square(X[:50, None] - X).sum(axis=2)
    limit = np.sort(distances)[:, k - 1 : k]
    nearer, tied = distances < limit, distances == limit
    weights = nearer + tied * (k - nearer.sum(1, keepdims=True)) / tied.sum(1, keepdims=True)
    assert_allclose(KNeighborsLDL(k).fit(X * 0.1, D).predict(X[:50] * 0.1), weights @ D / k)
