import numpy as np

from gluonseg.backends.mxnet.precision import insert_casts
from gluonseg.model_zoo.tracing import trace_logits
from tests.backends.support import create_model


def test_only_convolutions_compute_in_float16():
    graph = insert_casts(trace_logits(create_model()), "float16")
    internals, input_types = (
        graph.symbol.get_internals(),
        dict.fromkeys(graph.symbol.list_arguments(), "float32"),
    )
    types = dict(zip(internals.list_outputs(), internals.infer_type(**input_types)[1], strict=True))
    float16_operators = {node.op for node in graph.nodes if types.get(f"{node.name}_output") == np.float16}
    assert float16_operators == {"Cast", "Convolution", "Deconvolution"}
    assert graph.symbol.infer_type(**input_types)[1] == [np.float32]
