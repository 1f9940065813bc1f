import os
import stat

import numpy as np
import pytest

import hashldl
from hashldl import HammingIndex, cli

posix = pytest.mark.skipif(not hasattr(os, "chown"), reason="needs owners")


@posix
def test_the_old_files_owner_group_and_mode_are_kept(tmp_path):
    path = tmp_path / "index"
    HammingIndex(8).save(path)
    groups = [4321] if os.geteuid() == 0 else set(os.getgroups()) - {path.stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    wanted = os.geteuid() or 1234, min(groups), 0o640
    os.chown(path, *wanted[:2])
    path.chmod(0o640)
    HammingIndex(9).save(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == wanted


@posix
def test_the_file_is_synced_before_the_rename_and_its_folder_after(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "index"
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    HammingIndex(8).save(path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_a_removed_rows_text_id_leaves_the_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "alice,00000000000000a1\nsecret-bob,00000000000000b2\ncarol,00000000000000c7\n"
    (tmp_path / "a.csv").write_text("name,hash\n" + rows)
    assert cli.run(["index", "a.csv", "-o", "a.hldl"]) == 0
    index = hashldl.load("a.hldl", mmap=True)
    index.remove("secret-bob")
    index.save("b.hldl")
    assert b"secret" in (tmp_path / "a.hldl").read_bytes()
    assert b"secret" not in (tmp_path / "b.hldl").read_bytes()

    index = hashldl.load("b.hldl")
    index.add(hashldl.codes.from_integers(np.array([0xB2])), ["1"])
    index.save("b.hldl")
    capsys.readouterr()
    assert cli.run(["search", "b.hldl", "a.csv", "-k", "1"]) == 0
    assert [line.split(",")[2] for line in capsys.readouterr().out.split()[1:]] == [
        "alice",
        "1",
        "carol",
    ]
