import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from hashldl._base.matrices import as_floats
from hashldl._rows.sampling import find_inliers
from hashldl._rows.sparse import as_sparse_rows
from hashldl._rows.training_set import TrainingSet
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

    features, *beside = (
        da.from_array(values, ((1, 30, 19), -1)[: values.ndim])
        for values in (X, D, WEIGHTS, GROUPS)
    )
    with client_type(processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"):
        yield ClusterSet(features, *map(PartFutures.of, beside))


def test_take_keeps_each_row_with_its_distribution_weight_and_group(data):
    for rows in (np.array([49, 0, 31, 7, 7]), None):
        taken, chosen = data.take(rows), slice(None) if rows is None else rows
        assert_array_equal(as_floats(taken.features), X[chosen])
        assert_array_equal(taken.distributions, D[chosen])
        assert_array_equal(taken.weights, WEIGHTS[chosen])
        assert_array_equal(taken.groups, GROUPS[chosen])


def test_parts_cover_the_rows_once_and_get_their_own_results(data):
    def number_and_sum(part, n_threads):
        sums = [part.weights @ as_floats(part.features), part.distributions.sum(axis=0)]
        return part.first_row + np.arange(len(part)), sums

    numbers, sums = data.unzip(data.map(number_and_sum, n_threads=1))
    features, labels = data.reduce(sums)
    assert_allclose(features, WEIGHTS @ X)
    assert_allclose(labels / len(data), data.label_mean)
    shifted = data.map(lambda part, own, n_threads: own + part.groups, numbers, n_threads=1)
    assert_array_equal(data.gather(shifted), np.arange(50) + GROUPS)
    assert_array_equal(data.gather(numbers, np.array([40, 2])), [40, 2])


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_outliers_are_found_in_any_units_among_many_equal_rows(unit):
    rows = np.vstack([np.zeros((900, X.shape[1])), X, X[:1] * 1000]) * unit
    inliers, reach = find_inliers(rows, factor=4, quantile=0.9)
    assert np.flatnonzero(~inliers).tolist() == [950]
    assert reach / unit == pytest.approx(np.linalg.norm(X, axis=1).max())
