"""Export of stored weights in the format that the options select."""

from dataclasses import dataclass, fields
from pathlib import Path

from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.transforms.band_statistics import convert_lists_to_tuples
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.inference.export.onnx_export import export_onnx
from gluonseg.inference.export.symbol_export import export_symbol, get_symbol_paths
from gluonseg.inference.run_directory import resolve_weights_path
from gluonseg.model_zoo import SegModel, load_model
from gluonseg.options import format_option, option
from gluonseg.runtime.logging import logger


@dataclass(frozen=True)
class ExportOptions:
    """The flags of ``gluonseg export``."""

    format: str = option("onnx", "the file format", choices=("onnx", "mxnet"), group="output")
    overwrite: bool = option(False, "replace existing files", group="output")
    size: tuple[int, ...] = option(
        (), "HEIGHT WIDTH: write a static graph that does not resize its input", group="ONNX"
    )
    int8: bool = option(False, "quantise to 8-bit integers", group="ONNX")
    calibrate: tuple[str, ...] = option(
        (), "images or directories to calibrate int8 on (default: the run's training images)", group="ONNX"
    )

    def __post_init__(self) -> None:
        if self.calibrate and not self.int8:
            raise UserError(f"{format_option('calibrate')} applies only with {format_option('int8', True)}.")
        if self.format != "onnx" and (name := "size" if self.size else "int8" if self.int8 else None):
            raise UserError(f"{format_option(name)} applies only to {format_option('format', 'onnx')}.")


def export_weights(weights: PathLike, output: Path, options: ExportOptions) -> None:
    """Export a zoo name, a checkpoint or a run directory to ``output``, and log the result."""
    weights, is_onnx = resolve_weights_path(weights), options.format == "onnx"
    paths = [output] if is_onnx else get_symbol_paths(output)
    if Path(weights).resolve() in (path.resolve() for path in paths):
        raise UserError(f"{format_option('output', output)} would replace the checkpoint {weights}.")
    model = load_model(weights, aux=False)
    if is_onnx:
        calibrate = (options.calibrate or _find_training_images(model)) if options.int8 else ()
        difference = export_onnx(model, output, options.overwrite, options.size, calibrate)
    else:
        difference = export_symbol(model, output, options.overwrite)
    logger.info(f"Wrote {' and '.join(map(str, paths))}.")
    logger.info(f"Checked against the model: the largest relative difference in float32 is {difference:.1e}.")
    if options.size or not is_onnx:
        preprocessing = model.spec.preprocessing
        logger.info(
            f"The graph does not resize its input. The model's working size is {preprocessing.resize} "
            f"{preprocessing.size:g}, with sides that are multiples of {preprocessing.multiple}."
        )


def _find_training_images(model: SegModel) -> list[Path]:
    """Return the training images of the data set that the checkpoint's run used."""
    config = convert_lists_to_tuples(model.info.get("config", {}))
    try:
        if not config.get("dataset"):
            raise UserError("The model records no data set.")
        options = DataOptions(
            **{field.name: config[field.name] for field in fields(DataOptions) if field.name in config}
        )
        return open_dataset(config["dataset"], options).split(config.get("train_split", "train")).paths
    except UserError as error:
        raise UserError(
            f"{format_option('int8', True)} needs images: pass {format_option('calibrate')}. {error}"
        ) from None
