"""Files of every format version still open whole, and give the answers they gave."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hashldl
from hashldl import cli
from hashldl._saving import container, declarations
from saved.make import answer

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("version-?/*.hldl"))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_file_answers_as_before(path, mmap, tmp_path):
    loaded = hashldl.load(path, mmap=mmap)
    loaded.save(tmp_path / "again")
    again = hashldl.load(tmp_path / "again", mmap=mmap)
    for copy in (loaded, again, pickle.loads(pickle.dumps(loaded))):
        assert_allclose(answer(copy), again.annotations["answer"], rtol=1e-4, atol=1e-4)


def test_a_format_1_index_keeps_its_text_ids_and_removals(tmp_path, capsys):
    # Release 0.1.0 indexed items.csv with --id sku, removed rows 0 and 5, and wrote hits.csv.
    folder = HERE / "command-line-1"
    hashldl.load(folder / "items.hldl").save(tmp_path / "again.hldl")
    for path in (folder / "items.hldl", tmp_path / "again.hldl"):
        assert cli.run(["search", str(path), str(folder / "items.csv"), "-k", "2"]) == 0
        hits = pd.read_csv(io.StringIO(capsys.readouterr().out))
        pd.testing.assert_frame_equal(hits, pd.read_csv(folder / "hits.csv"))
        assert not {"item-0", "é-5"} & set(hits["id"])


def test_format_1_text_ids_become_the_index_s_own():
    index = hashldl.load(HERE / "command-line-1/items.hldl")
    items = pd.read_csv(HERE / "command-line-1/items.csv", index_col="sku")
    items = items.drop(["item-0", "é-5"])
    assert index.ids.tolist() == items.index.tolist()
    assert_allclose(index.get(items.index), items)
    assert set(index.annotations) == {"columns", "id_column"}


def test_format_1_rows_with_a_repeated_text_id_or_none_get_one_each(tmp_path, monkeypatch):
    path = HERE / "command-line-1/items.hldl"
    _, description, arrays = container.read(path, mapped=False, verify=True)
    # The file has the ids 1 to 4 and 6 to 11. The last two were added from Python.
    texts = [b"gone", b"a", b"a", b"a#2", b"a", b"gone", b"11", b"", b"b", b"b"]
    notes = description["annotations"]["dict"]
    arrays[notes["id_offsets"]["array"]] = np.cumsum([0, *map(len, texts)])
    arrays[notes["id_text"]["array"]] = np.frombuffer(b"".join(texts), np.uint8)
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 1)
        container.write(tmp_path / "old", description, arrays)
    ids = hashldl.load(tmp_path / "old").ids.tolist()
    assert ids == ["a", "a#3", "a#2", "a#4", "11", "", "b", "b#2", "10", "11#2"]


def test_what_users_added_to_a_format_1_file_becomes_annotations(tmp_path, monkeypatch):
    _, description, arrays = container.read(HERE / "version-1/LSH.hldl", mapped=False, verify=True)
    description["state"]["fitted"]["dict"]["mine_"] = {"tuple": [1, {"objects": [["a", "b"]]}]}
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 1)
        container.write(tmp_path / "old", description, arrays)
    number, texts = hashldl.load(tmp_path / "old").annotations["mine_"]
    assert (number, texts.tolist()) == (1, [["a", "b"]])


def test_every_class_that_can_be_saved_is_declared_and_has_a_file():
    saveable = {name for name in hashldl.__all__ if hasattr(getattr(hashldl, name), "save")}
    files = HERE.glob(f"version-{container.FORMAT_VERSION}/*.hldl")
    assert {type(hashldl.load(path)).__name__ for path in files} == saveable
    assert set(declarations.PUBLIC.records) == saveable
