import hashlib
import threading
from concurrent.futures import ProcessPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from types import SimpleNamespace

import pytest

from gluonseg import UserError
from gluonseg.weights.download import RemoteFile

CONTENT = b"weights" * 500_000
CHECKSUM = "sha256:" + hashlib.sha256(CONTENT).hexdigest()[:8]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves ``directory`` on loopback, and lists the ``requests``."""
    state = SimpleNamespace(directory=tmp_path / "served", requests=[])
    state.directory.mkdir()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=state.directory)

        def log_message(self, *args):
            state.requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        state.url = f"http://127.0.0.1:{http_server.server_port}"
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield state
        http_server.shutdown()


def test_processes_share_one_download(server, tmp_path):
    (server.directory / "a.pth").write_bytes(CONTENT)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        paths = list(pool.map(RemoteFile(f"{server.url}/a.pth", CHECKSUM).fetch, [tmp_path / "cache"] * 4))
    assert {path.read_bytes() for path in paths} == {CONTENT}
    assert server.requests == ["/a.pth"]


def test_a_damaged_copy_is_fetched_again(server, tmp_path):
    (server.directory / "a.pth").write_bytes(CONTENT)
    (tmp_path / "a.pth").write_bytes(CONTENT[:100])
    assert RemoteFile(f"{server.url}/a.pth", CHECKSUM).fetch(tmp_path).read_bytes() == CONTENT


def test_torchvisions_cache_is_used(server, tmp_path):
    cached = tmp_path / "torch" / "hub" / "checkpoints" / "a.pth"
    cached.parent.mkdir(parents=True)
    cached.write_bytes(CONTENT)
    assert RemoteFile(f"{server.url}/a.pth", CHECKSUM).fetch(tmp_path / "cache") == cached
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "cause"), [("wrong.pth", "checksum"), ("missing.pth", "404"), ("bad.zip", "zip")]
)
def test_a_failure_names_its_cause_and_leaves_nothing(server, tmp_path, name, cause):
    (server.directory / "wrong.pth").write_bytes(b"other")
    (server.directory / "bad.zip").write_bytes(b"<html>")
    with pytest.raises(UserError, match=rf"Could not (download|extract) .*\(.*{cause}.*put the file at"):
        RemoteFile(f"{server.url}/{name}", CHECKSUM).fetch(tmp_path / "cache")
    assert {path.suffix for path in (tmp_path / "cache").iterdir()} <= {".lock"}
