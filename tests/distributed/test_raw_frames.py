import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hashldl
from hashldl import DBCLDL, SGH, TwoStepLDL, metrics
from hashldl._encoding import encoder

dask_distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
distributed = hashldl.distributed

N_ROWS = 600
random = np.random.default_rng(0)
WORDS = ["".join(letters) for letters in random.choice([*"abcdefghijklmnop"], (150, 6))]
MOODS = random.integers(2, size=N_ROWS)
TABLE = pd.DataFrame(
    {
        "region": random.choice(["north", "coast", "hills"], N_ROWS),
        "income": np.where(np.arange(N_ROWS) > 580, np.nan, random.normal(size=N_ROWS)),
        "day": np.datetime64("2024-01-01") + random.integers(365, size=N_ROWS).astype("m8[D]"),
        "postcode": np.sort(random.choice(["10", "20", "30"], N_ROWS)),
        "note": [" ".join([*random.choice(WORDS, 4), ("awful", "lovely")[i]]) for i in MOODS],
        "short": [" ".join([*random.choice(WORDS[:20], 4), ("no", "yes")[i]]) for i in MOODS],
    }
)
YES = 0.1 + 0.3 * (TABLE.region == "coast") + 0.2 * (TABLE.income > 0) + 0.3 * MOODS
D = np.column_stack([YES, 1 - YES])
MIXED = ["region", "income", "day", "postcode"]


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "protocol": "tcp://"}
    with dask_distributed.Client(dashboard_address=None, host="127.0.0.1", **options) as client:
        yield client


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (TwoStepLDL, MIXED),
        (TwoStepLDL, ["income"]),
        (TwoStepLDL, [*MIXED, "note"]),
        (TwoStepLDL, "short"),
        (DBCLDL, [*MIXED, "note"]),
    ],
    ids=["mixed", "gaps in one part", "wide and sparse", "a sparse series", "projected"],
)
def test_a_raw_frame_gives_the_model_that_memory_does(model, columns, tmp_path):
    # Each partition gets its own levels, and one has no rows.
    frame = dd.from_pandas(TABLE.assign(n=range(N_ROWS)), 4).astype({"postcode": "category"})
    frame, kept = frame[~frame.n.between(150, 299)], np.r_[:150, 300:N_ROWS]
    table = TABLE.astype({"postcode": "category"})[columns].iloc[kept]
    expected = model(random_state=0).fit(table, D[kept])
    distributed.fit(model(random_state=0), frame[columns], D[kept]).save(tmp_path / "model")
    found = hashldl.load(tmp_path / "model")
    assert found.encoder_.kinds() == expected.encoder_.kinds()
    P = distributed.predict(found, frame[columns]).compute()
    assert_array_equal(P, found.predict(table))
    assert_allclose(P, expected.predict(table), atol=0.01)


def test_the_encoding_is_learned_from_rows_of_every_partition(monkeypatch):
    monkeypatch.setattr(encoder, "SAMPLE_ROWS", 100)
    frame = dd.from_pandas(TABLE[MIXED].astype({"postcode": "category"}), 4)
    model = distributed.fit(DBCLDL(random_state=0), frame, D)
    assert model.encoder_.columns[3].levels == ["10", "20", "30"]
    P = distributed.predict(model, frame[MIXED[::-1]]).compute()
    assert metrics.kl_divergence(D, P) < 0.7 * metrics.kl_divergence(D, 0 * D + D.mean(axis=0))


@pytest.mark.parametrize("n_sampled", [10, 500])
def test_a_bad_cell_is_named_by_its_row_in_the_whole_frame(monkeypatch, n_sampled):
    monkeypatch.setattr(encoder, "SAMPLE_ROWS", n_sampled)
    table = TABLE[MIXED].copy()
    table.loc[444, "income"] = np.inf
    with pytest.raises(ValueError, match=r"'income'.*infinity in row 444"):
        distributed.fit(DBCLDL(), dd.from_pandas(table, 4), D)


def test_a_hasher_refuses_a_raw_frame():
    with pytest.raises(ValueError, match="must be numeric"):
        distributed.fit(SGH(), dd.from_pandas(TABLE, 4))
