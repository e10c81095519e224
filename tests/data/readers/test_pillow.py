import base64
import json
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster, read_image, read_image_size
from tests.data.readers.support import GREY, RGB, create_exif, create_samples, save_image


@pytest.mark.parametrize(
    "variant",
    [
        "L.png",
        "LA.png",
        "P.gif",
        "P.png",
        "RGBA.png",
        "CMYK.jpg",
        "1.bmp",
        "1.png",
        "RGB.avif",
        "RGB.webp",
        "RGB.ppm",
        "CMYK.tif",
        "YCbCr.tif",
        "P.tif",
        "PA.tif",
        "1.tif",
        "L.tif",
        "LA.tif",
        "RGBA.tif",
    ],
)
def test_modes_match_pillow_conversion(tmp_path, variant):
    path = save_image(tmp_path / variant, Image.fromarray(RGB).convert(variant.split(".")[0]))
    with Image.open(path) as image:
        assert np.array_equal(read_image(image), image.convert("RGB"))
        assert np.array_equal(read_image(path), image.convert("RGB"))


@pytest.mark.parametrize("band_count", [1, 3])
def test_16bit_png_keeps_its_depth(tmp_path, band_count):
    samples = create_samples((24, 32, band_count), np.uint16)
    cv2.imwrite(tmp_path / "a.png", samples[..., ::-1])
    image = read_image(tmp_path / "a.png")
    assert image.dtype == np.float32 and np.array_equal(image, samples)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("variant", ["RGB.jpg", "RGB.png", "RGB.tif", "CMYK.tif", "RGB.webp", "RGB.avif"])
def test_exif_orientation_is_applied_to_every_window(tmp_path, orientation, variant):
    image = Image.fromarray(RGB).convert(variant.split(".")[0])
    stored = Image.fromarray(read_image(save_image(tmp_path / f"plain-{variant}", image)))
    stored.getexif()[0x0112] = orientation
    expected = np.array(ImageOps.exif_transpose(stored))
    path = save_image(tmp_path / variant, image, exif=create_exif(orientation))
    assert read_image_size(path) == expected.shape[:2]
    with open_raster(path) as raster, Image.open(path) as opened_image:
        assert np.array_equal(raster.read(), expected)
        assert np.array_equal(raster.read(np.s_[2:9, 5:20]), expected[2:9, 5:20])
        assert np.array_equal(read_image(opened_image), expected)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_animation_is_a_sequence(tmp_path, suffix):
    frames = [Image.fromarray(frame) for frame in (GREY, 255 - GREY, GREY // 2)]
    path = save_image(
        tmp_path / f"a.{suffix}", frames[0], save_all=True, append_images=frames[1:], lossless=True
    )
    for index in (2, 0, 1):
        assert np.array_equal(read_image(path, frame=index), frames[index])
    with pytest.raises(UserError, match="has 3 frames"):
        read_image(path)


def test_labelme_file_gives_its_embedded_image(tmp_path):
    content = base64.b64encode(save_image(tmp_path / "a.png", RGB).read_bytes()).decode()
    (tmp_path / "a.json").write_text(json.dumps({"imageData": content}))
    assert np.array_equal(read_image(tmp_path / "a.json"), RGB)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_000, 60_000])
def test_oversized_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray(save_image(tmp_path / "huge.png", RGB).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(UserError, match="huge.png is over the limit of 201 megapixels"):
        read_image_size(tmp_path / "huge.png")
