"""An index learns its codes when it has the rows for them, and again when they no longer suit."""

import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import hashldl
from hashldl import VectorIndex
from hashldl._saving import container
from hashldl.index import vector
from hashldl.index.growth import LearnedCells


def source(seed, n_rows, draw=0):
    mixing = np.random.default_rng(seed).normal(size=(10, 48))
    random = np.random.default_rng([seed, draw])
    return (random.normal(size=(n_rows, 10)) @ mixing + random.normal(0, 0.3, (n_rows, 48))).astype(
        "f4"
    )


X, Q = source(0, 20_000), source(0, 200, 1)


def recall_of(index, queries, rows, **options):
    true = np.argsort(cdist(queries, rows))[:, :10]
    ids = np.searchsorted(index.ids, index.search(queries, **options)[1])
    return (ids[:, :, None] == true[:, None]).sum() / true.size


@pytest.fixture
def learnings(monkeypatch):
    """Lists how many rows an index had each time that it learned."""
    sizes, learned = [], LearnedCells.learned

    def counted(contents, learning):
        sizes.append(contents.n_present)
        return learned(contents, learning)

    monkeypatch.setattr(LearnedCells, "learned", staticmethod(counted))
    return sizes


def built(rows, **options):
    index = VectorIndex(32, random_state=0, **options)
    index.add(rows)
    return index


def test_an_index_grown_from_one_row_is_as_good_as_one_built_at_once(learnings):
    index, start = VectorIndex(32, random_state=0).fit(X[:5]), 0
    for step in np.random.default_rng(0).integers(1, 101, 1000):
        if start < len(X):
            index.add(X[start : start + step])
            assert index.search(X[start], 1)[1].tolist() == [[start]]
            start += step
    assert 2 <= len(learnings) <= 3
    assert recall_of(index, Q, X) >= 0.98
    assert recall_of(index, Q, X, rerank=0) > recall_of(built(X), Q, X, rerank=0) - 0.05


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize(("n_distinct", "width"), [(1, 48), (2, 48), (9, 3), (5000, 1)])
def test_cells_are_learned_from_degenerate_rows(metric, n_distinct, width):
    rows = X[np.arange(5000) % n_distinct, :width]
    index = built(rows, metric=metric)
    expected = index.search(Q[:, :width], recall=1)[0]
    for rerank in (None, 4999):
        assert_allclose(index.search(Q[:, :width], rerank=rerank)[0], expected, atol=1e-12)
    assert np.isfinite(index.search(Q[:, :width], rerank=0)[0]).all()
    index.remove(index.ids[3:])
    assert index.search(Q[:, :width], rerank=1)[1].shape == (200, 3)


def test_a_small_index_is_exact():
    index = built(X[:300])
    index.add(X[:1] + 1e4)
    assert index.search(X[:1] + 1e4, 1)[1].tolist() == [[300]]
    assert_allclose(index.search(Q, recall=0.1)[0], np.sort(cdist(Q, X[:300]))[:, :10])


def test_codes_are_learned_again_when_the_rows_drift_and_not_otherwise(learnings):
    for seed, n_learnings in ((0, 1), (5, 2)):
        index, others = built(X), source(seed, 20_000, 2) + seed
        for part in np.split(others, 10):
            index.remove(index.ids[:2000])
            index.add(part)
        assert len(learnings) == n_learnings if seed == 0 else len(learnings) >= n_learnings
        assert recall_of(index, source(seed, 200, 3) + seed, others, rerank=60) > 0.9
        learnings.clear()


def test_searches_go_on_during_a_refit(monkeypatch):
    index, learned = built(X[:5000]), LearnedCells.learned
    expected, started, searched = (
        index.search(Q, allow=range(99)),
        threading.Event(),
        threading.Event(),
    )

    def slow(contents, learning):
        started.set()
        assert searched.wait(60)
        return learned(contents, learning)

    monkeypatch.setattr(LearnedCells, "learned", slow)
    with ThreadPoolExecutor(1) as pool:
        refit = pool.submit(index.refit)
        assert started.wait(60)
        assert_array_equal(index.search(Q, allow=range(99)), expected)
        assert_array_equal(index.get([3]), X[[3]])
        searched.set()
    assert refit.result() is index


