"""Files of every format version still open whole, and give the answers they gave."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import hashldl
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


def test_every_class_that_can_be_saved_is_declared_and_has_a_file():
    saveable = {name for name in hashldl.__all__ if hasattr(getattr(hashldl, name), "save")}
    files = HERE.glob(f"version-{container.FORMAT_VERSION}/*.hldl")
    assert {type(hashldl.load(path)).__name__ for path in files} == saveable
    assert set(declarations.PUBLIC.records) == saveable
