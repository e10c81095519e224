import mxnet as mx
import numpy as np
import pytest

from gluonseg.backends.mxnet.precision import insert_casts
from gluonseg.backends.mxnet.syncbn import run_synchronized
from gluonseg.model_zoo.tracing import trace_logits
from tests.backends.support import compute_relative_error, create_model


@pytest.mark.parametrize(
    ("name", "backbone"), [("psp", "resnet18"), ("segformer", "mit_b0"), ("segnet", "resnet18")]
)
def test_two_devices_and_inserted_casts_keep_the_outputs(name, backbone):
    model, images = (
        create_model(name, backbone),
        mx.nd.array(np.random.default_rng(0).normal(size=(3, 3, 64, 64))),
    )
    model.collect_params().reset_ctx([mx.cpu(0), mx.cpu(1)])
    graph, parameters = trace_logits(model), model.named_parameters()
    # Outside training mode there is no dropout, and SyncBN still uses the batch's statistics.
    expected = run_synchronized(graph, parameters, [[images]])[0][0].asnumpy()
    device_inputs = [[images[:2]], [images[2:].as_in_context(mx.cpu(1))]]
    outputs = run_synchronized(insert_casts(graph, "float32"), parameters, device_inputs)
    assert compute_relative_error(np.concatenate([each[0].asnumpy() for each in outputs]), expected) < 1e-3
