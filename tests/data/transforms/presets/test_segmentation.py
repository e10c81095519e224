import mxnet as mx
import numpy as np
import pytest

from gluonseg.data.transforms.presets import segmentation
from tests.oracles import import_gluoncv


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_preset_matches_gluoncv(dtype):
    import_gluoncv()
    from gluoncv.data.transforms.presets import segmentation as oracle

    image = mx.nd.array(np.random.default_rng(0).integers(0, 256, (5, 7, 3)), dtype=dtype)
    actual, expected = (module.test_transform(image, mx.cpu(1)) for module in (segmentation, oracle))
    assert actual.context == expected.context
    np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), atol=1e-5, strict=True)
