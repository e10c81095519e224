"""Export to one verified ONNX file."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from gluonseg import __version__
from gluonseg.errors import UserError
from gluonseg.files import PathLike, write_atomically
from gluonseg.inference.export.interface import create_metadata
from gluonseg.inference.export.onnx_graph import create_onnx_model
from gluonseg.inference.export.quantization import quantize_onnx_model
from gluonseg.inference.export.runtime import create_runner, fold_constants
from gluonseg.inference.export.verification import PROBE_SHAPES, check_output_path, verify_export
from gluonseg.model_zoo import SegModel, Spec
from gluonseg.options import format_option
from gluonseg.runtime.installation import format_install_command

MAX_SIDE = 4096


def export_onnx(
    model: SegModel,
    path: PathLike,
    overwrite: bool = False,
    size: Sequence[int] = (),
    calibrate: Sequence[PathLike] = (),
) -> float:
    """Write the file if ONNX Runtime agrees with MXNet on it, and return the largest relative difference.

    The input ``image`` is float32 NCHW in pixel units (RGB 0-255 by default), and ``logits`` has its size.
    With ``size`` (height, width), the graph is static and takes one image, which it does not resize. With
    images or directories to ``calibrate`` on, it is quantised to int8 after the float32 graph is verified.
    """
    path = Path(path)
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise UserError(
            f"ONNX export needs the onnx extra. Run {format_install_command('onnx')}. "
            "Use Python 3.14, because ONNX Runtime has no build for 3.15."
        )
    import onnx

    check_output_path(path, overwrite)
    fixed_size = _parse_size(size, model.spec) if size else None
    onnx_model = create_onnx_model(model, fixed_size)
    if fixed_size or calibrate:
        onnx_model = fold_constants(onnx_model)
    shapes = [(1, *fixed_size)] if fixed_size else _get_probe_shapes(model.spec)
    difference = verify_export(model, create_runner(onnx_model), shapes, not fixed_size, path)
    if calibrate:
        onnx_model = quantize_onnx_model(onnx_model, model.spec, calibrate, fixed_size)
    onnx_model.producer_name, onnx_model.producer_version = "gluonseg", __version__
    onnx.helper.set_model_props(onnx_model, create_metadata(model.spec))
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(onnx_model.SerializeToString())
    return difference


def _parse_size(size: Sequence[int], spec: Spec) -> tuple[int, int]:
    option, preprocessing = format_option("size", tuple(size)), spec.preprocessing
    if len(size) != 2 or not all(preprocessing.MIN_SIDE <= side <= MAX_SIDE for side in size):
        raise UserError(f"{option} must be a height and a width from {preprocessing.MIN_SIDE} to {MAX_SIDE}.")
    if spec.input_multiple == 1 and (rounded := tuple(map(preprocessing.round_side, size))) != tuple(size):
        raise UserError(
            f"{option} must be multiples of {preprocessing.multiple} for this model, "
            f"such as {format_option('size', rounded)}."
        )
    return size[0], size[1]


def _get_probe_shapes(spec: Spec) -> list[tuple[int, int, int]]:
    """Return input shapes whose working sizes are small, even if the model enlarges images."""
    scale = max(spec.preprocessing.size, 0.5) if spec.preprocessing.resize == "factor" else 1
    return [(batch, round(height / scale), round(width / scale)) for batch, height, width in PROBE_SHAPES]
