import threading
from concurrent.futures import ThreadPoolExecutor

import mxnet as mx
import numpy as np
import pytest
import tifffile
from PIL import Image

from gluonseg import UserError
from gluonseg.inference import Segmenter
from gluonseg.inference import segmenter as segmenter_module
from tests.inference.support import FOUR_BANDS, create_segmenter, draw_blocks


def test_every_form_of_input_gives_the_same_labels(segmenter, tmp_path):
    image, labels = draw_blocks()
    Image.fromarray(image).save(tmp_path / "a.png")
    inputs = [tmp_path / "a.png", str(tmp_path / "a.png"), Image.fromarray(image), image / 255]
    inputs += [image.transpose(2, 0, 1), mx.nd.array(image, dtype="uint8"), image.astype(np.uint16) * 257]
    for batch in (inputs, iter(inputs)):
        results = segmenter.predict(batch)
        assert isinstance(results, list) and len(results) == len(inputs)
        assert all((result.labels == labels).all() for result in results)
    assert segmenter.predict([]) == []


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (draw_blocks()[0] / 127.5 - 1, {}, "normalised"),
        (np.ones((40, 40, 5), np.uint16), {}, "has 5 bands, but the model expects 3"),
        (draw_blocks()[0], {"scales": ()}, "scales"),
        (draw_blocks()[0], {"scale": float("nan")}, "scale=nan"),
        (draw_blocks()[0], {"scale": 2, "base_size": 64}, "both set the scale"),
    ],
)
def test_invalid_input(segmenter, image, options, message):
    with pytest.raises(UserError, match=message):
        segmenter.predict(image, **options)


def test_bands_select_and_order(segmenter):
    image, labels = draw_blocks()
    assert (segmenter.predict(image, bands=(3, 2, 1)).labels == 2 - labels).all()


@pytest.mark.parametrize("options", [{}, {"tile": True, "tile_size": 64}])
def test_a_result_needs_neither_its_input_buffer_nor_the_network(segmenter, options):
    image, labels = draw_blocks(100, 100)
    result = segmenter.predict(image, **options)
    image[:], call_count = 0, len(segmenter.input_sizes)
    assert (result.probabilities.argmax(-1) == labels).all() and result.image.any()
    assert len(segmenter.input_sizes) == call_count


def test_many_logits_are_kept_only_on_request(segmenter, monkeypatch):
    monkeypatch.setattr(segmenter_module, "MAX_STORED_LOGIT_COUNT", 3 * 64 * 64)
    image, labels = draw_blocks(100, 100)
    with pytest.raises(UserError, match="probabilities=True"):
        segmenter.predict(image, tile=True, tile_size=64).probabilities  # noqa: B018
    result = segmenter.predict(image, probabilities=True, tile=True, tile_size=64)
    assert (result.probabilities.argmax(-1) == labels).all()


@pytest.mark.parametrize("options", [{}, {"tile": True, "tile_size": 64}, {"scale": 0.5}])
def test_nodata_stays_nodata(options):
    image = np.dstack([draw_blocks(100, 100)[0], np.ones((100, 100))]).astype(np.float32) * 4
    image[30:70, :55] = np.nan
    is_nodata = np.isnan(image[..., 0])
    result = create_segmenter(FOUR_BANDS).predict(image, **options)
    assert ((result.labels == 255) == is_nodata).all()
    assert (np.isnan(result.probabilities[..., 1]) == is_nodata).all()
    assert (np.array(result.mask()) == result.labels).all()
    assert not np.array(result.overlay(legend=False))[is_nodata].any()


def test_a_stack_gives_a_result_for_each_frame(segmenter, tmp_path):
    images, labels = zip(*(draw_blocks(seed=seed) for seed in range(3)), strict=True)
    tifffile.imwrite(tmp_path / "stack.tif", np.stack(images), photometric="rgb")
    results = segmenter.predict(tmp_path / "stack.tif")
    assert [result.frame for result in results] == [0, 1, 2]
    assert np.array_equal([result.labels for result in results], labels)


def test_concurrent_first_calls(camvid_segmenter):
    images = [draw_blocks(32, 48 + 16 * (index % 2), index)[0] for index in range(4)]
    fresh, barrier = Segmenter(camvid_segmenter.model), threading.Barrier(len(images))

    def predict(image):
        barrier.wait()
        return [fresh.predict(image).probabilities for _ in range(3)]

    with ThreadPoolExecutor(len(images)) as pool:
        outputs = list(pool.map(predict, images))
    for image, repeats in zip(images, outputs, strict=True):
        np.testing.assert_allclose(repeats, [camvid_segmenter.predict(image).probabilities] * 3, atol=1e-4)
