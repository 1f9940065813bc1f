"""Hashes and fingerprints, in Python and through the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import hashldl
from hashldl import cli, codes, datasets
from samples import random_bits

BITS = random_bits(40, 64).astype(bool)
BYTES = [row.tobytes() for row in np.packbits(BITS, axis=1)]
NUMBERS = [int.from_bytes(cell) for cell in BYTES]
NAMES = [f"p{i}.jpg" for i in range(len(BITS))]
SPELLINGS = {
    "hex.csv": [cell.hex() for cell in BYTES],
    "prefixed.jsonl": list(map(hex, NUMBERS)),
    "unsigned.csv": np.array(NUMBERS, np.uint64),
    "unsigned.jsonl": np.array(NUMBERS, np.uint64),
    "signed.csv": np.array(NUMBERS, np.uint64).view(np.int64),
    "signed.parquet": np.array(NUMBERS, np.uint64).view(np.int64),
    "text.xlsx": list(map(str, NUMBERS)),
    "bits.csv": ["".join(map(str, row)) for row in BITS.astype(int)],
    "bytes.parquet": BYTES,
    "words.parquet": np.array(NUMBERS, np.uint64),
}


def save(name, **columns):
    frame, suffix = pd.DataFrame(columns), name.partition(".")[2]
    if suffix == "jsonl":
        frame.to_json(name, orient="records", lines=True)
    else:
        getattr(frame, "to_" + suffix.replace("xlsx", "excel"))(name, index=False)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert cli.run([*command.split(), "--json"]) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return err or json.loads(f"[{','.join(out.splitlines())}]" if "search" in command else out)

    return run


@pytest.mark.parametrize("indexed", SPELLINGS)
def test_any_spelling_finds_any_other(run, indexed):
    for name, cells in SPELLINGS.items():
        save(name, photo=NAMES, phash=cells)
    facts = run(f"index {indexed} -o a.hldl")
    assert (facts["class"], facts["bits"]) == ("HammingIndex", 64)
    has_own_order = ("bytes.parquet", "words.parquet")
    if indexed not in has_own_order:
        assert_array_equal(hashldl.load("a.hldl").get(NAMES), codes.pack(BITS))
    for queries in SPELLINGS:
        if "bits.csv" not in (indexed, queries) or not {indexed, queries} & {*has_own_order}:
            hits = run(f"search a.hldl {queries} -k 1")
            assert [(hit["id"], hit["distance"]) for hit in hits] == [(x, 0) for x in NAMES]


@pytest.mark.parametrize("cell", ["1234567890123456", "9934567890123456", "12345678901234e5"])
def test_a_hex_query_that_looks_like_a_number(run, cell):
    save("a.csv", phash=[*SPELLINGS["hex.csv"], cell])
    save("b.csv", phash=[cell])
    run("index a.csv -o a.hldl")
    assert run("search a.hldl b.csv -k 1") == [{"query": 0, "rank": 1, "id": 40, "distance": 0}]


def test_a_bare_list_of_hashes_loses_no_row(run, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(SPELLINGS["hex.csv"]))
    assert_array_equal(datasets.load_vectors("a.txt"), codes.pack(BITS))


def test_hashes_beside_numbers_are_refused_until_settled(run):
    save("a.csv", photo=NAMES, width=640, phash=SPELLINGS["hex.csv"])
    assert "has hashes in 'phash'" in run("index a.csv -o a.hldl", 1)
    for option in ("--features phash", "--codes hex", "--ignore width"):
        assert run(f"index a.csv {option} -o a.hldl")["class"] == "HammingIndex"
    save("b.csv", md5=SPELLINGS["hex.csv"], x=np.arange(40) / 7, y=0.5)
    assert run("index b.csv -o a.hldl")["roles"] == {"features": ["x", "y"], "id": ["md5"]}


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("hex.csv", "97a39a409059955"),
        ("hex.csv", ""),
        ("unsigned.csv", "1.09E+19"),
        ("bits.csv", "2" * 64),
    ],
)
def test_a_spoilt_hash_is_named(run, name, cell):
    save("a.csv", photo=NAMES, phash=[*map(str, SPELLINGS[name][:39]), cell])
    assert "a.csv, line 41, column 'phash'" in run("index a.csv -o a.hldl", 1)


def test_hashes_that_became_floats_are_refused(run):
    for name in ("a.csv", "a.parquet", "a.xlsx"):
        save(name, photo=NAMES, phash=np.array(NUMBERS, float))
        assert "floats" in run(f"index {name} -o a.hldl", 1)


@pytest.mark.parametrize(
    ("distance", "rows", "metric"),
    [
        ("ip", BITS * 1.5, "inner_product"),
        ("normalized", BITS * 1.5, "cosine"),
        ("hamming", BITS, "hamming"),
        ("hamming", np.packbits(BITS, axis=1), "hamming"),
        ("manhattan", BITS * 1.5, None),
    ],
)
def test_an_hdf5_file_gives_its_metric(run, distance, rows, metric):
    h5py = pytest.importorskip("h5py")
    with h5py.File("a.hdf5", "w") as file:
        file.update(train=rows, test=rows[[7]])
        file.attrs["distance"] = distance
    if metric is None:
        assert "'manhattan'; choose one with --metric" in run("index a.hdf5 -o a.hldl", 1)
        return
    facts = run("index a.hdf5 -o a.hldl")
    assert (facts["metric"], facts["features"] or facts["bits"]) == (metric, 64)
    assert run("search a.hldl a.hdf5 -k 1")[0]["id"] == 7


@pytest.mark.parametrize("size", [5, 8, 16])
def test_imagehash(size):
    imagehash, image = pytest.importorskip("imagehash"), pytest.importorskip("PIL.Image")
    pixels = np.random.default_rng(0).integers(0, 256, (3, 64, 64), np.uint8)
    hashes = [imagehash.phash(image.fromarray(each), size) for each in pixels]
    expected, n_bits = codes.pack([each.hash.ravel() for each in hashes]), size * size
    assert_array_equal(codes.from_hex(hashes, n_bits=n_bits), expected)
    assert_array_equal(codes.from_integers([int(str(x), 16) for x in hashes], n_bits), expected)
    assert codes.to_hex(expected, n_bits) == list(map(str, hashes))


def test_pdq():
    pdqhash = pytest.importorskip("pdqhash")
    bits, _ = pdqhash.compute(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    # PDQ prints its last bit first, and pdqhash lists the bits in the order printed.
    printed = f"{int(''.join(map(str, bits)), 2):064x}"
    assert_array_equal(codes.from_hex(printed), codes.pack(bits))


def test_rdkit(run, tmp_path):
    chem, structs = pytest.importorskip("rdkit.Chem"), pytest.importorskip("rdkit.DataStructs")
    keys = pytest.importorskip("rdkit.Chem.MACCSkeys")
    prints = [keys.GenMACCSKeys(chem.MolFromSmiles(x)) for x in ("CCO", "c1ccccc1O", "CC(=O)N")]
    expected, texts = (
        codes.pack(list(map(list, prints))),
        list(map(structs.BitVectToFPSText, prints)),
    )
    assert_array_equal(codes.from_hex(texts, "fps", 167), expected)
    assert codes.to_hex(expected, 167, "fps") == texts
    binary = list(map(structs.BitVectToBinaryText, prints))
    assert_array_equal(codes.from_bytes(binary, n_bits=167), expected)

    lines = "".join(f'{text}\tmol "{i}"\textra\n' for i, text in enumerate(texts))
    (tmp_path / "a.fps").write_text(f"#FPS1\n#num_bits=167\n{lines}")
    assert run("index a.fps -o a.hldl")["metric"] == "jaccard"
    save("b.parquet", fp=binary)
    save("b.csv", fp=[each.ToBitString() for each in prints])
    similar = sorted(structs.BulkTanimotoSimilarity(prints[0], prints), reverse=True)
    for queries in ("a.fps", "b.parquet", "b.csv"):
        hits = run(f"search a.hldl {queries} -k 3")[:3]
        assert hits[0]["id"] == 'mol "0"'
        assert [1 - hit["distance"] for hit in hits] == pytest.approx(similar)


@settings(max_examples=200)
@given(st.text("0af\t\n#x é", max_size=24))
def test_fuzzed_fps_files_are_read_exactly_or_refused(tmp_path, text):
    (tmp_path / "a.fps").write_text(text := "#FPS1\n0f\ta\n" + text, "utf-8")
    try:
        packed = datasets.load_vectors(tmp_path / "a.fps")
    except ValueError as error:
        assert "a.fps" in str(error)  # noqa: PT017
    else:
        cells = [line.split("\t")[0] for line in text.split("\n")[1:] if line]
        assert codes.to_hex(packed, 8, "fps") == cells


@given(st.integers(1, 200), st.data())
def test_integers_and_hex_of_any_length(n_bits, data):
    numbers = data.draw(st.lists(st.integers(0, 2**n_bits - 1), min_size=1, max_size=3))
    expected = codes.pack([list(map(int, f"{number:0{n_bits}b}")) for number in numbers])
    signed = [number - 2**n_bits * (number >> n_bits - 1) for number in numbers]
    assert_array_equal(codes.from_integers(numbers, n_bits), expected)
    assert_array_equal(codes.from_integers(signed, n_bits), expected)
    assert_array_equal(codes.from_hex(map(hex, numbers), n_bits=n_bits), expected)
    assert_array_equal(codes.from_hex(codes.to_hex(expected, n_bits), n_bits=n_bits), expected)
    for wrong in (2**n_bits, 1.0, None):
        with pytest.raises(ValueError, match="row 1"):
            codes.from_integers([0, wrong], n_bits)


def test_nullable_pandas_types():
    for dtype in ("boolean", "Int8", "Float64", "bool[pyarrow]"):
        assert_array_equal(codes.pack(pd.DataFrame(BITS).astype(dtype)), codes.pack(BITS))
    assert_array_equal(codes.from_integers(pd.Series(NUMBERS, dtype="UInt64")), codes.pack(BITS))
    with pytest.raises(ValueError, match="NaN in row 1"):
        codes.pack(pd.DataFrame({"a": [True, None]}, dtype="boolean"))
    with pytest.raises(ValueError, match="row 1"):
        codes.from_integers(pd.Series([1, None], dtype="Int64"))
