import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data.readers.images import read_image
from tests.data.readers.support import GREY, RGB, create_samples


@pytest.mark.parametrize(
    "array", [RGB, RGB[None], RGB.transpose(2, 0, 1), RGB.transpose(2, 0, 1)[None], np.asfortranarray(RGB)]
)
def test_axis_orders_give_the_same_image(array):
    image = read_image(array)
    assert image.dtype == np.uint8 and image.flags.c_contiguous and np.array_equal(image, RGB)


@pytest.mark.parametrize("array", [GREY[..., 0], GREY[..., :1], GREY[None, ..., 0]])
def test_8bit_grey_becomes_rgb(array):
    assert np.array_equal(read_image(array), GREY)


@pytest.mark.parametrize("dtype", ["int16", ">u2", "int64", "float16", "float64"])
@pytest.mark.parametrize("band_count", [1, 2, 4, 12])
def test_other_types_keep_their_units(dtype, band_count):
    samples = create_samples((24, 32, band_count), np.uint8).astype(dtype) * np.array(4, dtype)
    for array in (samples, samples.transpose(2, 0, 1)):
        image = read_image(array)
        assert image.dtype == np.float32 and np.array_equal(image, samples)


@pytest.mark.parametrize("shape", [(1, 40, 3), (3, 40, 3), (2, 2, 3), (3, 3, 3), (24, 32, 200)])
def test_thin_and_hyperspectral_arrays_are_channels_last(shape):
    assert read_image(np.zeros(shape, np.float32)).shape == shape


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_result_does_not_share_the_input_buffer(dtype):
    array = RGB.astype(dtype)
    assert not np.shares_memory(read_image(array), array)


def test_ndarray_is_converted_in_one_call(monkeypatch):
    import mxnet as mx

    array = mx.nd.array(RGB, dtype="uint8")
    monkeypatch.setattr(mx.nd.NDArray, "__getitem__", lambda *_: pytest.fail("element-wise conversion"))
    assert np.array_equal(read_image(array), RGB)


def test_torch_tensor_with_gradient_and_bfloat16():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(RGB).permute(2, 0, 1)
    assert np.array_equal(read_image(tensor), RGB)
    assert np.array_equal(read_image(tensor.bfloat16().requires_grad_()), RGB)


def test_masked_and_infinite_values_become_nan():
    array = np.ma.masked_equal([[1.0, -9999.0, np.inf]], -9999)
    assert np.array_equal(read_image(array), [[[1], [np.nan], [np.nan]]], equal_nan=True)


@pytest.mark.parametrize("source", [None, b"abc", ["a.jpg"], [[1], [1, 2]], RGB[:0], np.stack([RGB, RGB]), 3])
def test_non_images_are_refused(source):
    with pytest.raises(UserError, match="An image"):
        read_image(source)
