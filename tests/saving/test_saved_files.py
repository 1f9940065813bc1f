import json
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file

import hashldl
from hashldl import DBCLDL, HammingIndex, codes
from hashldl._saving import container
from hashldl.evaluation import METHODS, method
from samples import labelled_rows, random_bits

X, D = labelled_rows(12, 3, 2)
CODES = codes.pack(random_bits(5, 9))
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


@pytest.fixture(scope="module")
def model():
    return DBCLDL(n_bits=9, random_state=0).fit(X, D)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.hldl")
    return tmp_path / "model.hldl"


def with_header(path, change):
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + length])
    change(header)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data[8 + length :])


@pytest.mark.parametrize("name", ["with space.hldl", "modèle", "模型 (2).hldl", "x" * 250])
@pytest.mark.parametrize("mmap", [False, True])
def test_odd_paths(model, tmp_path, name, mmap):
    model.save(str(tmp_path / name))
    assert_array_equal(hashldl.load(tmp_path / name, mmap).predict(X), model.predict(X))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_safetensors_itself_reads_the_file(model, saved):
    assert any(np.array_equal(array, model.codes_) for array in load_file(saved).values())


def test_annotations_survive_and_stay_with_their_object(saved):
    loaded = hashldl.load(saved)
    loaded.annotations = {"id_column": "sku", "offsets": np.arange(3)}
    loaded.save(saved)
    assert hashldl.load(saved).annotations["offsets"].tolist() == [0, 1, 2]
    assert not DBCLDL().annotations


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        (1, [2.5, None, True], {"array": "0", "class": "LSH", "tuple": ()}),
        [2**80, float("inf"), "\ud800"],
        np.array([1 + 2j], np.complex64),
        np.array([["a", "bé"]]),
        np.array([[1, 2], None, (3,)], object),
        np.empty((0, 3), object),
        np.array(3, np.float16),
        np.arange(6).reshape(2, 3).T,
    ],
    ids=ascii,
)
def test_annotations_come_back_as_they_were(saved, value, mmap):
    loaded = hashldl.load(saved)
    loaded.annotations = {"value": value}
    loaded.save(saved)
    assert repr(hashldl.load(saved, mmap).annotations) == repr({"value": value})


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({1: "a"}, "must be text, not 1"),
        ([{("a",): 1}], "must be text"),
        (np.ones(2, np.complex128), "array of complex128"),
        (np.array(["2020-01-01"], "M8[ns]"), "array of datetime64"),
        (np.array([b"a"]), "array of .S1"),
        (np.zeros(2, "i4,f4"), "array of"),
        (np.ma.array([1, 2], mask=[0, 1]), "not MaskedArray"),
        (np.datetime64(1, "ns"), "not datetime64"),
        (np.timedelta64(1, "ns"), "not timedelta64"),
        (np.array([b"a"], object), "not bytes"),
        ({1}, "not set"),
        (1j, "not complex"),
        (endless(), "nested at most"),
        (np.empty((2**40, 0)), "impossible shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_annotations_are_refused_and_the_old_file_stays(saved, value, complaint):
    before, loaded = saved.read_bytes(), hashldl.load(saved)
    loaded.annotations = {"value": value}
    with pytest.raises((TypeError, ValueError), match=complaint):
        loaded.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("name", "value"), [("n_neighbors_", 13), ("shrinkage_", 2), ("mine_", 1), ("alpha", "big")]
)
def test_a_model_that_would_not_load_is_not_saved(saved, name, value):
    before, loaded = saved.read_bytes(), hashldl.load(saved)
    setattr(loaded, name, value)
    with pytest.raises(ValueError, match=f"cannot save .*{name}"):
        loaded.save(saved)
    assert saved.read_bytes() == before


def test_a_cut_at_any_byte(saved):
    for size in reversed(range(saved.stat().st_size)):
        os.truncate(saved, size)
        with pytest.raises(ValueError, match="cut short"):
            hashldl.load(saved, mmap=size % 2 == 0)


def test_a_flip_of_any_byte(saved):
    with saved.open("r+b", buffering=0) as file:
        for position, byte in enumerate(saved.read_bytes()):
            file.seek(position)
            file.write(bytes([byte ^ (1 << position % 8)]))
            with pytest.raises(ValueError, match=r"damaged|cut short|upgrade"):
                hashldl.load(saved, mmap=position % 3 == 0, verify=True)
            file.seek(position)
            file.write(bytes([byte]))
    hashldl.load(saved)


def test_a_huge_count(saved):
    def inflate(header):
        header["0"]["shape"] = [2**61]

    with_header(saved, inflate)
    with pytest.raises(ValueError, match="does not match its shape"):
        hashldl.load(saved)
    saved.write_bytes((2**61).to_bytes(8, "little") + b"{}")
    with pytest.raises(ValueError, match="header is damaged"):
        hashldl.load(saved)


