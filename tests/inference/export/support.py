"""Models, inputs and reference logits for the export tests."""

import mxnet as mx
import numpy as np

from gluonseg.data import LabelMap
from gluonseg.model_zoo import Spec, build_model
from gluonseg.nn.interpolation import Resampling
from gluonseg.nn.upsampling import resize_logits


def create_perturbed_model(model="fcn", backbone="resnet18", **options):
    """Return a model in which no parameter keeps a value, such as 0 or 1, that would hide its layer."""
    mx.random.seed(0)
    rng = np.random.default_rng(0)
    label_map = LabelMap.of_classes(["sky", '"é" <b>', "road"], [(1, 2, 3), (4, 5, 6), (7, 8, 9)])
    network = build_model(Spec(model, backbone, label_map, **options), pretrained_base=False)
    for parameter in network.collect_params().values():
        values = parameter.data()
        if values.ndim == 1 or not values.norm():
            parameter.set_data(values + mx.nd.array(rng.uniform(-0.2, 0.2, values.shape)))
    network.hybridize(False)
    return network


def create_rgb_images(*shape):
    return np.random.default_rng(1).integers(0, 256, (*shape, 3), np.uint8)


def create_five_band_images(*shape):
    """Return NHWC pixels with nodata, a hot pixel and an infinite one."""
    images = np.random.default_rng(1).normal(2000, 500, (*shape, 5)).astype(np.float32)
    images[:, :9, :7], images[:, 20, 20], images[:, 25, 9, 1] = np.nan, 65535, -np.inf
    return images


def convert_to_nchw(images):
    return images.transpose(0, 3, 1, 2).astype(np.float32)


def compute_expected_logits(model, images, working_size=None):
    """Run the layers imperatively, between the host's preprocessing and its resize of the logits."""
    spec, size = model.spec, images.shape[1:3]
    working_size = working_size or spec.preprocessing.get_working_size(*size)
    x = np.stack([spec.preprocessing.prepare_input(image, working_size) for image in images])
    padding = [(0, -side % spec.input_multiple) for side in working_size]
    x = mx.nd.array(np.pad(x, [(0, 0), (0, 0), *padding], "edge"))
    resampling = Resampling(size, spec.align_corners, tuple(np.divide(working_size, x.shape[2:])))
    coarse_logits = model.decode(mx.nd, x, model.backbone(x))[0].asnumpy()
    return np.stack([resize_logits(logits, resampling) for logits in coarse_logits])
