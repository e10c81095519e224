"""The mark that tells an unedited prediction from a file that somebody has corrected.

The mark is a digest of the file's content, appended in a form that the file's format tolerates. It survives
copying and renaming. Any edit removes it or makes it differ from the content.
"""

import hashlib
import os
import struct
import zlib
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from gluonseg.files import PathLike

_KEY = b"gluonseg_prediction"
_SOURCE_LENGTH, _CONTENT_LENGTH = 10, 20
_PLACEHOLDER = b"?" * (_SOURCE_LENGTH + _CONTENT_LENGTH)
_CHUNK_SIZE = 1 << 20


def _encode_png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


class _Encoding(NamedTuple):
    encode: Callable[[bytes], bytes]
    """Return the mark for a digest."""
    terminator: bytes = b""
    """The bytes that end an unmarked file. The mark goes before them."""


_JSON = _Encoding(lambda digest: b',"%s":"%s"' % (_KEY, digest), b"}\n")
_MP4 = _Encoding(lambda digest: struct.pack(">I", 8 + len(_KEY + digest)) + b"free" + _KEY + digest)
_HTML = _Encoding(lambda digest: b"\n<!-- %s %s -->\n" % (_KEY, digest))
_TRAILER = _Encoding(lambda digest: b"\n# %s %s\n" % (_KEY, digest))
_ENCODINGS = {
    ".png": _Encoding(
        lambda digest: _encode_png_chunk(b"tEXt", _KEY + b"\0" + digest), b"\0\0\0\0IEND\xaeB`\x82"
    ),
    ".json": _JSON,
    ".geojson": _JSON,
    ".html": _HTML,
    ".htm": _HTML,
    ".mp4": _MP4,
    ".mov": _MP4,
    # The mark fills the last cell of the last row.
    ".csv": _Encoding(lambda digest: b"%s %s" % (_KEY, digest), b"\n"),
    # YOLO labels allow no comment, so the mark is further decimals of the last coordinate.
    ".txt": _Encoding(lambda digest: b"0000" + digest, b"\n"),
}


def mark_prediction(path: PathLike, source: str = "") -> None:
    """Append the mark to the finished file at ``path``. ``source`` identifies the input that it labels.

    A JSON, CSV or YOLO file must end with a line feed.
    """
    encoding = _get_encoding(path)
    with open(path, "r+b") as file:
        if file_size := file.seek(0, os.SEEK_END):
            content_size = file_size - len(encoding.terminator)
            digest = _compute_digest(file, content_size, _hash_source(source))
            if file.read() != encoding.terminator:
                raise ValueError(f"{path} must end with {encoding.terminator!r} to be marked.")
            file.seek(content_size)
            file.write(encoding.encode(digest) + encoding.terminator)


def is_unedited_prediction(path: PathLike, source: str | None = None) -> bool:
    """Return whether the file at ``path`` is as :func:`mark_prediction` left it, for ``source`` if given.

    An empty text file, which is YOLO's form for an image with no object, holds no edit and so counts too.
    """
    encoding = _get_encoding(path)
    template = encoding.encode(_PLACEHOLDER) + encoding.terminator
    try:
        with open(path, "rb", buffering=0) as file:
            file_size = file.seek(0, os.SEEK_END)
            if file_size <= len(template):
                return not file_size and encoding is _ENCODINGS[".txt"]
            content_size = file.seek(file_size - len(template))
            tail, start = file.read(), template.index(_PLACEHOLDER)
            digest = tail[start : start + len(_PLACEHOLDER)]
            if not digest.isdigit() or tail != encoding.encode(digest) + encoding.terminator:
                return False
            source_hash = digest[:_SOURCE_LENGTH] if source is None else _hash_source(source)
            return digest == _compute_digest(file, content_size, source_hash)
    except OSError:
        return False


def _get_encoding(path: PathLike) -> _Encoding:
    return _ENCODINGS.get(os.path.splitext(path)[1].lower(), _TRAILER)


def _hash_source(source: str) -> bytes:
    return b"%0*d" % (_SOURCE_LENGTH, zlib.crc32(os.fsencode(source)))


def _compute_digest(file: BinaryIO, size: int, source_hash: bytes) -> bytes:
    """Return ``source_hash`` and a decimal hash of the first ``size`` bytes, leaving ``file`` after them."""
    file.seek(0)
    content_hash = hashlib.sha256(source_hash)
    for start in range(0, size, _CHUNK_SIZE):
        content_hash.update(file.read(min(_CHUNK_SIZE, size - start)))
    return b"%s%0*d" % (source_hash, _CONTENT_LENGTH, int.from_bytes(content_hash.digest()[:8]))
