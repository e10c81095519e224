import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster, read_image
from gluonseg.data.readers.video import VideoDecoder
from tests.data.readers.support import RGB, save_image

av = pytest.importorskip("av")

FRAME_COUNT = 40


def save_video(path, codec="libx264", rotation=0, **container_options):
    with av.open(path, "w", container_options=container_options) as container:
        stream = container.add_stream(codec, rate=Fraction(30000, 1001))
        context = stream.codec_context
        context.height, context.width, context.gop_size = 48, 64, 8
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(FRAME_COUNT):
            pixels = np.full((48, 64, 3), 5 * index, np.uint8)
            pixels[:16, index : index + 16, 0] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def decode_all_frames(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.fixture
def decode_calls(monkeypatch):
    calls, decode_next = [], VideoDecoder._decode_next
    monkeypatch.setattr(VideoDecoder, "_decode_next", lambda self: calls.append(1) or decode_next(self))
    return calls


@pytest.mark.parametrize(
    "variant",
    [
        "libx264.mp4",
        "libx264.mkv",
        "libx264.avi",
        "libx264.mts",
        "mpeg4.avi",
        "mjpeg.avi",
        "libvpx.webm",
        "mpeg2video.mpg",
    ],
)
def test_any_access_order_matches_sequential_decoding(tmp_path, variant):
    path = save_video(tmp_path / variant, variant.split(".")[0])
    expected = decode_all_frames(path)
    with open_raster(path) as raster:
        assert (raster.size, raster.frame_count) == ((48, 64), FRAME_COUNT)
        assert float(raster.frame_rate) == pytest.approx(29.97, abs=0.01)
        assert np.array_equal(list(raster.iterate_frames()), expected)
        for index in np.random.default_rng(0).permutation(FRAME_COUNT):
            assert np.array_equal(raster.read(frame=index), expected[index])


def test_reopening_for_each_frame_decodes_each_frame_once(tmp_path, decode_calls):
    path = save_video(tmp_path / "a.mp4")
    for index in range(FRAME_COUNT):
        read_image(path, frame=index)
    assert len(decode_calls) == FRAME_COUNT


def test_random_access_starts_at_a_keyframe(tmp_path, decode_calls):
    read_image(save_video(tmp_path / "a.mp4"), frame=FRAME_COUNT - 1)
    assert len(decode_calls) <= 9


def test_concurrent_reads(tmp_path):
    path = save_video(tmp_path / "a.mp4")
    with ThreadPoolExecutor(4) as executor, open_raster(path) as raster:
        for read in (lambda index: read_image(path, frame=index), lambda index: raster.read(frame=index)):
            assert np.array_equal(list(executor.map(read, range(FRAME_COUNT))), decode_all_frames(path))


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_display_rotation_is_applied(tmp_path, rotation):
    path = save_video(tmp_path / "a.mp4", rotation=rotation)
    assert np.array_equal(read_image(path, frame=3), np.rot90(decode_all_frames(path)[3], rotation // 90))


def test_truncated_video_is_refused(tmp_path):
    path = save_video(tmp_path / "a.mp4", movflags="faststart")
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(UserError, match="truncated"):
        open_raster(path)


def test_playlist_does_not_open_another_file(tmp_path):
    save_video(tmp_path / "other.mp4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UserError, match="a.mp4 cannot be read"):
        open_raster(tmp_path / "a.mp4")


def test_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UserError, match=r'pip install "\.\[video\]"'):
        open_raster(save_image(tmp_path / "a.mp4", RGB, format="PNG"))
