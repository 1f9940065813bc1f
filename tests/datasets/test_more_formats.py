"""JSON lines, workbooks, Parquet's folders and types, and MATLAB's text."""

import json
import struct
import uuid
import zlib

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hashldl import datasets
from hashldl.datasets import TextFormat, Vectors, _delimited, _json_lines, _text_layout, _workbook

X = np.random.default_rng(0).normal(size=(30, 4)).round(3)
IDS = [f"doc {i}" for i in range(len(X))]


@pytest.fixture
def write(tmp_path):
    def write(text, name):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return workbook


@pytest.fixture(params=[1 << 23, 10], ids=["one chunk", "a chunk a line"])
def short_samples(request, monkeypatch):
    monkeypatch.setattr(_json_lines, "CHUNK_CHARACTERS", request.param)
    monkeypatch.setattr(_delimited, "CHUNK_CHARACTERS", request.param)
    monkeypatch.setattr(_workbook, "_CHUNK_CELLS", request.param)
    for module in (_json_lines, _text_layout):
        monkeypatch.setattr(module, "_SAMPLE_CHARACTERS", 10)


TOP = '{"id": 1, "a": 1, "b": true, "c": null, "extra": {"x": 1}}\n' * 20


def test_json_lines_may_change_their_types_and_unused_keys(write, short_samples):
    late = '\r\n{"b": 0, "a": "2.5", "id": "x\\u00e9", "extra": [3]}'
    matrix, ids, _ = Vectors(write("\ufeff" + TOP + late, "a.jsonl")).read()
    assert matrix[-2:].tolist() == [[1, 1], [2.5, 0]]
    assert ids.to_pylist()[-2:] == ["1", "xé"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 2, "b": false}', "line 22, column 'a': the value is missing"),
        ('{"id": 2, "a": NaN, "b": false}', "line 22, column 'a'"),
        ('{"id": 2, "a": "1,5", "b": false}', "line 22, column 'a': '1,5' is not a number"),
        ('{"id": 2, "a": 1, "b": false, "c": 4}', "'c' is empty at the top but not on line 22"),
        ('{"id": 2, "a": 1, "b": false, "d": 4}', "the key 'd' first appears on line 22"),
        ('{"id": 2, "a": 1, "a": 2, "b": false}', "line 22 .*a key is repeated"),
        ('{"id": 2, "a": 1', "line 22 is not one whole JSON object"),
        ("[1, 2]", "line 22 is not one whole JSON object"),
        ("null", "line 22"),
    ],
)
def test_faults_in_json_lines_are_named(write, short_samples, line, message):
    with pytest.raises(ValueError, match=message):
        datasets.load_vectors(write(f"{TOP}\n{line}\n", "a.jsonl"))


CELLS = (
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats() | st.text("1.,e[] a", max_size=4)
)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(st.sampled_from("ab"), CELLS | st.lists(CELLS, max_size=2))))
def test_fuzzed_json_lines_are_read_exactly_or_refused(write, records):
    records = [{"a": 1.5}, *records]
    path = write("".join(json.dumps(record) + "\n" for record in records), "a.jsonl")
    try:
        matrix = datasets.load_vectors(path, "a")
    except ValueError as error:
        assert "a.jsonl" in str(error)  # noqa: PT017
    else:
        assert matrix.ravel().tolist() == [float(record["a"]) for record in records]


@settings(max_examples=200)
@given(st.lists(st.text("[]12.,e- ", max_size=9), max_size=3))
def test_fuzzed_vector_cells_are_read_exactly_or_refused(write, cells):
    cells = ["[1, 2]"] * 4 + [f"[{cell}]" for cell in cells]
    path = write("id\tv\n" + "".join(f"a\t{cell}\n" for cell in cells), "a.tsv")
    try:
        matrix = datasets.load_vectors(path)
    except ValueError as error:
        assert "a.tsv, line" in str(error)  # noqa: PT017
    else:
        words = [cell.strip("[] ").replace(",", " ").split() for cell in cells]
        assert matrix.tolist() == [list(map(float, row)) for row in words]