def test_an_add_that_is_interrupted_while_learning_changes_nothing(monkeypatch):
    index = built(X[:4000])

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("hashldl.index.growth.Calibration.measured", interrupt)
        with pytest.raises(KeyboardInterrupt):
            index.add(X[10_000:11_000], np.arange(1000) - 5000)
    assert_array_equal(index.add(X[4000:5000]), np.arange(4000, 5000))
    assert -5000 not in index
    assert_array_equal(index.get(index.ids), X[:5000])


@pytest.mark.parametrize("mmap", [False, True])
def test_cells_survive_changes_and_saving(tmp_path, mmap):
    built(X[:6000]).save(tmp_path / "index")
    index = hashldl.load(tmp_path / "index", mmap=mmap)
    index.add(X[6000:6500])
    index.add(X[6500:6510])
    index.remove([3, 6001, 6505])
    index.save(tmp_path / "index")
    for each in (hashldl.load(tmp_path / "index", mmap=mmap), pickle.loads(pickle.dumps(index))):
        assert_array_equal(each.search(Q, rerank=0), index.search(Q, rerank=0))
        assert_array_equal(each.search(X[each.ids], 1, rerank=50)[1].ravel(), each.ids)


def test_a_large_index_without_cells_is_exact_until_learning_them_repays(learnings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(vector, "ROWS_FOR_CELLS", 10**6)
        index = VectorIndex(8, random_state=0).fit(X[:40])
        index.add(X[:6000])
    assert recall_of(index, Q, X[:6000]) == 1
    assert learnings == []
    index.search(X, 1)
    assert learnings == [6000]


def test_without_vectors_rows_are_held_until_there_are_enough_to_learn_from():
    index = VectorIndex(64, keep_vectors=False, random_state=0).fit(X[:5])
    index.add(X[:8000])
    assert recall_of(index, Q, X[:8000]) == 1
    with warnings.catch_warnings(action="error"):
        index.add(X[8000:9000])
        index.add(X[9000:10_000])
    assert 0.6 < recall_of(index, Q, X[:10_000]) < 1
    assert len(pickle.dumps(index)) < X[:1000].nbytes
    with pytest.warns(UserWarning, match="unlike those that the codes were learned from"):
        index.add(source(5, 100))
    for action in (index.refit, lambda: index.get([0]), lambda: index.search(Q, recall=1)):
        with pytest.raises(ValueError, match="keeps no vectors"):
            action()


@pytest.mark.parametrize("n_rows", [1, 200, 5000])
def test_no_stored_mean_gives_a_removed_row_back(n_rows, tmp_path):
    rows = X[:n_rows].astype(float)
    index = VectorIndex(32, random_state=0).fit(rows)
    index.add(rows)
    index.remove(0)
    index.save(tmp_path / "index")
    arrays = container.read(tmp_path / "index", mapped=False, verify=True)[2].values()
    means = [mean for mean in arrays if mean.shape == (48,)]
    guesses = [(mean, n_rows * mean - rows[1:].sum(axis=0)) for mean in means]
    if n_rows == 5000:
        coder = index._codes.coder
        centres = coder.centres / coder.scale + coder.mean
        cells = cdist(rows, centres).argmin(axis=1)
        fellows = rows[1:][cells[1:] == cells[0]]
        guesses.append([(len(fellows) + 1) * centres[cells[0]] - fellows.sum(axis=0)])
    assert bool(guesses) == (n_rows > 1)
    assert all(np.abs(guess - rows[0]).max() > 0.1 for pair in guesses for guess in pair)
