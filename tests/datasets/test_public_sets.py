"""Downloads, from a server of the tests' own on the loopback address."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import requests
import scipy.io
from numpy.testing import assert_array_equal

from hashldl import datasets
from hashldl.datasets import public
from samples import labelled_rows

X, D = labelled_rows(10)


class Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requests.append(self.path)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    (served := tmp_path / "served").mkdir()
    scipy.io.savemat(served / "SJAFFE.mat", {"features": X, "labels": D})
    checksum = hashlib.sha256((served / "SJAFFE.mat").read_bytes()).hexdigest()
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        server.requests = []
        monkeypatch.setattr(public, "_ADDRESS", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(public, "_cache", lambda: tmp_path / "cache")
        monkeypatch.setattr(public, "_SHA256", public._SHA256 | {"SJAFFE": checksum})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HASHLDL_DATA", str(tmp_path / "data"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_set_is_downloaded_once(server):
    for name in ("SJAFFE", "sjaffe"):
        assert_array_equal(datasets.load(name)[0], X)
    assert server.requests == ["/SJAFFE.mat"]


def test_a_damaged_cache_is_replaced(server, tmp_path):
    datasets.load("SJAFFE")
    (tmp_path / "cache/SJAFFE.mat").write_bytes(b"damaged")
    assert_array_equal(datasets.load("SJAFFE")[0], X)


def test_a_wrong_download_is_not_kept(tmp_path):
    scipy.io.savemat(tmp_path / "served/SJAFFE.mat", {"features": X + 1, "labels": D})
    with pytest.raises(ValueError, match="checksum"):
        datasets.load("SJAFFE")
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("folder", ["data", "data/ldl"])
def test_the_data_folder_comes_first(server, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    scipy.io.savemat(tmp_path / folder / "SJAFFE.mat", {"features": X + 1, "labels": D})
    np.savez(tmp_path / folder / "mine.npz", features=X + 2, labels=D)
    assert_array_equal(datasets.load("SJAFFE")[0], X + 1)
    assert_array_equal(datasets.load("mine")[0], X + 2)
    assert server.requests == []


def test_a_failed_download_says_which_file_to_put_where(server, tmp_path, monkeypatch):
    monkeypatch.setattr(Handler, "do_GET", lambda _: None)  # The connection just closes.
    with pytest.raises(OSError, match="HASHLDL_DATA") as raised:
        datasets.load("SJAFFE")
    assert f"{server.server_port}/SJAFFE.mat" in str(raised.value)
    assert str(tmp_path / "cache" / "SJAFFE.mat") in str(raised.value)

    (tmp_path / "served/SJAFFE.mat").rename(tmp_path / "cache/SJAFFE.mat")
    assert_array_equal(datasets.load("SJAFFE")[0], X)


def test_a_bad_proxy_is_not_a_bad_checksum(monkeypatch):
    def refuse(*_, **__):
        raise requests.exceptions.InvalidProxyURL  # A ValueError, as a wrong checksum is.

    monkeypatch.setattr(requests, "get", refuse)
    with pytest.raises(OSError, match=r"cannot download SJAFFE \(InvalidProxyURL\)"):
        datasets.load("SJAFFE")


def test_only_a_known_name_is_ever_requested(server):
    with pytest.raises(FileNotFoundError, match=r"digits, .*SBU_3DFE"):
        datasets.load("SBU")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        datasets.load("folder/SJAFFE")
    assert server.requests == []
