import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from hashldl._base.matrices import as_floats
from hashldl._rows.sampling import find_inliers
from hashldl._rows.sparse import as_sparse_rows
from hashldl._rows.training_set import Draw, TrainingSet
from samples import labelled_rows

X, D = labelled_rows(50)
WEIGHTS, GROUPS = np.linspace(1, 2, 50), np.arange(50) // 3


@pytest.fixture(scope="module", params=["dense", "sparse", "cluster"])
def data(request):
    if request.param != "cluster":
        features = X if request.param == "dense" else as_sparse_rows(scipy.sparse.coo_array(X))
        yield TrainingSet(features, D, WEIGHTS, GROUPS)
        return
    client_type = pytest.importorskip("distributed").Client
    import dask.array as da

    from hashldl.distributed.futures import PartFutures
    from hashldl.distributed.training_set import ClusterSet

    features = da.from_array(X, ((1, 30, 19), -1))
    with client_type(processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"):
        yield ClusterSet(PartFutures.of(features), X.shape[1]).labelled(D, WEIGHTS, GROUPS)


def test_take_keeps_each_row_with_its_distribution_weight_and_group(data):
    for rows in (np.array([49, 0, 31, 7, 7]), None):
        taken, chosen = data.take(rows), slice(None) if rows is None else rows
        assert_array_equal(as_floats(taken.features), X[chosen])
        assert_array_equal(taken.distributions, D[chosen])
        assert_array_equal(taken.weights, WEIGHTS[chosen])
        assert_array_equal(taken.groups, GROUPS[chosen])


@pytest.mark.parametrize("rows", [np.array([3, 7, 31, 49]), np.arange(50)])
def test_a_selection_is_a_set_of_its_own(data, rows):
    chosen = data.select(rows, lambda values: 2 * as_floats(values))
    assert_array_equal(as_floats(chosen.take().features), 2 * X[rows])
    assert_array_equal(chosen.column_summary(1)[2], 2 * X[rows].max(axis=0))
    assert_allclose(chosen.weights, WEIGHTS[rows] / WEIGHTS[rows].mean())
    groups = chosen.gather(chosen.map(lambda part, n_threads: part.groups, n_threads=1))
    assert_array_equal(groups, GROUPS[rows])


def test_folds_keep_groups_whole():
    folds = TrainingSet(X, groups=GROUPS).folds
    assert len(set(zip(GROUPS, folds, strict=True))) == len(set(GROUPS))
    assert np.bincount(folds).min() >= 8


def test_a_draw_favours_heavy_rows_and_still_stands_for_all():
    weights, values = np.where(np.arange(1000) % 10, 1.0, 30), np.arange(1000) % 10
    data, random = TrainingSet(np.zeros((1000, 1)), None, weights), np.random.default_rng(0)
    draws = [Draw(data, 500, random).first(200) for _ in range(100)]
    assert np.mean([np.mean(values[rows] == 0) for rows, _ in draws]) > 0.45
    means = [np.average(values[rows], weights=own) for rows, own in draws]
    assert np.mean(means) == pytest.approx(np.average(values, weights=weights), rel=0.03)


def test_parts_cover_the_rows_once_and_get_their_own_results(data):
    def number_and_sum(part, n_threads):
        sums = [part.weights @ as_floats(part.features), part.weights @ part.distributions]
        return part.first_row + np.arange(len(part)), sums

    numbers, sums = data.unzip(data.map(number_and_sum, n_threads=1))
    features, labels = data.reduce(sums)
    assert_allclose(features, WEIGHTS @ X)
    assert_allclose(labels / WEIGHTS.sum(), data.label_mean)
    shifted = data.map(lambda part, own, n_threads: own + part.groups, numbers, n_threads=1)
    assert_array_equal(data.gather(shifted), np.arange(50) + GROUPS)
    assert_array_equal(data.gather(numbers, np.array([40, 2])), [40, 2])


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_outliers_are_found_in_any_units_among_many_equal_rows(unit):
    rows = np.vstack([np.zeros((900, X.shape[1])), X, X[:1] * 1000]) * unit
    inliers, reach = find_inliers(rows, factor=4, quantile=0.9)
    assert np.flatnonzero(~inliers).tolist() == [950]
    assert reach / unit == pytest.approx(np.linalg.norm(X, axis=1).max())
