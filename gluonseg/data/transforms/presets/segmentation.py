"""The preprocessing of GluonCV's segmentation tutorials."""

import mxnet as mx
from mxnet.ndarray import NDArray

from gluonseg.data.transforms.preprocessing import Preprocessing


def test_transform(img: NDArray, ctx: mx.Context) -> NDArray:
    """Convert an HWC RGB image from 0 to 255 to a 1xCxHxW batch with ImageNet's normalisation on ``ctx``."""
    return mx.nd.array(Preprocessing().normalise(img.asnumpy()[None]), ctx)
