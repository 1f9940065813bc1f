import io
import mmap
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hashldl import datasets
from hashldl.datasets import Vectors, vectors
from samples import labelled_rows

X, D = labelled_rows(30, 5, 3)


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def save_matlab_73(path, **variables):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if scipy.sparse.issparse(value):
                node, columns = file.create_group(name), value.tocsc()
                node["data"] = columns.data
                node["ir"], node["jc"] = columns.indices.astype("u8"), columns.indptr.astype("u8")
                node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            else:
                node = file.create_dataset(name, data=value.T, compression="gzip")
            node.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path, **variables):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w") as file:
        file.update(variables)


def vecs_bytes(matrix):
    return b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in matrix)


SPARSE = scipy.sparse.csr_matrix(X)
WRITERS = {
    "plain.npz": lambda path: np.savez(path, features=X, labels=D),
    "packed.npz": lambda path: np.savez_compressed(path, X=np.asfortranarray(X), D=D),
    "v4.mat": lambda path: scipy.io.savemat(path, {"features": X, "labels": D}, format="4"),
    "v5.mat": lambda path: scipy.io.savemat(path, {"features": X, "labels": D, "note": "hi"}),
    "sparse v5.MAT": lambda path: scipy.io.savemat(str(path), {"features": SPARSE, "labels": D}),
    "v7.3.mat": lambda path: save_matlab_73(path, features=X, labels=D),
    "sparse v7.3.mat": lambda path: save_matlab_73(path, features=SPARSE, labels=D),
    "données 数据.h5": lambda path: save_hdf5(path, features=X, labels=D),
    "table.parquet": lambda path: pd.DataFrame(
        np.hstack([X, D]), columns=[*"abcde", "label1", "label2", "label3"]
    ).to_parquet(path),
    "lists.parquet": lambda path: pq.write_table(
        pa.table({"embedding": list(X), "labels": list(D)}), path, row_group_size=7
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_matrices(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    features, labels = datasets.load(tmp_path / name)
    assert scipy.sparse.issparse(features) == name.startswith("sparse")
    assert_array_equal(dense(features), X)
    assert_array_equal(labels, D)

    monkeypatch.setattr(vectors, "_MAX_BATCH_ROWS", 8)
    file = Vectors(tmp_path / name, names=datasets.read(tmp_path / name).feature_names)
    batches = list(file.batches())
    assert max(batch.X.shape[0] for batch in batches) <= 8
    for batch in batches:
        assert_array_equal(dense(batch.X), X[batch.start :][: batch.X.shape[0]])
    assert sum(batch.X.shape[0] for batch in batches) == len(X)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_is_refused_by_name(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole = path.read_bytes()
    for size in (0, 3, 130, len(whole) // 2):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=name):
            datasets.load(path)


@pytest.mark.parametrize("tag", [(200, X.nbytes), (14, X.nbytes), (9, 2**32 - 8)])
def test_a_damaged_matlab_tag_is_refused(tmp_path, tag):
    WRITERS["v5.mat"](path := tmp_path / "a.mat")
    doubles = np.uint32([9, X.nbytes]).tobytes()
    path.write_bytes(path.read_bytes().replace(doubles, np.uint32(tag).tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        datasets.load(path)


def test_npy_stays_mapped_and_takes_labels_from_a_second_file(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "D.npy", 100 * D)
    np.save(tmp_path / "classes.npy", np.array(["b", "a", "c"] * 10))
    features, labels = datasets.load(tmp_path / "X.npy", True, labels_file=tmp_path / "D.npy")
    assert is_mapped(features)
    assert all(is_mapped(batch.X) for batch in Vectors(tmp_path / "X.npy").batches())
    assert_allclose(labels, D)
    data = datasets.read(tmp_path / "X.npy", labels_file=tmp_path / "classes.npy")
    assert (data.label_names, data.D[0].tolist()) == (["a", "b", "c"], [0, 1, 0])
    with pytest.raises(ValueError, match="`labels_file`"):
        datasets.load(tmp_path / "X.npy")


def test_names_and_ids_in_files_of_arrays(tmp_path):
    names = np.array(["joy", "fear", "calm"], object)
    variables = {"features": X, "labels": D, "label_names": names, "ids": np.arange(30.0) + 5}
    scipy.io.savemat(tmp_path / "a.mat", variables)
    data = datasets.read(tmp_path / "a.mat")
    assert (data.label_names, data.ids[0]) == (names.tolist(), "5")


def test_unknown_variables_are_listed_and_transposed_labels_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", first=X, second=D, turned=D.T)
    with pytest.raises(ValueError, match=r"`features`.*first \(30 x 5 numbers\), second"):
        datasets.load(tmp_path / "a.npz")
    assert_array_equal(datasets.load(tmp_path / "a.npz", features="first", labels="second")[1], D)
    with pytest.raises(ValueError, match="transpose"):
        datasets.load(tmp_path / "a.npz", features="first", labels="turned")


@pytest.mark.parametrize("group_rows", [7, 2500, 9000])
def test_parquet_is_the_same_whole_and_in_batches(tmp_path, group_rows, monkeypatch):
    monkeypatch.setattr("hashldl.datasets._parquet._BATCH_VALUES", 1000)
    values = np.random.default_rng(0).random((300 if group_rows == 7 else 5000, 37), np.float32)
    columns = {f"x{i}": column.astype("f8" if i % 2 else "f4") for i, column in enumerate(values.T)}
    table = pa.table({"id": [f"r{i}" for i in range(len(values))], **columns})
    pq.write_table(table, tmp_path / "a.parquet", group_rows)
    vectors = Vectors(tmp_path / "a.parquet", features=list(columns)[::-1])
    whole = vectors.read()
    assert np.array_equal(whole.X, values[:, ::-1])
    assert np.array_equal(whole.X, np.vstack([batch.X for batch in vectors.batches()]))
    assert whole.ids.to_pylist() == table["id"].to_pylist()


def test_parquet_faults_name_the_row(tmp_path):
    for column, message in [
        ([1.0, None], "row 1, column 'x': the value is missing"),
        ([[1.0, 2.0], [3.0]], "row 1, column 'x': the list has 1 values"),
    ]:
        pq.write_table(pa.table({"x": column}), tmp_path / "a.parquet")
        with pytest.raises(ValueError, match=message):
            datasets.load_vectors(tmp_path / "a.parquet")


def test_a_saved_dataframe_index_is_an_id(tmp_path):
    pd.DataFrame({"a": [1.0, 2, 3], "b": True}, index=[9, 4, 7]).to_parquet(tmp_path / "a.parquet")
    matrix, ids, _ = Vectors(tmp_path / "a.parquet").read()
    assert (matrix.tolist(), ids.to_pylist()) == ([[1, 1], [2, 1], [3, 1]], ["9", "4", "7"])


@pytest.mark.parametrize(("suffix", "dtype"), [("fvecs", "f4"), ("ivecs", "i4"), ("bvecs", "u1")])
def test_vecs(tmp_path, suffix, dtype):
    matrix, path = np.arange(12, dtype=dtype).reshape(4, 3), tmp_path / f"a.{suffix}"
    path.write_bytes(whole := vecs_bytes(matrix))
    loaded = datasets.load_vectors(path)
    assert is_mapped(loaded)
    assert_array_equal(loaded, matrix, strict=True)
    del loaded
    for data, message in [
        (whole[:-1], "cut short in record 3"),
        (whole + vecs_bytes(matrix[:1, :2]), "record 4 has dimension 2"),
        (vecs_bytes([*matrix[:2], matrix[2, :2], matrix.ravel()[:4]]), "record 2 has dimension 2"),
        (np.int32(2**31 - 1).tobytes() + whole, "limit"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            datasets.load_vectors(path)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(-1, 3) | st.integers(-(2**31), 2**31 - 1), st.binary(max_size=12))
    ),
    st.sampled_from([("fvecs", 4), ("bvecs", 1)]),
)
def test_fuzzed_vecs_are_read_exactly_or_refused(tmp_path, records, kind):
    data = b"".join(np.int32(dimension).tobytes() + rest for dimension, rest in records)
    (path := tmp_path / f"a.{kind[0]}").write_bytes(data)
    size = 4 + kind[1] * int.from_bytes(data[:4], "little", signed=True)
    is_valid = size > 4 and len(data) % size == 0
    if is_valid and all(data[at : at + 4] == data[:4] for at in range(0, len(data), size)):
        assert vecs_bytes(datasets.load_vectors(path)) == data
    else:
        with pytest.raises(ValueError, match="record"):
            datasets.load_vectors(path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_in_numpy_files_never_run(tmp_path):
    trap = np.array([[Trap(tmp_path / "sprung")]], object)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", features=trap, labels=trap)
    np.savez(tmp_path / "b.npz", format=trap, shape=[1, 1], data=trap)
    for name in ("a.npy", "a.npz", "b.npz"):
        with pytest.raises(ValueError, match=r"(?i)object"):
            datasets.load_vectors(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_hdf5_never_reads_another_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    X.tofile(tmp_path / "other.bin")
    save_hdf5(tmp_path / "other.h5", features=X)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("raw", X.shape, "f8", external=[(tmp_path / "other.bin", 0, X.nbytes)])
        file["link"] = h5py.ExternalLink(tmp_path / "other.h5", "features")
    for name, message in [("raw", "another file"), ("link", "not a usable variable")]:
        with pytest.raises(ValueError, match=message):
            datasets.load_vectors(tmp_path / "a.h5", name)


def test_sparse_npz_and_its_indices(tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", SPARSE.tocoo())
    assert_array_equal(datasets.load_vectors(tmp_path / "a.npz").toarray(), X)
    parts = {"data": [1.0], "indices": [10**6], "indptr": [0, 1]}
    np.savez(tmp_path / "a.npz", format=b"csr", shape=[1, 2], **parts)
    with pytest.raises(ValueError, match="cannot be read"):
        datasets.load_vectors(tmp_path / "a.npz")


def test_declared_sizes_are_refused_before_any_allocation(tmp_path):
    h5py = pytest.importorskip("h5py")
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (2**27, 4)}
    np.lib.format.write_array_header_1_0(header, description)
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("features.npy", header.getvalue())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (2**27, 4), "f8", chunks=(64, 4))
    scipy.io.savemat(tmp_path / "a.mat", {"features": X})
    matlab = (tmp_path / "a.mat").read_bytes()
    huge = matlab.replace(np.int32(X.shape).tobytes(), np.int32([2**27, 4]).tobytes())
    (tmp_path / "a.mat").write_bytes(huge)

    tracemalloc.start()
    try:
        for name in ("a.npy", "a.npz", "a.h5", "a.mat"):
            with pytest.raises(ValueError, match=r"declares the shape \(134217728, 4\)"):
                datasets.load_vectors(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    save_hdf5(tmp_path / "a.h5", features=X)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="'hdf5' extra"):
        datasets.load_vectors(tmp_path / "a.h5")


@pytest.mark.parametrize("name", ["matrix_6.1_SOL2", "matrix_7.4_GLNX86", "sparse_7.4_GLNX86"])
def test_files_from_matlab_itself(public_data, name):
    path = public_data(f"formats/test{name}.mat")
    expected = scipy.io.loadmat(path, spmatrix=True)["test" + name.split("_")[0]]
    assert_array_equal(dense(datasets.load_vectors(path)), dense(expected))


def test_other_public_samples(public_data):
    h5py = pytest.importorskip("h5py")
    several = public_data("formats/testmulti_7.4_GLNX86.mat")
    with pytest.raises(ValueError, match=r"a \(3 x 5 numbers\), theta"):
        datasets.load_vectors(several)
    # MATLAB wrote this same row to both versions.
    newer = datasets.load_vectors(public_data("formats/testhdf5_7.4_GLNX86.mat"))
    assert_array_equal(newer, datasets.load_vectors(several, "theta"))
    with pytest.raises(ValueError, match=r"teststruct \(1 x 1 struct\)"):
        datasets.load_vectors(public_data("formats/teststruct_7.4_GLNX86.mat"))
    with h5py.File(path := public_data("formats/ann_layout.hdf5")) as file:
        assert_array_equal(datasets.load_vectors(path), file["train"])
        assert_array_equal(datasets.load_vectors(path, queries=True), file["test"])