@pytest.mark.parametrize(
    "spell",
    [
        lambda row: str(row.tolist()),
        lambda row: np.array2string(row, 20),
        lambda row: "{" + ",".join(map(str, row)) + "}",
    ],
    ids=["list", "numpy, over two lines", "postgres"],
)
@pytest.mark.parametrize("header", [True, False])
def test_vectors_in_cells(tmp_path, short_samples, spell, header):
    frame = pd.DataFrame({"id": IDS, "v": map(spell, X)})
    frame.to_csv(tmp_path / "a.csv", index=False, header=header)
    assert_array_equal(datasets.load_vectors(tmp_path / "a.csv"), X)


@pytest.mark.parametrize("cell", ["[0.1 0.2 ... 0.3]", "[np.float32(1.0), np.float32(2.0)]"])
def test_a_vector_that_was_printed_badly_is_not_passed_over(write, cell):
    with pytest.raises(ValueError, match=r"line 2, column 'v': .* is not a number"):
        datasets.load_vectors(write("year,v\n" + f'2020,"{cell}"\n' * 3, "a.csv"))


def test_a_late_point_between_semicolons_is_as_doubtful_as_an_early_one(write, short_samples):
    top = "a;b\n" + "1;7\n" * 30
    with pytest.raises(ValueError, match=r"line 32: '1.234' could have a decimal mark or"):
        datasets.load_vectors(write(top + "1.234;2\n", "a.csv"))
    assert datasets.load_vectors(write(top + "0.5;2\n1.234;2\n", "a.csv"))[-1, 0] == 1.234


def test_a_sheet_as_people_lay_it_out(workbook, short_samples):
    rows = [["Survey"], [], ["id", "a", "b"], [7, 1.234, "2,5"], [], [8.5, True, 1.234]]
    matrix, ids, _ = Vectors(workbook(data=rows)).read()
    assert (matrix.tolist(), ids.to_pylist()) == ([[1.234, 2.5], [1, 1.234]], ["7", "8.5"])
    with pytest.raises(ValueError, match="row 7, column 'b': the cell is empty"):
        datasets.load_vectors(workbook(data=[*rows, [9, 1, "=1+1"]]))


def test_a_sheets_totals_and_its_name_are_asked_for(workbook):
    rows = [list("abcd"), *X.tolist(), X.sum(axis=0).tolist()]
    assert_array_equal(datasets.load_vectors(workbook(notes=[["Read me"]], data=rows[:-1])), X)
    path = workbook(notes=[["a", 1]], data=rows)
    with pytest.raises(ValueError, match=r"several sheets.*sheet=.*notes, data"):
        datasets.load_vectors(path)
    with pytest.raises(ValueError, match="row 32 looks like a row of totals"):
        datasets.load_vectors(path, text=TextFormat(sheet="data"))
    text = TextFormat(sheet="data", totals_row=True)
    assert_array_equal(datasets.load_vectors(path, text=text), X)


def test_a_stray_far_cell_and_a_damaged_workbook_are_refused(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ValueError, match=r"reaches XFD1048576 .* limit"):
        datasets.load_vectors(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match=r"a\.xlsx cannot be read"):
        datasets.load_vectors(path)


@settings(max_examples=60)
@given(st.lists(st.lists(st.none() | st.integers(-9, 9) | st.text("1.,a", max_size=3), max_size=3)))
def test_any_sheet_is_read_or_refused(workbook, rows):
    try:
        assert np.isfinite(datasets.load_vectors(workbook(data=rows))).all()
    except ValueError as error:
        assert "a.xlsx" in str(error)  # noqa: PT017


def test_a_folder_of_parts_is_read_in_number_order(tmp_path, monkeypatch):
    (folder := tmp_path / "parts").mkdir()
    frame = pd.DataFrame(X, columns=list("abcd"))
    for part in range(16):
        frame[2 * part : 2 * part + 2].to_parquet(folder / f"part.{part}.parquet")
    (folder / "_SUCCESS").touch()
    (folder / ".part.0.parquet.crc").touch()
    monkeypatch.chdir(tmp_path)
    assert_array_equal(datasets.load_vectors("parts"), X)
    assert_array_equal(np.vstack([batch.X for batch in Vectors(folder).batches()]), X)
    frame[:2].astype(int).to_parquet(folder / "part.0.parquet")
    assert_array_equal(datasets.load_vectors(folder)[2:], X[2:])
    frame[:2].assign(e=1).to_parquet(folder / "part.3.parquet")
    with pytest.raises(ValueError, match="differ in the columns e"):
        datasets.load_vectors(folder)


