from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from gluonseg.inference import OutputOptions, predict_files
from tests.inference.support import draw_blocks

av = pytest.importorskip("av")
FRAME_RATE = Fraction(30000, 1001)


def write_video(path, images):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", FRAME_RATE)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *images[0].shape[:2], "rgb24"
        for frame in (*(av.VideoFrame.from_ndarray(image, "rgb24") for image in images), None):
            container.mux(stream.encode(frame))


@pytest.mark.parametrize("size", [(48, 64), (47, 65)])
def test_a_video_gives_an_overlay_video(segmenter, tmp_path, size):
    images = [draw_blocks(*size, seed, side=16)[0] for seed in range(6)]
    write_video(tmp_path / "clip.mov", images)
    assert predict_files(segmenter, [tmp_path], tmp_path / "out") == {}
    (path,) = (tmp_path / "out").iterdir()
    with av.open(str(path)) as container:
        assert container.streams.video[0].average_rate == FRAME_RATE
        actual = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    expected = np.array([result.overlay() for result in segmenter.predict(images)], int)
    assert np.abs(actual - expected).mean() < 0.5 * np.abs(images - expected).mean()


def test_masks_of_a_video_are_numbered_by_frame(segmenter, tmp_path):
    images, labels = zip(*(draw_blocks(seed=seed) for seed in range(3)), strict=True)
    write_video(tmp_path / "clip.mov", images)
    predict_files(segmenter, [tmp_path], tmp_path / "out", writing=OutputOptions(format="png"))
    paths = sorted((tmp_path / "out").iterdir())
    assert paths[2].name == "clip_000002.png"
    assert np.array_equal([np.array(Image.open(path)) for path in paths], labels)
