"""Pairs and groups as the indexes give them: by id, without removed rows, and checked."""

import numpy as np
import pytest

from hashldl import HammingIndex, VectorIndex, codes

# A chain: each row is 1 from the next, as a code and as a vector.
BITS = np.tri(6, dtype=bool)


@pytest.fixture(params=[list("fedcba"), [50, 40, 30, 20, 10, -1]], ids=["text", "integers"])
def ids(request):
    return request.param


@pytest.fixture(params=["codes", "vectors"])
def index(request, ids):
    index = HammingIndex(6) if request.param == "codes" else VectorIndex()
    assert [len(each) for each in (*index.pairs(1), *index.groups(1))] == [0] * 5
    index.add(codes.pack(BITS) if request.param == "codes" else BITS, ids)
    return index


def lists(arrays):
    return [array.tolist() for array in arrays]


def test_pairs_come_by_id_with_the_earlier_row_first(index, ids):
    assert lists(index.pairs(1)) == [ids[:-1], ids[1:], [1] * 5]
    assert lists(index.pairs(1, allow=ids[3:5], n_jobs=2)) == [ids[3:4], ids[4:5], [1]]
    index.add(index.get(ids[0]), ids[0], replace=True)
    index.remove(ids[2:5])
    assert lists(index.pairs(1)) == [ids[1:2], ids[:1], [1]]


def test_groups_come_by_id(index, ids):
    assert lists(index.groups(1)) == [ids, [ids[i] for i in (0, 0, 2, 2, 4, 4)]]
    assert lists(index.groups(1, "components")) == [ids, [ids[0]] * 6]
    assert lists(index.groups(1, allow=ids[1:3])) == [ids[1:3], [ids[1]] * 2]
    index.remove(ids[2])
    assert lists(index.groups(1, "components"))[1] == [ids[i] for i in (0, 0, 3, 3, 3)]


def test_bad_arguments_are_named(index):
    with pytest.raises(ValueError, match="radius must be finite and zero or more"):
        index.pairs(-1)
    with pytest.raises(ValueError, match="method must be one of"):
        index.groups(1, "single")


def test_vectors_must_be_kept_and_a_recall_must_be_a_share():
    with pytest.raises(ValueError, match="keeps no vectors"):
        VectorIndex(keep_vectors=False).pairs(1)
    with pytest.raises(ValueError, match="recall must be at most 1"):
        VectorIndex().groups(1, recall=99)
