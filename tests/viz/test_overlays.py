import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from gluonseg.viz import overlay, overlays, palette_image


def create_palette(count):
    return [(index % 256, 200, index // 256) for index in range(count)]


@pytest.mark.parametrize(("class_count", "ignored"), [(2, 255), (255, 255), (256, 65535), (300, 65535)])
def test_ids_round_trip_through_png(class_count, ignored, tmp_path):
    palette_image(np.array([[0, class_count - 1, -1]]), create_palette(class_count)).save(
        tmp_path / "mask.png"
    )
    assert np.asarray(Image.open(tmp_path / "mask.png")).tolist() == [[0, class_count - 1, ignored]]


def test_palette_gives_each_class_its_color():
    result = palette_image(np.arange(256.0).reshape(1, -1), create_palette(256))
    assert result.mode == "P"
    assert (np.asarray(result.convert("RGB"))[0] == create_palette(256)).all()


def test_id_without_a_color_is_refused():
    with pytest.raises(UserError, match="holds 2"):
        palette_image(np.array([[2]]), create_palette(2))


@pytest.mark.parametrize("convert", [np.asarray, Image.fromarray])
def test_overlay_blends_at_half_opacity_except_where_ignored(convert, monkeypatch):
    monkeypatch.setattr(overlays, "CHUNK_PIXELS", 100)
    rng = np.random.default_rng(0)
    pixels, labels = rng.integers(0, 256, (31, 23, 3), np.uint8), rng.integers(-1, 300, (31, 23))
    labels[0] = -1
    image = convert(pixels.copy())
    expected = np.where(labels[..., None] < 0, pixels, (pixels + np.array(create_palette(300))[labels]) / 2)
    assert np.abs(np.asarray(overlay(image, labels, create_palette(300))) - expected).max() <= 1
    assert (np.asarray(image) == pixels).all()


def test_legend_shows_only_the_classes_present():
    palette = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    labels = np.repeat([[0, 2]], 150, 1).repeat(200, 0)
    result = overlay(np.zeros((200, 300, 3), np.uint8), labels, palette, ["a", "b", "дорога\n"])
    drawn_colors = {color for _, color in result.getcolors(1 << 16)}
    assert [color in drawn_colors for color in palette] == [True, False, True]


@pytest.mark.parametrize("shape", [(1, 1), (32, 32), (400, 33), (300, 400)])
def test_legend_of_many_classes_covers_at_most_a_quarter(shape):
    image, labels = np.zeros((*shape, 3), np.uint8), np.arange(np.prod(shape)).reshape(shape) % 150
    names = [f"class {index} " * 9 for index in range(150)]
    plain, with_legend = (
        np.asarray(overlay(image, labels, create_palette(150), classes)) for classes in (None, names)
    )
    assert with_legend.shape == image.shape
    assert (plain == with_legend)[shape[0] // 4 + 1 :].all()


def test_overlay_makes_no_full_size_temporaries():
    image, labels = np.zeros((3000, 4000, 3), np.uint8), np.zeros((3000, 4000), np.uint8)
    tracemalloc.start()
    overlay(image, labels, create_palette(2), ["a", "b"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes


def test_overlay_refuses_a_mask_of_another_size():
    with pytest.raises(UserError, match="shape"):
        overlay(np.zeros((4, 5, 3), np.uint8), np.zeros((5, 4), int), create_palette(2))


def test_importing_loads_no_slow_library():
    code = "import sys, gluonseg.viz, gluonseg.metrics; print({'mxnet', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
