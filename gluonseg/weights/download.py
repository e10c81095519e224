"""Weights that GluonCV and torchvision publish, found in their caches or downloaded and verified."""

import os
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from gluonseg.files import PathLike, write_atomically
from gluonseg.runtime.download import DownloadError, download_file, has_checksum

GLUON_REPO_URL = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
TORCH_REPO_URL = "https://download.pytorch.org/models/"


@dataclass(frozen=True)
class RemoteFile:
    """``checksum`` is ``algorithm:digits``. For a zip URL, it applies to the one .params file inside."""

    url: str
    checksum: str

    @classmethod
    def from_gluoncv(cls, name: str, sha1: str) -> RemoteFile:
        return cls(f"{GLUON_REPO_URL}gluon/models/{name}-{sha1[:8]}.zip", f"sha1:{sha1}")

    @classmethod
    def from_torchvision(cls, name: str, sha256_prefix: str) -> RemoteFile:
        return cls(f"{TORCH_REPO_URL}{name}-{sha256_prefix}.pth", f"sha256:{sha256_prefix}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2].replace(".zip", ".params")

    def fetch(self, root: PathLike | None = None) -> Path:
        """Return the verified file, stored in ``root``: by default GluonCV's cache, ``~/.mxnet/models``."""
        from filelock import FileLock

        directory = Path(root) if root else Path(os.environ.get("MXNET_HOME", "~/.mxnet"), "models")
        path = directory.expanduser() / self.name
        torch_home = os.environ.get("TORCH_HOME", Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch"))
        for cached_path in (path, Path(torch_home, "hub", "checkpoints", self.name).expanduser()):
            if has_checksum(cached_path, self.checksum):
                return cached_path
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            try:
                if not has_checksum(path, self.checksum):  # Another process may have held the lock.
                    self._download(path)
            except DownloadError as error:
                raise DownloadError(f"{error} Check the connection, or put the file at {path}.") from None
        return path

    def _download(self, path: Path) -> None:
        mirror_url = os.environ.get("MXNET_GLUON_REPO", GLUON_REPO_URL).rstrip("/") + "/"
        url = self.url.replace(GLUON_REPO_URL, mirror_url)
        if not url.endswith(".zip"):
            return download_file(url, path, self.checksum)
        with tempfile.TemporaryDirectory() as directory, write_atomically(path) as temporary_path:
            download_file(url, archive_path := Path(directory, path.with_suffix(".zip").name))
            try:
                with zipfile.ZipFile(archive_path) as archive, temporary_path.open("wb") as file:
                    shutil.copyfileobj(archive.open(self.name), file)
            except (zipfile.BadZipFile, KeyError) as error:
                raise DownloadError(f"Could not extract {self.name} from {url} ({error}).") from None
            if not has_checksum(temporary_path, self.checksum):
                raise DownloadError(f"Could not download {url} (its checksum is not {self.checksum}).")
