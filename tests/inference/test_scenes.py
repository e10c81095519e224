import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gluonseg.inference import OutputOptions, PredictOptions, predict_files, scenes
from tests.inference.support import FOUR_BANDS, UNIFORM, create_segmenter, draw_blocks


@given(st.integers(20, 300), st.integers(20, 300), st.integers(0, 15), st.integers(0, 15))
def test_a_resized_window_equals_that_of_the_resized_image(height, width, top, left):
    image = np.random.default_rng(0).random((130, 90, 1), np.float32)
    expected = np.array(Image.fromarray(image[..., 0]).resize((width, height), Image.Resampling.BILINEAR))
    window = np.s_[top : height - 2, left:width]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scenes, "MAX_READ_SIDE", 40)
        actual = scenes.read_resized_window(image, (height, width), window, UNIFORM)
    np.testing.assert_allclose(actual[..., 0], expected[window], atol=1e-4)


@pytest.mark.parametrize("keywords", [{"tile": True}, {"tile": True, "scale": 0.6}, {"scale": 0.3}])
def test_a_scene_read_by_window_equals_one_read_whole(tmp_path, monkeypatch, keywords):
    image = np.dstack([draw_blocks(300, 280, side=20)[0], np.ones((300, 280))]).astype(np.uint16) * 4
    image[100:170, 50:] = 0
    tifffile.imwrite(
        tmp_path / "a.tif",
        image,
        photometric="minisblack",
        planarconfig="contig",
        extratags=[(42113, "s", 0, "0")],
    )
    segmenter, options = create_segmenter(FOUR_BANDS), {"tile_size": 64, **keywords}
    expected = segmenter.predict(tmp_path / "a.tif", **options)
    assert (expected.labels == 255).sum() == 70 * 230

    monkeypatch.setattr(scenes, "MAX_LOADED_BYTES", 1000)
    monkeypatch.setattr(scenes, "MAX_PREVIEW_PIXELS", 100 * 100)
    output_options = OutputOptions(format=("geotiff", "png"), overlay=True)
    predict_files(
        segmenter, [tmp_path / "a.tif"], tmp_path / "out", PredictOptions(**options), output_options
    )
    for name in ("a.tif", "a.png"):
        assert (np.array(Image.open(tmp_path / "out" / name)) == expected.labels).mean() > 0.9999
    assert cv2.imread(str(tmp_path / "out" / "a_overlay.jpg")).shape == (100, 94, 3)
    preview = segmenter.predict(tmp_path / "a.tif", **options).image
    assert np.array_equal(preview, expected.image[::3, ::3, :3], equal_nan=True)
