import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hashldl
from hashldl import HammingIndex, codes
from processes import run_python
from samples import random_bits


@pytest.fixture
def saved(tmp_path):
    """An index, its codes, and its file."""
    packed = codes.pack(random_bits(1500, 100))
    index, path = HammingIndex(100, "jaccard"), tmp_path / "mon índice 索引.hldl"
    index.add(packed)
    index.save(path)
    return index, packed, path


@pytest.mark.parametrize("mmap", [False, True])
def test_a_loaded_index_searches_alike(saved, kernel, mmap):
    index, packed, path = saved
    loaded = hashldl.load(str(path), mmap=mmap)
    assert_array_equal(loaded.search(packed[:9], 7), index.search(packed[:9], 7))
    assert (loaded.n_bits, loaded.metric, len(loaded)) == (100, "jaccard", 1500)


def test_an_empty_index_saves(tmp_path):
    HammingIndex(5).save(tmp_path / "empty")
    assert hashldl.load(tmp_path / "empty", mmap=True).add(codes.pack([1] * 5)).tolist() == [0]


def test_a_mapped_index_changes_its_file_only_on_save(saved):
    index, packed, path = saved
    before, mapped = path.read_bytes(), hashldl.load(path, mmap=True)
    for each in (index, mapped):
        each.add(packed[:700])
        each.remove([3, 1499, 1600])
    assert path.read_bytes() == before
    mapped.save(path)
    for each in (mapped, hashldl.load(path)):
        assert_array_equal(each.search(packed[:9], 7), index.search(packed[:9], 7))


def test_a_file_keeps_nothing_of_a_removed_code(tmp_path):
    bits = np.zeros((100, 64), bool)
    bits[50] = True
    index = HammingIndex(64)
    index.add(codes.pack(bits))
    index.remove(50)
    index.save(tmp_path / "index")
    (blocks,) = hashldl.load(tmp_path / "index")._contents.blocks()
    assert not blocks[:, :64].any()


def test_a_cut_or_changed_file_is_refused(tmp_path):
    index, path = HammingIndex(3), tmp_path / "index"
    index.add(codes.pack(random_bits(9, 3)), np.arange(9) * 2)
    index.save(path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="cut short"):
            hashldl.load(path, mmap=True)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        with pytest.raises(ValueError, match=r"damaged|cut short|format version"):
            hashldl.load(path)


def test_a_false_row_count_is_refused(saved, monkeypatch):
    index, _, path = saved
    state = index.saved_state()
    monkeypatch.setattr(index, "saved_state", lambda: state)
    for n_rows in (2**61, 1537, 1024):
        state["rows"]["n_rows"] = n_rows
        with pytest.raises(ValueError, match="cannot save"):
            index.save(path)
    assert len(hashldl.load(path)) == 1500


@pytest.mark.parametrize("ending", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_failed_save_leaves_the_old_file(saved, ending):
    pytest.importorskip("resource")
    *_, path = saved
    script = f"""
        import resource, signal, numpy as np, hashldl, safetensors.numpy
        index = hashldl.load({str(path)!r})
        index.add(np.ones((100_000, 2), np.uint64))
        signal.signal(signal.SIGXFSZ, signal.{ending})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        index.save({str(path)!r})
    """
    process = run_python(script, check=False)
    assert "OSError" in process.stderr if ending == "SIG_IGN" else process.returncode < 0
    assert len(hashldl.load(path)) == 1500


@pytest.mark.large
def test_more_than_2_gb_of_codes(tmp_path):
    chunk = np.random.default_rng(0).integers(0, 2**64, (2**17, 64), np.uint64)
    index = HammingIndex(4096)
    for _ in range(32):
        index.add(chunk)
    last = index.add(~chunk[:1])
    index.save(tmp_path / "large")
    mapped = hashldl.load(tmp_path / "large", mmap=True)
    (tmp_path / "large").unlink()
    assert len(mapped) * 512 > 2**31
    assert_array_equal(mapped.search(~chunk[:1], 1), ([[0]], [last]))
    assert_array_equal(mapped.get(last), ~chunk[:1])