def test_a_newer_version(saved):
    with_header(saved, lambda header: header["__metadata__"].update(hashldl_format="3"))
    with pytest.raises(ValueError, match=r"format version 3.*upgrade hashldl"):
        hashldl.load(saved)


def test_a_file_can_name_no_other_code(saved):
    _, description, arrays = container.read(saved, mapped=False, verify=True)
    container.write(saved, description | {"class": "os.system"}, arrays)
    with pytest.raises(ValueError, match=r"no class 'os\.system'"):
        hashldl.load(saved)
    description["fitted"]["__class__"] = 1
    container.write(saved, description, arrays)
    with pytest.raises(ValueError, match="unknown field '__class__'"):
        hashldl.load(saved)


def slots(node):
    """Every (container, key) in a description."""
    if isinstance(node, (dict, list)):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def small_index():
    index = HammingIndex(9)
    index.add(CODES, [4, 9, 2, 7, 1])
    return index


@pytest.fixture(scope="module")
def originals():
    vectors = hashldl.VectorIndex(8, random_state=0).fit(X)
    vectors.add(X)
    models = [method(name, n_bits=9, random_state=0).fit(X, D) for name in METHODS]
    return [small_index(), vectors, *models]


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    70,
    2**31,
    2**61,
    2**70,
    0.5,
    np.inf,
    "",
    [],
    {},
    {"array": "0"},
]
ODD_ARRAYS = [
    lambda a: a[:0],
    lambda a: a[1:],
    lambda a: a[..., :0],
    lambda a: a[..., 1:],
    lambda a: a.ravel(),
    lambda a: a[None],
    lambda a: np.resize(a, ()),
    lambda a: a.view(np.uint8),
    lambda a: np.full(a.shape, -1).astype(a.dtype),
    lambda a: np.empty((2**24, 0), a.dtype),
    lambda a: np.empty((0, 2**24), a.dtype),
]


def use(loaded):
    if hasattr(loaded, "predict"):
        return loaded.predict(X[:5])
    return loaded.search(CODES if isinstance(loaded, HammingIndex) else X[:5], 3)[1]


@settings(max_examples=200)
@given(data=st.data())
def test_fuzzed_files_with_true_checksums_cause_only_exceptions(originals, tmp_path, data):
    path = tmp_path / "fuzzed.hldl"
    data.draw(st.sampled_from(originals)).save(path)
    _, description, arrays = container.read(path, mapped=False, verify=True)
    if data.draw(st.booleans()):
        places = list(slots(description))
        node, key = places[data.draw(st.integers(0, len(places) - 1))]
        node[key] = data.draw(st.sampled_from(ODD_VALUES))
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        arrays[name] = data.draw(st.sampled_from(ODD_ARRAYS))(arrays[name])
    container.write(path, description, arrays)

    tracemalloc.start()
    try:
        loaded = hashldl.load(path, mmap=data.draw(st.booleans()))
    except container.FileFormatError:
        return
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10e6
    try:
        answer = use(loaded)
    except ValueError, RuntimeWarning:  # Numbers of the right shape can still overflow.
        return
    assert len(answer) == 5


SAVE_AN_INDEX = """
import os, resource, signal, sys
import numpy as np
from hashldl import HammingIndex
index = HammingIndex(64)
index.add(np.arange(50_000, dtype=np.uint64)[:, None])
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
index.save(sys.argv[1])
"""


@posix_only
@pytest.mark.parametrize("at_the_limit", ["SIG_IGN", "SIG_DFL"], ids=["disk full", "killed"])
def test_a_save_that_stops_midway_leaves_the_old_file(model, saved, at_the_limit):
    command = [sys.executable, "-c", SAVE_AN_INDEX, saved, at_the_limit]
    child = subprocess.run(command, capture_output=True, text=True)
    if at_the_limit == "SIG_IGN":
        assert f"OSError: cannot write {saved}" in child.stderr
        assert list(saved.parent.iterdir()) == [saved]
    else:
        assert child.returncode == -signal.SIGXFSZ
    assert_array_equal(hashldl.load(saved).predict(X), model.predict(X))


@posix_only
def test_saving_keeps_links_and_permissions(model, saved):
    saved.chmod(0o600)
    (link := saved.with_name("link")).symlink_to(saved)
    small_index().save(link)
    assert link.is_symlink()
    assert len(hashldl.load(saved)) == 5
    assert saved.stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_or_a_folder_as_target(model, tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        model.save(tmp_path / "absent" / "model.hldl")
    with pytest.raises(OSError, match="not a regular file"):
        model.save(tmp_path)
