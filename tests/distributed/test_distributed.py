import json
import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hashldl
from hashldl import (
    DBCLDL,
    ITQ,
    SGH,
    HammingIndex,
    KNeighborsLDL,
    TwoStepLDL,
    VectorIndex,
    codes,
    metrics,
)
from hashldl.cli import run
from samples import labelled_rows, random_bits

dask_distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
distributed = hashldl.distributed

X, D = labelled_rows(8000)
X, X_test, D, D_test = X[:6000], X[6000:], D[:6000], D[6000:]
CHUNKINGS = {"one": (6000,), "even": (1500,) * 4, "uneven": (0, 1, 2999, 0, 7, 2993, 0)}


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        dask_distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def chunked(values, lengths):
    return da.from_array(values, (lengths, *[-1] * (values.ndim - 1)))


def scores(model):
    return list(metrics.evaluate(D_test, model.predict(X_test)).values())


@pytest.mark.parametrize("chunking", CHUNKINGS)
@pytest.mark.parametrize("model", [DBCLDL(), TwoStepLDL(n_anchors=100)], ids=["dbc", "two-step"])
def test_a_fit_matches_the_one_in_memory(client, model, chunking):
    expected = scores(model.set_params(random_state=0).fit(X, D))
    rows = da.from_array(X, (CHUNKINGS[chunking], 5))
    fitted = distributed.fit(model, rows, da.from_array(D, (777, -1)))
    assert_allclose(scores(fitted), expected, atol=0.002)


@pytest.mark.parametrize("model", [DBCLDL(), TwoStepLDL(n_anchors=100)], ids=["dbc", "two-step"])
def test_votes_weights_groups_twins_and_wild_cells_match_memory(client, model):
    random, rows = np.random.default_rng(0), np.arange(6000) % 4500
    features, counts = X[rows], random.multinomial(random.integers(0, 9, 6000), D[rows])
    features[5, 2] = -1e6
    beside = counts, random.uniform(1, 2, 6000), rows // 50
    expected = model.set_params(random_state=0).fit(features, *beside).predict(X_test)
    n_repeats, lazy = model.n_repeats_, [chunked(each, 700) for each in beside]
    distributed.fit(model, chunked(features, CHUNKINGS["uneven"]), *lazy)
    assert model.n_repeats_ == n_repeats > 1000
    assert_array_equal(model.left_out_rows_, np.flatnonzero(counts.sum(axis=1) == 0))
    assert np.abs(model.predict(X_test) - expected).mean() < 0.002


def test_the_random_start_depends_on_the_row_and_not_the_chunk(client):
    model = DBCLDL(100, max_iter=1, random_state=0)
    expected = codes.unpack(model.fit(X, D).codes_, 100)
    distributed.fit(model, chunked(X, CHUNKINGS["uneven"]), D)
    assert (codes.unpack(model.codes_, 100) != expected).mean() < 1e-4


@pytest.mark.parametrize("hasher", [SGH(16, max_samples=2000), ITQ(8)], ids=["sampled", "whole"])
def test_hashers_fit_and_encode_lazily(client, hasher):
    expected = hasher.set_params(random_state=0).fit(X).transform(X)
    rows = chunked(X, CHUNKINGS["uneven"])
    lazy = distributed.transform(distributed.fit(hasher, rows), rows)
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), expected, strict=True)


def test_parts_are_spread_evenly_with_their_labels(client):
    from hashldl.distributed.futures import PartFutures

    def homes(values):
        parts = PartFutures.of(chunked(values, 500))
        dask_distributed.wait(parts.futures)
        return [client.who_has([future])[future.key][0] for future in parts.futures]

    client.run(lambda: hashldl.distributed and None)
    assert homes(X + 1) == homes(D + 1) == np.repeat(sorted(client.nthreads()), 6).tolist()


