import hashlib
from pathlib import Path

import pytest

from gluonseg import UserError, utils
from tests.oracles import import_gluoncv
from tests.runtime.test_download import CONTENT, base_url  # noqa: F401

SHA1 = hashlib.sha1(CONTENT).hexdigest()


@pytest.mark.parametrize(
    "arguments",
    [(), ("directory",), ("new/name",), ("stale",), ("stale", True), ("stale", False, SHA1)],
    ids=str,
)
def test_download_matches_gluoncv(base_url, tmp_path, monkeypatch, arguments):  # noqa: F811
    results = []
    for index, module in enumerate([utils, import_gluoncv().utils]):
        (tmp_path / f"{index}/directory").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / str(index))
        Path("stale").write_text("stale")
        path = module.download(f"{base_url}/file", *arguments)
        results.append((path, Path(path).read_bytes(), module.check_sha1(path, SHA1[:8])))
    assert results[0] == results[1]


def test_the_query_is_not_part_of_the_file_name(base_url, tmp_path):  # noqa: F811
    assert utils.download(f"{base_url}/file?raw=true", tmp_path) == str(tmp_path / "file")
    with pytest.raises(UserError, match="no file name"):
        utils.download(base_url, tmp_path)
