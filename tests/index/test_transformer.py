import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import hashldl
from hashldl import NeighborsTransformer
from hashldl.index import transformer

random = np.random.default_rng(0)
X = random.normal(size=(2000, 10)) @ random.normal(size=(10, 37))


@pytest.mark.parametrize("n_features", [2, 40])
@pytest.mark.parametrize("values_per_row", [0, 10**7], ids=["large", "small"])
def test_each_way_finds_the_neighbours_and_the_row_itself(n_features, values_per_row, monkeypatch):
    monkeypatch.setattr(transformer, "_VALUES_PER_INDEXED_ROW", values_per_row)
    random = np.random.default_rng(1)
    rows = random.normal(size=(10, n_features)).repeat(600, 0) + random.normal(
        0, 0.05, (6000, n_features)
    )
    rows[::7] = rows[0]
    model = NeighborsTransformer(n_bits=64, random_state=0)
    graph = model.fit_transform(rows)
    assert hasattr(model, "index_") == (n_features == 40 and values_per_row == 0)
    distances, ids = graph.data.reshape(-1, 6), graph.indices.reshape(-1, 6)
    assert_array_equal(ids[:, 0], np.arange(6000))
    assert_allclose(distances, np.linalg.norm(rows[ids] - rows[:, None], axis=2))
    assert (np.diff(np.sort(ids)) > 0).all()
    limits = KNeighborsTransformer().fit_transform(rows).data.reshape(-1, 6)[:, -1:]
    assert (distances <= limits + 1e-6).mean() >= 0.98


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("rerank", [None, 100])
def test_the_transformer_gives_scikit_learns_graph(mode, metric, rerank, tmp_path):
    model = NeighborsTransformer(mode=mode, metric=metric, n_bits=40, rerank=rerank, random_state=0)
    model.fit(X).save(tmp_path / "graph")
    assert model.transform(X[:0]).shape == (0, len(X))
    ours = hashldl.load(tmp_path / "graph").transform(X[:200])
    theirs = KNeighborsTransformer(mode=mode, metric=metric).fit(X).transform(X[:200])
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, atol=1e-5)


@parametrize_with_checks([NeighborsTransformer(), NeighborsTransformer(n_bits=8, rerank=100)])
def test_the_transformer_passes_scikit_learns_checks(estimator, check):
    check(estimator)
