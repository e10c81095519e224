"""Creating a Segmenter from a name or a file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gluonseg.backends.base import Backend
from gluonseg.backends.selection import BACKEND_NAMES, select_backend
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.files import PathLike
from gluonseg.inference.int8 import is_calibrated, quantize_segmenter, read_calibration_images
from gluonseg.inference.run_directory import resolve_weights_path
from gluonseg.inference.scenes import Pixels
from gluonseg.inference.segmenter import Segmenter
from gluonseg.model_zoo import load_model
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.options import format_option, option
from gluonseg.runtime.logging import logger

DEFAULT_WEIGHTS = "detail_dinov2_small_voc"
DTYPES = ("float32", "float16", "bfloat16")
GROUP = "Device and precision"


@dataclass(frozen=True)
class LoadOptions:
    """The keywords of :func:`load`."""

    int8: bool = option(False, "predict in 8-bit integers on the CPU: faster, and less exact", group=GROUP)
    calibrate: tuple[str, ...] = option(
        (), "images or directories for int8 calibration (default: the stored one, else the data)", group=GROUP
    )
    device: str | None = option(
        None, "such as cpu or gpu:1 (default: the first GPU, else the CPU)", group=GROUP
    )
    backend: str = option("auto", "auto is torch if it sees a GPU, else mxnet", BACKEND_NAMES, GROUP)
    dtype: str | None = option(
        None, "the compute type (default: the device's fastest accurate one)", DTYPES, GROUP
    )
    merge_tokens: bool = option(
        False, "let similar patches share DINOv2's computation: faster, and less exact", group=GROUP
    )

    def __post_init__(self) -> None:
        if not isinstance(self.calibrate, list | tuple):
            object.__setattr__(self, "calibrate", (self.calibrate,) if self.calibrate else ())
        if self.dtype not in (None, *DTYPES):
            raise create_unknown_name_error(format_option("dtype"), str(self.dtype), DTYPES)
        if self.calibrate and not self.int8:
            raise UserError(f"{format_option('calibrate')} applies only with {format_option('int8', True)}.")
        if self.device and "," in self.device:
            raise UserError(f"{format_option('device', self.device)} must name one device.")
        conflicts = {
            "backend": self.backend == "torch",
            "device": not (self.device or "cpu").startswith("cpu"),
            "dtype": self.dtype not in (None, "float32"),
        }
        for name, has_conflict in conflicts.items():
            if self.int8 and has_conflict:
                raise UserError(
                    f"{format_option('int8', True)} runs on MXNet on the CPU. "
                    f"Omit {format_option(name, getattr(self, name))}."
                )

    def select_backend(self) -> Backend:
        ngpus = 0 if self.int8 else None
        backend = select_backend(self.backend, self.device, ngpus, option_name="device")
        if len(backend.devices) > 1:
            backend = select_backend(backend.name, str(backend.devices[0]))
        backend.resolve_dtype(self.dtype)
        return backend


def load(
    weights: PathLike = DEFAULT_WEIGHTS,
    int8: bool = False,
    calibrate: PathLike | Sequence[PathLike] = (),
    device: str | None = None,
    backend: str = "auto",
    dtype: str | None = None,
    merge_tokens: bool = False,
) -> Segmenter:
    """Load a zoo name, a checkpoint, a run directory, or another library's weights.

    ``int8`` needs a model with a stored calibration, or images or directories to ``calibrate`` on.
    """
    options = LoadOptions(int8, calibrate, device, backend, dtype, merge_tokens)  # type: ignore[arg-type]
    return load_segmenter(weights, options)


def load_segmenter(
    weights: PathLike,
    options: LoadOptions,
    read_fallback_images: Callable[[Segmenter], Iterable[Pixels]] | None = None,
) -> Segmenter:
    """``read_fallback_images`` calibrates int8 if neither ``options`` nor the checkpoint does."""
    backend = options.select_backend()
    model = load_model(resolve_weights_path(weights), aux=False)
    graph = trace_prediction(model, merge_tokens=options.merge_tokens)
    logger.info(f"Backend: {backend.describe()}" + ", int8" * options.int8)
    if not options.int8:
        predictor = backend.create_predictor(graph, model.named_parameters(), options.dtype)
        return Segmenter(model, predictor, backend)
    segmenter = Segmenter(model, backend=backend)
    images: Iterable[Pixels] | None = None
    if options.calibrate:
        images = read_calibration_images(segmenter, options.calibrate)
    elif read_fallback_images and not is_calibrated(segmenter):
        images = read_fallback_images(segmenter)
    return quantize_segmenter(segmenter, images, graph)