def test_parquet_and_zarr(client, tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    pytest.importorskip("zarr")
    table = pd.DataFrame(np.hstack([X, D]), columns=[*"abcdefghijkl", *"WXYZ"])
    frames.from_pandas(table, 3).to_parquet(tmp_path / "rows")
    chunked(X_test, 500).to_zarr(tmp_path / "queries")

    table = frames.read_parquet(tmp_path / "rows")
    model = distributed.fit(DBCLDL(random_state=0), table[[*"abcdefghijkl"]], table[[*"WXYZ"]])
    model.save(tmp_path / "model")
    predicted = distributed.predict(
        hashldl.load(tmp_path / "model"), da.from_zarr(tmp_path / "queries")
    )
    assert model.label_names_.tolist() == [*"WXYZ"]
    assert_array_equal(predicted, model.predict(pd.DataFrame(X_test, columns=[*"abcdefghijkl"])))
    with pytest.raises(ValueError, match="name or order"):
        distributed.predict(model, table[[*"bacdefghijkl"]])


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("own_ids", [False, True])
def test_a_sharded_search_equals_one_index(client, metric, own_ids):
    base, queries = codes.pack(random_bits(6000, 9)), codes.pack(random_bits(30, 9, 1))
    ids = np.random.default_rng(0).permutation(6000) * 3 if own_ids else None
    whole = HammingIndex(9, metric)
    whole.add(base, ids)
    sharded = distributed.ShardedIndex(chunked(base, CHUNKINGS["uneven"]), 9, metric, ids)
    assert len(sharded) == 6000
    for k, allow in [(1, None), (50, None), (7000, None), (20, range(0, 9000, 6))]:
        assert_array_equal(sharded.search(queries, k, allow), whole.search(queries, k, allow))
    for cap in (None, 12):
        found, expected = (each.radius_search(queries, 0.3, cap) for each in (sharded, whole))
        assert [[a.tolist() for a in half] for half in found] == [
            [a.tolist() for a in half] for half in expected
        ]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_shards_of_vectors_keep_the_promise(client, metric):
    random = np.random.default_rng(0)
    rows = random.normal(size=(40_200, 6)) @ random.normal(size=(6, 24))
    queries, base = rows[:200], rows[200:][rows[200:, 0].argsort()]  # No two shards are alike.
    whole = VectorIndex(metric=metric, n_bits=32)
    whole.add(base)
    sharded = distributed.ShardedIndex(chunked(base, (19_000, 0, 7, 20_993)), metric=metric)
    distances, ids = whole.search(queries, recall=1)
    assert_array_equal(sharded.search(queries, recall=1), (distances, ids))
    for recall in (0.9, 0.99):
        found = sharded.search(queries, recall=recall)[0]
        assert (found <= distances[:, -1:]).mean() >= recall - 0.01
    assert_array_equal(*(each.search(queries, allow=ids[0]) for each in (sharded, whole)))
    assert_array_equal(sharded.radius_search(queries[0], distances[0, -1])[1], ids[:1])
    with pytest.raises(ValueError, match="has 3 features, but the index takes 24"):
        sharded.search(queries[:, :3])
    with pytest.raises(ValueError, match="vectors a metric"):
        distributed.ShardedIndex(chunked(base, 1000))


def test_shards_take_text_ids(client):
    base, ids = codes.pack(random_bits(6000, 9)), [f"{i:05}" for i in range(6000)]
    whole = HammingIndex(9, "tanimoto")
    whole.add(base, ids)
    sharded = distributed.ShardedIndex(chunked(base, CHUNKINGS["uneven"]), 9, "tanimoto", ids)
    for allow in (None, ids[5000::7]):
        assert_array_equal(sharded.search(base[:5], 9, allow), whole.search(base[:5], 9, allow))


def test_errors_name_the_row_of_the_whole_array_and_change_nothing(client):
    model = DBCLDL(random_state=0).fit(X, D)
    before, bad_X, bad_D = scores(model), X.copy(), D.copy()
    bad_X[4321, 2], bad_D[5000] = np.nan, 3
    with pytest.raises(ValueError, match="NaN in row 4321"):
        distributed.fit(model, chunked(bad_X, 1000), D)
    with pytest.raises(ValueError, match="NaN in row 4321"):
        distributed.predict(model, chunked(bad_X, 1000)).compute()
    with pytest.raises(ValueError, match="row 5000 of y sums to 12"):
        distributed.fit(model, chunked(X, 1000), bad_D)
    with pytest.raises(ValueError, match="6,000 rows, but y has 5"):
        distributed.fit(model, X, D[:5])
    with pytest.raises(TypeError, match="cannot be fitted on a cluster"):
        distributed.fit(KNeighborsLDL(), X, D)
    with pytest.raises(ValueError, match="id 0 is given more than once"):
        distributed.ShardedIndex(chunked(codes.pack(X), 1000), 12, ids=np.arange(6000) % 5999)
    assert scores(model) == before


def test_the_command_line_trains_on_a_cluster(client, tmp_path, capsys, monkeypatch):
    fit, given = distributed.fit, []
    monkeypatch.setattr(distributed, "fit", lambda *a: given.append(a[1]) or fit(*a))
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "D.npy", D)
    arguments = ["train", tmp_path / "X.npy", "--labels-file", tmp_path / "D.npy", "-m", "dbc-ldl"]
    arguments += ["-o", tmp_path / "model.hldl", "--json", "--scheduler", client.scheduler.address]
    assert run(list(map(str, arguments))) == 0
    assert isinstance(given[0], da.Array)  # The workers map the file, so no features are sent.
    assert json.loads(capsys.readouterr().out)["rows"] == 6000
    expected = scores(DBCLDL(random_state=0).fit(X, D))
    assert_allclose(scores(hashldl.load(tmp_path / "model.hldl")), expected, atol=0.002)


def kill_a_busy_worker(client):
    held = client.has_what()
    address = max(held, key=lambda worker: len(held[worker]))
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)


def test_a_fit_survives_a_killed_worker(client, monkeypatch):
    expected = distributed.fit(DBCLDL(random_state=0), chunked(X, 500), D).codes_
    solver = hashldl.hashing._dbc_solver.DBCSolver
    solve, calls = solver._solve_projections, []

    def solve_and_kill(self):
        calls.append(self)
        if len(calls) == 3:
            kill_a_busy_worker(client)
        return solve(self)

    monkeypatch.setattr(solver, "_solve_projections", solve_and_kill)
    assert_array_equal(distributed.fit(DBCLDL(random_state=0), chunked(X, 500), D).codes_, expected)
    assert len(calls) == 4


def test_a_search_survives_a_killed_worker(client):
    client.wait_for_workers(2)
    base = codes.pack(random_bits(60_000, 256))
    whole, sharded = HammingIndex(256), distributed.ShardedIndex(chunked(base, 5000), 256)
    whole.add(base)
    killer = threading.Thread(target=kill_a_busy_worker, args=[client])
    killer.start()
    found = [sharded.search(base[:3000], 5)]
    killer.join()
    found.append(sharded.search(base[:3000], 5))
    assert_array_equal(found, [whole.search(base[:3000], 5)] * 2)
