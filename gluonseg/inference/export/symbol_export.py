"""Export to MXNet's pair of files: a symbol and its parameters."""

from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.symbol import Symbol

from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.files import PathLike, write_atomically
from gluonseg.graph import get_input_name
from gluonseg.inference.export.interface import create_metadata, get_band_indices
from gluonseg.inference.export.verification import PROBE_SHAPES, check_output_path, verify_export
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.parameters import get_parameter_arrays
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.nn.resize import crop_like, pad_to_multiple, resize_like
from gluonseg.weights.params import write_params


def get_symbol_paths(prefix: PathLike) -> tuple[Path, Path]:
    """Return the paths of the symbol and the parameters, as ``mx.model.load_checkpoint`` expects them."""
    return Path(f"{prefix}-symbol.json"), Path(f"{prefix}-0000.params")


def export_symbol(model: SegModel, prefix: PathLike, overwrite: bool = False) -> float:
    """Write and verify the pair, and return its largest relative difference from the model.

    The input ``data`` is NCHW in pixel units (RGB 0-255 by default), and the output is logits of its size.
    An MXNet graph cannot compute a size, so the caller resizes images to the model's working size.
    """
    symbol_path, params_path = get_symbol_paths(prefix)
    for path in (symbol_path, params_path):
        check_output_path(path, overwrite)
    spec, arrays = model.spec, get_parameter_arrays(model)
    image = mx.sym.var("data", **{f"__{key}__": value for key, value in create_metadata(spec).items()})
    x = _normalize_input(image, spec.preprocessing, arrays)
    if spec.input_multiple > 1:
        x = pad_to_multiple(mx.sym, x, spec.input_multiple)
    logits = trace_prediction(model).symbol(**{get_input_name(0): x})
    symbol = crop_like(mx.sym, resize_like(mx.sym, logits, x, spec.align_corners), image)
    params = {f"arg:{name}": arrays[name] for name in symbol.list_arguments() if name != "data"}
    params |= {f"aux:{name}": arrays[name] for name in symbol.list_auxiliary_states()}

    with write_atomically(symbol_path) as new_symbol_path, write_atomically(params_path) as new_params_path:
        new_symbol_path.write_text(symbol.tojson())
        write_params(new_params_path, params)
        network = mx.gluon.SymbolBlock.imports(str(new_symbol_path), ["data"])
        network.collect_params().load(str(new_params_path), mx.cpu())  # imports() would log a warning.
        round_side = spec.preprocessing.round_side
        shapes = [(batch, round_side(height), round_side(width)) for batch, height, width in PROBE_SHAPES]
        return verify_export(
            model, lambda images: network(mx.nd.array(images, mx.cpu())).asnumpy(), shapes, False, symbol_path
        )


def _clip_outliers(x: Symbol, low: Symbol, high: Symbol) -> Symbol:
    """Clip, and give each isolated outlier the mean of its neighbours, as ``clip_outliers`` does."""

    def add_neighbors(values: Symbol) -> Symbol:
        return mx.sym.Pooling(values, kernel=(3, 3), pad=(1, 1), pool_type="avg", count_include_pad=True) * 9

    clipped = mx.sym.broadcast_minimum(mx.sym.broadcast_maximum(x, low), high)
    outliers, inliers = x != clipped, x == clipped
    neighbor_mean = add_neighbors(clipped * inliers) / mx.sym.maximum(add_neighbors(inliers), 1)
    return mx.sym.where(outliers * (add_neighbors(outliers) < 1.5), neighbor_mean, clipped)


def _normalize_input(x: Symbol, preprocessing: Preprocessing, arrays: dict[str, np.ndarray]) -> Symbol:
    """Select bands, replace outliers and standardise. The constants are added to ``arrays``."""

    def create_constant(name: str, values: object) -> Symbol:
        arrays[name] = np.array(values, np.float32).reshape(1, -1, 1, 1)
        return mx.sym.var(name, shape=arrays[name].shape)

    if indices := get_band_indices(preprocessing):
        x = mx.sym.concat(*(mx.sym.slice_axis(x, 1, index, index + 1) for index in indices), dim=1)
    mean = create_constant("input_mean", preprocessing.pixel_mean)
    if statistics := preprocessing.statistics:
        x = mx.sym.where(x == x, x, mx.sym.broadcast_like(mean, x))
        low, high = (
            create_constant("input_low", statistics.low),
            create_constant("input_high", statistics.high),
        )
        x = _clip_outliers(x, low, high)
    std = create_constant("input_std", preprocessing.pixel_std)
    return mx.sym.broadcast_div(mx.sym.broadcast_sub(x, mean), std)
