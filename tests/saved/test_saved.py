"""Files of every released format version still open whole, and give the answers they gave."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import hashldl
from hashldl._saving import container, storage
from saved.make import answer

FILES = sorted(Path(__file__).parent.glob("version-*/*.hldl"))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_file_answers_as_before(path, mmap):
    loaded = hashldl.load(path, mmap=mmap)
    assert_allclose(answer(loaded), loaded.annotations["answer"], rtol=1e-4, atol=1e-4)


def test_every_class_that_a_file_can_name_is_in_one():
    current = [path for path in FILES if path.parent.name == f"version-{container.FORMAT_VERSION}"]
    descriptions = "".join(str(container.read(p, mapped=True, verify=False)[0]) for p in current)
    assert [name for name in storage._CLASS_HOMES if f"'{name}'" not in descriptions] == []
