"""The video decoder: sequential reads continue decoding, and other reads seek to a keyframe."""

import bisect
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gluonseg.data.readers.decoder import Decoder, Window, check_size, create_missing_extra_error

# FFmpeg detects the format by content, and playlist formats would open other files or URLs.
_OPEN_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg",
}
_LOSSLESS_CODECS = ("ffv1", "png", "rawvideo", "huffyuv", "qtrle", "utvideo")
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # From counter-clockwise degrees to EXIF.


class FrameIndex(NamedTuple):
    frame_count: int
    timestamps: list[int]
    """Of each frame in display order. Empty if the container's timestamps cannot identify frames."""
    keyframes: list[int]


class VideoDecoder(Decoder):
    sample_count, dtype = 3, np.dtype(np.uint8)
    _frame: Any
    _position: int
    """The index of ``_frame``, the last decoded frame."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        status = path.stat()
        self._absolute_path = path.absolute()
        self._index = _build_index(self._absolute_path, status.st_mtime_ns, status.st_size)
        self.frame_count = self._index.frame_count
        self._start_decoding()
        self.stored_size = self._frame.height, self._frame.width
        self.orientation = _ORIENTATIONS.get(round(self._frame.rotation) % 360, 1)
        self.frame_rate = self._stream.average_rate or self._stream.guessed_rate
        self.is_lossy = self._stream.codec_context.name not in _LOSSLESS_CODECS

    def decode(self, window: Window, frame: int) -> np.ndarray:
        keyframes = self._index.keyframes
        keyframe = keyframes[bisect.bisect_right(keyframes, frame) - 1]
        if frame < self._position or keyframe > self._position + 1:
            self._seek(keyframe, frame)
        while self._position < frame:
            self._frame, self._position = self._decode_next(), self._position + 1
        height, width = self.stored_size
        return np.array(self._frame.to_ndarray(format="rgb24", width=width, height=height)[window])

    def close(self) -> None:
        self._container.close()

    def _start_decoding(self) -> None:
        self._container, self._stream = _open_stream(self._absolute_path)
        self._frames: Iterator[Any] = self._container.decode(self._stream)
        self._frame, self._position = self._decode_next(), 0

    def _seek(self, keyframe: int, target: int) -> None:
        """Move to a frame at or before ``target``."""
        timestamps = self._index.timestamps
        # Some containers seek imprecisely, so the position comes from the decoded frame's timestamp.
        for candidate in (keyframe, *[each for each in self._index.keyframes if each < keyframe][-1:]):
            if not candidate:
                break
            self._container.seek(timestamps[candidate], stream=self._stream)
            self._frames = self._container.decode(self._stream)
            frame = next(self._frames, None)
            if frame is not None and frame.key_frame and frame.pts in timestamps[: target + 1]:
                self._frame, self._position = frame, bisect.bisect_left(timestamps, frame.pts)
                return
        self.close()
        self._start_decoding()

    def _decode_next(self) -> Any:
        if (frame := next(self._frames, None)) is None:
            raise ValueError(f"the video ends before its {self.frame_count} frames")
        return frame


def _open_stream(path: Path) -> tuple[Any, Any]:
    try:
        import av
    except ImportError:
        raise create_missing_extra_error(path, "video") from None
    with contextlib.ExitStack() as stack:
        container = stack.enter_context(av.open(str(path), container_options=_OPEN_OPTIONS))
        stream: Any = container.streams.best("video")
        if stream is None:
            raise ValueError("it contains no video stream")
        check_size(stream.codec_context.height, stream.codec_context.width, path)
        stack.pop_all()
        return container, stream


@functools.lru_cache(256)
def _build_index(path: Path, modification_time: int, byte_count: int) -> FrameIndex:
    """List the frames by demuxing, without decoding. The last two arguments invalidate the cache."""
    container, stream = _open_stream(path)
    with container:
        packets = [
            (packet.pts, packet.is_keyframe, packet.is_discard)
            for packet in container.demux(stream)
            if packet.size
        ]
        if "mov" in container.format.name and len(packets) < len(stream.index_entries):
            raise ValueError("the file is truncated")
        has_timestamps = container.format.name != "avi" or not stream.codec_context.has_b_frames
    # Frames before the first keyframe cannot be decoded.
    start = next((index for index, (_, is_keyframe, _) in enumerate(packets) if is_keyframe), 0)
    frames = [(pts, is_keyframe) for pts, is_keyframe, is_discarded in packets[start:] if not is_discarded]
    if not has_timestamps or len({pts for pts, _ in frames} - {None}) < len(frames):
        return FrameIndex(len(frames), [], [0])
    frames = sorted(frame for frame in frames if frame[0] >= packets[start][0])
    keyframes = [index for index, (_, is_keyframe) in enumerate(frames) if is_keyframe or not index]
    return FrameIndex(len(frames), [pts for pts, _ in frames], keyframes)
