import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster, read_image
from tests.data.readers.support import RGB, save_image

SUFFIXES = ["jpg", "png", "tif", "jp2", "avif", "gif", "bmp", "webp"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncated_invalid_and_missing_files_are_named(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)  # As importing GluonCV leaves it.
    truncated = save_image(tmp_path / f"truncated.{suffix}", RGB)
    truncated.write_bytes(truncated.read_bytes()[:-200])
    (tmp_path / f"text.{suffix}").write_text("hello")
    for name in ("truncated", "text", "missing"):
        with pytest.raises(UserError, match=f"{name}.{suffix}"):
            read_image(tmp_path / f"{name}.{suffix}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_corrupt_headers_raise_only_user_errors(tmp_path, suffix):
    path = save_image(tmp_path / f"a.{suffix}", RGB)
    original, rng, error_count = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    for _ in range(60):
        content = original.copy()
        content[rng.integers(0, 160, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(content)
        try:
            with open_raster(path) as raster:
                assert raster.read(np.s_[:8, :8], frame=0).shape[2] == raster.band_count
        except UserError:
            error_count += 1
    assert error_count > 0


def test_format_is_detected_by_content(tmp_path):
    assert np.array_equal(read_image(save_image(tmp_path / "a.png", RGB, format="TIFF")), RGB)
    assert np.array_equal(read_image(save_image(tmp_path / "a.tif", RGB, format="PNG")), RGB)
