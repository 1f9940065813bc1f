import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hashldl import datasets
from hashldl.datasets import TextFormat, Vectors, _delimited, _text_layout

CLEAN = """id,name,age,income,label_joy,label_sad
007,Zoë,31,1200.5,0.25,0.75
008,"Lee, Jo",45,-830.25,0.5,0.5
009,李,28,99.125,1,0
010,Al,52,4100,0,1
011,Bo,39,2750.75,0.75,0.25
"""
X = np.array([[31, 1200.5], [45, -830.25], [28, 99.125], [52, 4100], [39, 2750.75]])
D = np.array([[0.25, 0.75], [0.5, 0.5], [1, 0], [0, 1], [0.75, 0.25]])
IDS = ["007", "008", "009", "010", "011"]
SEMICOLONS = CLEAN.replace(",", ";").replace("Lee;", "Lee,")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture(params=[1 << 23, 20], ids=["one chunk", "a chunk a line"])
def chunks(request, monkeypatch):
    monkeypatch.setattr(_delimited, "CHUNK_CHARACTERS", request.param)


ORDINARY = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank lines": CLEAN.replace("009", "\n   \n,,,,,\n009") + "\n\n,,,,,\n",
    "title": "Survey of 2024\n\n" + CLEAN,
    "padded title": "Survey,,,,,\nExported,2024-01-02,,,,\n" + CLEAN,
    "group names": ",,Person,,Votes,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",")
    .replace("4100", "4.100")
    .replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("4100", '"4,100"'),
    "spaces": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "line break in a cell": CLEAN.replace("Al", '"A\n1,2,3,4,5,6\nl"'),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "per cent": CLEAN.replace(",0.25", ",25%"),
    "header case": HEADER.upper() + "\n" + BODY,
}


