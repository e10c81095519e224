import tracemalloc

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster, read_image
from gluonseg.data.readers.tiff import segments
from tests.data.readers.support import RGB, create_samples, open_with_gdal, save_with_gdal

DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"]
LAYOUTS = [
    {"blockysize": 1},
    {"blockysize": 7},
    {"blockysize": 100},
    {"tiled": True, "blockxsize": 16, "blockysize": 32},
]


def read_with_gdal(path):
    """Return what GDAL reads, with one 8-bit band repeated as RGB."""
    with open_with_gdal(path) as dataset:
        expected = dataset.read(masked=dataset.nodata is not None).transpose(1, 2, 0)
    if expected.dtype == np.uint8 and expected.shape[2] == 1:
        expected = expected.repeat(3, axis=2)
    return np.ma.filled(expected.astype(np.float32), np.nan)


@settings(max_examples=300)
@given(
    st.sampled_from(DTYPES),
    st.tuples(st.integers(9, 50), st.integers(9, 50), st.integers(1, 13)),
    st.sampled_from(LAYOUTS),
    st.fixed_dictionaries(
        {
            "interleave": st.sampled_from(["pixel", "band"]),
            "compress": st.sampled_from(["none", "lzw", "deflate", "zstd", "packbits", "lzma"]),
            "predictor": st.sampled_from([1, 2, 3]),
            "endianness": st.sampled_from(["little", "big"]),
            "bigtiff": st.sampled_from(["yes", "no"]),
        }
    ),
    st.data(),
)
def test_every_layout_and_window_matches_gdal(tmp_path_factory, dtype, shape, layout, options, data):
    if options["compress"] not in ("lzw", "deflate", "zstd") or (
        options["predictor"] == 3 and dtype[0] != "f"
    ):
        options["predictor"] = 1
    samples = create_samples(shape, dtype)
    if dtype != "uint8" and data.draw(st.booleans()):
        samples[::3, ::2, 0] = options["nodata"] = 7
    path = save_with_gdal(tmp_path_factory.getbasetemp() / "layout.tif", samples, **layout, **options)
    expected = read_with_gdal(path)
    starts = [data.draw(st.integers(0, length - 1)) for length in shape[:2]]
    window = tuple(slice(start, start + data.draw(st.integers(1, 50))) for start in starts)
    with open_raster(path) as raster:
        assert (*raster.size, raster.band_count) == expected.shape
        assert np.array_equal(raster.read(window), expected[window], equal_nan=True)
        assert np.array_equal(raster.read(), expected, equal_nan=True)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint16", {"nbits": 12}),
        ("float32", {"nbits": 16}),
        ("uint16", {"compress": "lerc"}),
        ("float32", {"compress": "lerc_zstd", "tiled": True}),
        ("uint8", {"compress": "webp", "tiled": True}),
        ("uint8", {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}),
        ("uint8", {"compress": "jpeg", "photometric": "ycbcr", "blockysize": 16}),
        ("uint8", {"compress": "jpeg", "interleave": "band"}),
        ("uint8", {"compress": "jpeg"}),
        ("uint16", {"driver": "COG", "blocksize": 16}),
    ],
)
def test_other_encodings_match_gdal(tmp_path, dtype, options):
    gradient = (np.indices((40, 56, 3)) * np.reshape([2, 1, 50], (3, 1, 1, 1))).sum(axis=0)
    path = save_with_gdal(tmp_path / "a.tif", gradient.astype(dtype), **options)
    tolerance = 3 if options.get("compress") == "jpeg" else 0  # JPEG decoders differ in rounding.
    assert np.abs(read_image(path) - read_with_gdal(path)).max() <= tolerance


def test_complex_samples_give_their_magnitude(tmp_path):
    path = save_with_gdal(tmp_path / "a.tif", np.full((9, 9), 3 + 4j, np.complex64))
    assert (read_image(path) == 5).all()


def test_omitted_tiles_are_nodata(tmp_path):
    samples = np.full((32, 32, 1), -1, np.int16)
    samples[:16, :16] = 5
    options = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True, "nodata": -1}
    path = save_with_gdal(tmp_path / "a.tif", samples, **options)
    assert np.array_equal(read_image(path), np.where(samples < 0, np.nan, samples), equal_nan=True)


def test_real_files_match_gdal(real_data):
    paths = sorted(real_data.rglob("*.tif*"))
    assert paths
    for path in paths:
        with open_raster(path) as raster, open_with_gdal(path) as dataset:
            samples = raster.decoder.read(None, 0)[0]
            assert np.array_equal(samples, dataset.read().transpose(1, 2, 0), equal_nan=True), path


@pytest.mark.parametrize(
    "layout", [{}, {"rowsperstrip": 8, "compression": "zlib"}, {"tile": (64, 64), "compression": "zlib"}]
)
def test_memory_of_windowed_reads_is_bounded(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(segments, "CACHE_BYTES", 2**19)
    scene = np.ones((2048, 1024, 5), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", scene, photometric="minisblack", planarconfig="contig", **layout)
    with open_raster(tmp_path / "a.tif") as raster:
        tracemalloc.start()
        total = sum(raster.read(np.s_[top : top + 64, 100:164]).sum() for top in range(0, 2048, 64))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert total == 2048 * 64 * 5 and peak_bytes < scene.nbytes / 8


def test_oversized_compressed_strip_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "MAX_SEGMENT_BYTES", 1000)
    tifffile.imwrite(tmp_path / "a.tif", RGB, compression="zlib")
    with pytest.raises(UserError, match="TILED=YES"):
        open_raster(tmp_path / "a.tif")
