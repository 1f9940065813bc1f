import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hashldl
from hashldl import DBCLDL, LSH, metrics
from samples import labelled_rows

dask_distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
distributed = hashldl.distributed
frames = pytest.importorskip("hashldl.distributed.frames")

X, D = labelled_rows(2000)
F, L = [*"abcdefghijkl"], [*"WXYZ"]
TABLE = pd.DataFrame(np.hstack([X, D]), columns=F + L).assign(n=range(2000), note="x")
STEPS = {
    "disk": lambda frame: frame.shuffle("a", shuffle_method="disk"),
    "p2p and sample": lambda frame: frame.shuffle("a").sample(frac=0.9),
    "unseeded": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
    "nullable": lambda frame: frame.astype(dict.fromkeys(F + L, "Float64"))[frame["n"] > 5],
}


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "protocol": "tcp://"}
    with dask_distributed.Client(dashboard_address=None, host="127.0.0.1", **options) as client:
        yield client


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_features_and_labels_stay_together(client, step):
    frame = step(dd.from_pandas(TABLE, 5))
    model = distributed.fit(DBCLDL(random_state=0), frame[F] + 0 * frame[F].min(), frame[L])
    expected = DBCLDL(random_state=0).fit(X, D).predict(X)
    scores = [np.mean(metrics.intersection(D, P)) for P in (model.predict(TABLE[F]), expected)]
    assert scores[0] > scores[1] - 0.02


def test_selections_of_a_frame_have_the_same_rows(client):
    frame = STEPS["unseeded"](dd.from_pandas(TABLE, 5))
    first, second, other = frames.in_step(frame[["a", "n"]], frame["n"] * 2, None)
    assert_array_equal(first.compute()["n"] * 2, second.compute())
    assert other is None


def test_a_part_that_comes_back_in_another_order_is_refused():
    fingerprint = frames._fingerprint(TABLE)
    assert frames._unchanged(TABLE, fingerprint) is TABLE
    with pytest.raises(RuntimeError, match="other rows"):
        frames._unchanged(TABLE[::-1].reset_index(drop=True), fingerprint)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_arrays_from_a_shuffled_frame_need_it_persisted(client, method):
    frame = dd.from_pandas(TABLE, 5).shuffle("a", shuffle_method=method)
    hasher = LSH(256, random_state=0).fit(X)
    with pytest.raises(ValueError, match="persist"):
        distributed.fit(DBCLDL(), frame[F].values, frame[L].values)
    with pytest.raises(ValueError, match="persist"):
        distributed.ShardedIndex(distributed.transform(hasher, frame[F]), 256, ids=frame["n"])
    frame = frame.persist()
    index = distributed.ShardedIndex(distributed.transform(hasher, frame[F]), 256, ids=frame["n"])
    assert index.search(hasher.transform(X[:9]), 1)[1].ravel().tolist() == list(range(9))