@pytest.mark.parametrize("text", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_variants_give_the_clean_result(write, chunks, text):
    data = datasets.read(write(text))
    assert_array_equal(data.X, X)
    assert_array_equal(data.D, D)
    assert data.ids.tolist() == IDS
    assert [name.lower() for name in data.feature_names] == ["age", "income"]
    assert [name.lower() for name in data.left_out] == ["name"]


FAULTY = {
    "short row": (CLEAN.replace("52,", ""), "6 columns, but line 5 has 5"),
    "long row": (CLEAN.replace("52,", "52,1,"), "6 columns, but line 5 has 7"),
    "empty cell": (CLEAN.replace("52", ""), "line 5, column 'age': the cell is empty"),
    "only a name": (CLEAN + ",Cy,,,,\n", "line 7, column 'age'"),
    "NaN": (CLEAN.replace("52", "NaN"), "line 5, column 'age': 'NaN'"),
    "underscore": (CLEAN.replace("52", "5_2"), "line 5, column 'age'"),
    "currency": ("a,b,label\n1,$5,x\n2,$6,y\n", "line 2, column 'b'.*plain digits"),
    "after a blank line": (CLEAN.replace("010,Al,52", "\n\n010,Al,x"), "line 7, column 'age'"),
    "open quote": (CLEAN.replace("Al", '"Al'), "line 5: a quote is unclosed"),
    "counts": (
        CLEAN.replace("0.5,0.5", "3,4"),
        "line 3 of the labels .* sums to 7.*datasets.normalize",
    ),
    "negative": (CLEAN.replace("0.5,0.5", "-1,2"), "line 3 of the labels .* negative"),
    "two marks": (SEMICOLONS.replace("99.125", "99,12"), "decimal="),
    "repeated name": (CLEAN.replace("income", "age"), "2 columns named 'age'"),
    "header alone": (HEADER, "no rows"),
    "empty": ("\n\n", "is empty"),
    "no labels": (CLEAN.replace("label_", ""), "`labels`.*joy, sad"),
}


@pytest.mark.parametrize(("text", "message"), FAULTY.values(), ids=FAULTY)
def test_faults_are_named(write, chunks, text, message):
    with pytest.raises(ValueError, match=message):
        datasets.read(write(text))


AMBIGUOUS = {
    "units": (
        f"{HEADER}\n-,-,years,EUR,share,share\n{BODY}",
        "header_rows=2",
        {"header_rows": 2},
    ),
    "two headers": (f"a,b,c,d,e,f\n{CLEAN}", "skip_rows=1", {"skip_rows": 1}),
    "totals": (
        CLEAN + ",,195,7320.125,2.5,2.5\n\n",
        "line 7.*totals_row=True",
        {"totals_row": True},
    ),
    "sparse totals": (
        CLEAN + "Total,,,7320.125,,\n",
        "line 7.*totals_row=True",
        {"totals_row": True},
    ),
}


@pytest.mark.parametrize(("text", "message", "settled"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_the_named_option_settles_an_ambiguity(write, chunks, text, message, settled):
    with pytest.raises(ValueError, match=message):
        datasets.read(write(text), normalize=True)
    assert_array_equal(datasets.load(write(text), text=TextFormat(**settled))[0], X)


@pytest.mark.parametrize("mark", ",.")
def test_three_digits_after_a_mark_are_not_guessed(write, mark):
    path = write(f"a;b\n1{mark}234;5\n2{mark}500;6\n")
    with pytest.raises(ValueError, match=r"line 2.*decimal="):
        datasets.load_vectors(path)
    other = "," if mark == "." else "."
    assert datasets.load_vectors(path, text=TextFormat(decimal=mark))[0, 0] == 1.234
    assert datasets.load_vectors(path, text=TextFormat(decimal=other))[0, 0] == 1234


def test_what_the_sample_misses_is_still_refused(write, monkeypatch):
    monkeypatch.setattr(_text_layout, "_SAMPLE_CHARACTERS", 10)
    top = "a,b,c\n" + "1,7,\n" * 30
    with pytest.raises(ValueError, match="'c' is empty at the top but not on line 32"):
        datasets.load_vectors(write(top + "1,7,3\n"))
    with pytest.raises(ValueError, match=r"line 32.*decimal="):
        datasets.load_vectors(write(top + '1,"1,234",\n'))
    with pytest.raises(ValueError, match="line 32: a quote"):
        datasets.load_vectors(write(top.replace(",\n", ",x\n") + '1,7,"x\n1,7,x\n1,7,"x"\n'))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_not_guessed(write, encoding):
    path = write(CLEAN.replace("李", "Li"), encoding=encoding)
    with pytest.raises(ValueError, match="encoding="):
        datasets.read(path)
    assert datasets.read(path, id_column="name", text=TextFormat(encoding=encoding)).ids[0] == "Zoë"


def test_files_without_a_header_lose_no_row(write, tmp_path):
    for delimiter in ",\t ":
        np.savetxt(tmp_path / "plain.txt", np.hstack([X, D]), delimiter=delimiter)
        data = datasets.read(tmp_path / "plain.txt", labels="3:4")
        assert_array_equal(data.X, X)
        assert data.feature_names is None
    with pytest.raises(ValueError, match="line 1, column '2'"):
        datasets.load_vectors(write("1.5,n/a,3\n2.5,4,1\n3.5,5,9\n"))
    with pytest.raises(ValueError, match="header_rows="):
        datasets.load_vectors(write("1.5,oops,3\n2.5,4,1\n3.5,5,9\n"))


@pytest.mark.parametrize("index", [False, True])
def test_pandas_numbered_columns_are_a_header(tmp_path, index):
    values = np.random.default_rng(0).random((6, 4))
    pd.DataFrame(values).to_csv(tmp_path / "frame.csv", index=index)
    assert_array_equal(datasets.load_vectors(tmp_path / "frame.csv"), values)


def test_a_first_row_that_counts_up_among_whole_numbers_is_ambiguous(write):
    path = write("1,2,3\n4,0,2\n9,9,1\n")
    with pytest.raises(ValueError, match="header_rows="):
        datasets.load_vectors(path)
    for header_rows in (0, 1):
        matrix = datasets.load_vectors(path, text=TextFormat(header_rows=header_rows))
        assert len(matrix) == 3 - header_rows


def test_gzip(tmp_path):
    path, packed = tmp_path / "data.csv.gz", gzip.compress(CLEAN.encode())
    path.write_bytes(packed)
    assert_array_equal(datasets.load(path)[0], X)
    path.write_bytes(packed[:-12])
    with pytest.raises(ValueError, match="cut short"):
        datasets.load(path)


@pytest.mark.parametrize(
    "labels", ["label_joy,label_sad", "label_joy:", "LABEL *", ["*joy", "*sad"]]
)
def test_ways_to_choose_labels(write, labels):
    data = datasets.read(write(CLEAN), labels=labels, features="age:")
    assert (data.label_names, data.feature_names) == (["label_joy", "label_sad"], ["age", "income"])


def test_votes_are_normalised_on_request_and_groups_are_no_features(write):
    path = write("x,person,1,2,3\n0.5,4,3,1,0\n0.25,5,50,25,25\n")
    data = datasets.read(path, labels="1:3", group="person", normalize=True)
    assert_allclose(data.D, [[0.75, 0.25, 0], [0.5, 0.25, 0.25]])
    assert (data.feature_names, data.groups.tolist()) == (["x"], ["4", "5"])


def test_a_column_of_classes_becomes_one_hot(write):
    data = datasets.read(write("x,kind\n1,dog\n2, cat\n3,dog\n"), labels="kind")
    assert (data.label_names, data.D.tolist()) == (["cat", "dog"], [[0, 1], [1, 0], [0, 1]])
    assert datasets.read(write("x,label\n1,10\n2,9\n3,9.0\n")).label_names == ["9", "10"]
    with pytest.raises(ValueError, match=r"line 3 of column 'label' .* has no class"):
        datasets.read(write("x,label\n1,a\n2,\n"))
    with pytest.raises(ValueError, match="neither class names nor a distribution"):
        datasets.read(write("x,label\n1,0.5\n2,0.25\n"))


def test_two_files_are_matched_by_id(write):
    features = write("id,x\na,1\nb,2\n")
    labels = write("ID,yes,no\nc,1,0\nb,0,1\na,0.5,0.5\n", "labels.csv")
    assert datasets.load(features, labels_file=labels)[1].tolist() == [[0.5, 0.5], [0, 1]]
    for text, message in [
        ("id,yes,no\na,1,0\nc,0,1\n", "no labels for the id 'b'"),
        ("id,yes,no\na,1,0\nb,0,1\na,0.5,0.5\n", "'a' more than once"),
        ("yes,no\n1,0\n", "2 rows of features, but .* 1 rows of labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            datasets.load(features, labels_file=write(text, "labels.csv"))


def test_ids_dates_and_labels_are_features_only_by_name(write):
    path = write("image_id,userID,start date,label,paid,labelled\n7,3,45292,1,0.5,2\n")
    assert Vectors(path).feature_names == ["paid", "labelled"]
    assert Vectors(path, features="userID:label").read().X.tolist() == [[3, 45292, 1]]


def test_columns_are_matched_to_a_model_by_name(write):
    assert_array_equal(Vectors(write(CLEAN), names=["Income", "age"]).read().X, X[:, ::-1])
    with pytest.raises(ValueError, match="lacks the feature columns height; it has: id, name"):
        Vectors(write(CLEAN), names=["age", "height"])


@given(
    st.lists(
        st.tuples(
            st.text('ab ,;"\n=é', max_size=6).map(lambda text: f"<{text}>"),
            st.floats(allow_nan=False, allow_infinity=False),
            st.floats(-1e6, 1e6),
        ),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.integers(1, 200),
)
def test_what_pandas_writes_comes_back_exactly(tmp_path, monkeypatch, rows, marks, chunk):
    monkeypatch.setattr(_delimited, "CHUNK_CHARACTERS", chunk)
    frame = pd.DataFrame(rows, columns=["id", "a", "b"])
    frame.to_csv(tmp_path / "data.csv", sep=marks[0], decimal=marks[1], index=False)
    text = TextFormat(decimal=marks[1], totals_row=False)
    batches = list(Vectors(tmp_path / "data.csv", text=text).batches())
    assert_array_equal(np.vstack([batch.X for batch in batches]), frame[["a", "b"]])
    assert [id for batch in batches for id in batch.ids.to_pylist()] == frame["id"].tolist()


@given(st.text('12,,;\t."\n\n\ra-e% \0', max_size=60))
def test_any_text_is_read_or_refused(write, text):
    try:
        matrix = datasets.load_vectors(write(text))
    except ValueError as error:
        message = str(error)
    else:
        assert np.isfinite(matrix).all()
        return
    assert "data.csv" in message
