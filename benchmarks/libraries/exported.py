"""A fixed-size ONNX export of gluonseg's model, or of YOLO26n-sem, in ONNX Runtime or OpenVINO."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np


def compile_model(path, runtime):
    if runtime == "openvino":
        import openvino

        request = openvino.Core().compile_model(path, "CPU").create_infer_request()
        return lambda images: request.infer([images], share_inputs=True, share_outputs=True)[0]
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    return lambda images: session.run(None, {session.get_inputs()[0].name: images})[0]


def create_predictor(name, runtime, precision="float32"):
    @cache
    def load_model(height, width):
        path = Path(os.environ["EXPORT_DIRECTORY"], f"{name}_{precision}_{height}x{width}.onnx")
        if not path.exists():
            # In a subprocess, so that neither MXNet's nor PyTorch's threads compete with the runtime's.
            module = f"benchmarks.libraries.{'yolo' if name == 'yolo' else 'ours'}"
            command = [
                sys.executable,
                "-W",
                "ignore",
                "-m",
                module,
                name,
                precision,
                str(height),
                str(width),
                path,
            ]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return compile_model(path, runtime)

    def predict_labels(images):
        logits = load_model(*images.shape[1:3])(cv2.dnn.blobFromImage(images[0]))[0]
        return compute_argmax(logits)

    return predict_labels


def compute_argmax(logits):
    """Several times as fast as NumPy's argmax over the first axis."""
    labels, maxima = np.zeros(logits.shape[1:], np.uint8), logits[0].copy()
    for class_id, plane in enumerate(logits[1:], 1):
        np.maximum(labels, (plane > maxima) * np.uint8(class_id), out=labels)
        np.maximum(maxima, plane, out=maxima)
    return labels
