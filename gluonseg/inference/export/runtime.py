"""Execution and simplification of ONNX models with ONNX Runtime."""

import tempfile
from pathlib import Path
from typing import Any

from gluonseg.inference.export.onnx_graph import INPUT_NAME
from gluonseg.inference.export.verification import Runner

_PROVIDERS = ["CPUExecutionProvider"]


def create_runner(onnx_model: Any) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(onnx_model.SerializeToString(), providers=_PROVIDERS)
    return lambda images: session.run(None, {INPUT_NAME: images})[0]


def fold_constants(onnx_model: Any) -> Any:
    """Return the model in standard operators, with constants, static shapes and BatchNorm folded."""
    import onnx
    import onnxruntime

    with tempfile.TemporaryDirectory() as directory:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(directory, "folded.onnx"))
        onnxruntime.InferenceSession(onnx_model.SerializeToString(), options, providers=_PROVIDERS)
        folded = onnx.load(options.optimized_model_filepath)
    # ONNX Runtime declares all of its own operator domains, which the graph does not use.
    del folded.opset_import[:]
    folded.opset_import.extend(onnx_model.opset_import)
    return folded