def test_a_folders_names_give_a_column(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=["a b"] * 10 + ["c"] * 20)
    frame.to_parquet(tmp_path / "parts", partition_cols=["label"], index=False)
    data = datasets.read(tmp_path / "parts")
    assert_array_equal(data.X, X)
    assert (data.label_names, data.D.sum(axis=0).tolist()) == (["a b", "c"], [10, 20])


UUIDS = [uuid.UUID(int=255 + i) for i in range(len(X))]


@pytest.mark.parametrize(
    "vectors",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 2, 2)),
        pa.array(X.tolist(), pa.list_view(pa.float64())),
        pa.array(X.tolist(), pa.large_list_view(pa.float64())),
        pa.array(map(str, X.tolist()), pa.string_view()),
    ],
    ids=lambda vectors: str(vectors.type)[:16],
)
@pytest.mark.parametrize("id_type", [pa.uuid(), pa.string_view()], ids=["uuid", "view"])
def test_arrows_types_beside_columns_that_are_not_used(tmp_path, vectors, id_type):
    ids = pa.array([each.bytes if id_type == pa.uuid() else str(each) for each in UUIDS], id_type)
    unused = {"image": [{"bytes": b"\xff", "path": "a"}] * 30, "blob": [b"\xff"] * 30}
    unused |= {"words": [["a"]] * 30, "tokens": [[1] * i for i in range(30)]}
    pq.write_table(pa.table({**unused, "id": ids, "v": vectors}), tmp_path / "a.parquet")
    matrix, found, _ = Vectors(tmp_path / "a.parquet").read()
    assert_array_equal(matrix, X)
    assert found.to_pylist() == list(map(str, UUIDS))


def save_matlab_73(path, **variables):
    h5py = pytest.importorskip("h5py")

    def characters(group, name, text):
        units = np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None]
        node = group.create_dataset(name, data=units)
        node.attrs["MATLAB_class"] = np.bytes_("char")
        return node.ref

    with h5py.File(path, "w", userblock_size=512) as file:
        cells = file.create_group("#refs#")
        for name, value in variables.items():
            if is_cell := isinstance(value, list):
                references = [characters(cells, name + text, text) for text in value]
                value = np.array(references, h5py.ref_dtype)[:, None]
            file[name] = value.T
            file[name].attrs["MATLAB_class"] = np.bytes_("cell" if is_cell else "double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def test_matlab_73_cells_of_text_give_ids_and_names(tmp_path):
    D, names = np.eye(30)[:, :2] / 2, ["joie", "怒り"]
    D[:, 1] = 1 - D[:, 0]
    save_matlab_73(tmp_path / "a.mat", features=X, ids=IDS)
    save_matlab_73(tmp_path / "b.mat", labels=D[::-1], ids=IDS[::-1], label_names=names)
    data = datasets.read(tmp_path / "a.mat", labels_file=tmp_path / "b.mat")
    assert_array_equal(data.D, D)
    assert (data.label_names, data.ids.tolist()) == (names, IDS)


def matlab_object(name, compressed):
    """A `string` as MATLAB v7 saves it: flags, three names, and a matrix that points elsewhere."""

    def element(type, data):
        return struct.pack("<II", type, len(data)) + data + bytes(-len(data) % 8)

    def flags(matlab_class):
        return element(6, struct.pack("<II", matlab_class, 0))

    pointer = (
        flags(13) + element(5, struct.pack("<ii", 1, 1)) + element(1, b"") + element(6, b"1234")
    )
    names = b"".join(element(1, text) for text in (name, b"MCOS", b"string"))
    whole = element(14, flags(17) + names + element(14, pointer))
    return struct.pack("<II", 15, len(z := zlib.compress(whole))) + z if compressed else whole


@pytest.mark.parametrize("compressed", [False, True])
def test_a_matlab_string_does_not_hide_the_matrices_nor_pass_for_no_ids(tmp_path, compressed):
    scipy.io.savemat(path := tmp_path / "a.mat", {"features": X})
    path.write_bytes(path.read_bytes() + matlab_object(b"ids", compressed))
    assert_array_equal(datasets.load_vectors(path), X)
    np.save(tmp_path / "labels.npy", np.arange(30))
    with pytest.raises(ValueError, match="ids of the kind 'object'"):
        datasets.load(path, labels_file=tmp_path / "labels.npy")
