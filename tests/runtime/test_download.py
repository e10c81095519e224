import functools
import hashlib
import http.server
import threading

import pytest

from gluonseg.runtime.download import DownloadError, download_file, has_checksum

CONTENT = b"weights" * 1000
CHECKSUM = "sha256:" + hashlib.sha256(CONTENT).hexdigest()[:8]


@pytest.fixture
def base_url(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("server")
    (directory / "file").write_bytes(CONTENT)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_checksum_may_be_a_prefix(base_url, tmp_path):
    path = tmp_path / "new/file"
    assert not has_checksum(path, CHECKSUM)
    download_file(f"{base_url}/file", path, CHECKSUM)
    assert path.read_bytes() == CONTENT and has_checksum(path, CHECKSUM)


@pytest.mark.parametrize(
    ("name", "checksum", "cause"), [("missing", None, "404"), ("file", "sha1:00", "sha1:00")]
)
def test_a_failed_download_keeps_the_existing_file(base_url, tmp_path, name, checksum, cause):
    path = tmp_path / "file"
    path.write_text("previous")
    with pytest.raises(DownloadError, match=f"Could not download .*{cause}"):
        download_file(f"{base_url}/{name}", path, checksum)
    assert path.read_text() == "previous" and list(tmp_path.iterdir()) == [path]
