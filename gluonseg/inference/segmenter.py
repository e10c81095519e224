"""The interface that labels images with a model."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gluonseg.backends.base import Backend, Predictor
from gluonseg.backends.mxnet.backend import MXNetBackend
from gluonseg.data.readers.decoder import check_size
from gluonseg.data.readers.images import open_raster
from gluonseg.data.readers.raster import Raster
from gluonseg.inference.network import Network
from gluonseg.inference.options import InferenceOptions, PredictOptions
from gluonseg.inference.prediction import SourceInfo, StoredLogits, check_probability_count
from gluonseg.inference.result import Result
from gluonseg.inference.scale_selection import Scale, ScaleLogger, ScaleSelector
from gluonseg.inference.scenes import Frame
from gluonseg.inference.tiling import LogitTile, blend_tiles
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.runtime.prefetch import prefetch
from gluonseg.runtime.progress import track_progress

MAX_STORED_LOGIT_COUNT = 2**26
"""The most logits that a result keeps in case its probabilities are read."""


class Segmenter:
    """Predicts with the weights that ``model`` has at construction. It is thread-safe.

    ``predictor`` runs the graph of ``trace_prediction(model)`` on ``backend``, by default MXNet on the
    model's device.
    """

    def __init__(
        self, model: SegModel, predictor: Predictor | None = None, backend: Backend | None = None
    ) -> None:
        self.model, self.label_map = model, model.spec.label_map
        self.classes = self.label_map.classes
        self.backend = backend or MXNetBackend.from_parameters(model.named_parameters())
        if predictor is None:
            predictor = self.backend.create_predictor(trace_prediction(model), model.named_parameters())
        self.network = Network(model.spec, predictor, self.backend)
        self.scale_selector = ScaleSelector(model.spec.preprocessing, model.info.get("training_sizes"))
        self._scale_logger = ScaleLogger(only_inferred=True)

    def __repr__(self) -> str:
        name = f"{self.model.spec.model}_{self.model.spec.backbone}"
        return f"<Segmenter {name}: {len(self.classes)} classes, {self.backend.describe()}>"

    def predict(self, image: Any, probabilities: bool = False, **options: Any) -> Any:
        """Return the :class:`Result` for a path, a Pillow image, or an HWC or CHW array, NDArray or tensor.

        A list, a stack or a video gives a list. ``probabilities=True`` keeps the
        logits even of a very large image. The other keywords are the fields of :class:`PredictOptions`.
        """
        if isinstance(image, list | tuple | Iterator):
            images = list(image)
            return [
                self.predict(each, probabilities, **options)
                for each in track_progress(images, "Labelling", len(images))
            ]
        results = []
        for result in self.iterate_frames(image, probabilities, **options):
            if result.frame is None:
                return result
            height, width = result.source.size
            check_size(result.source.frame_count * height, width, f"The sum of the frames of {image}")
            results.append(result)
        return results

    def iterate_frames(self, source: Any, probabilities: bool = False, **options: Any) -> Iterator[Result]:
        """Yield the :class:`Result` for each frame of a stack or video, in constant memory."""
        predict_options = PredictOptions(**options)
        self.network.check_options(predict_options)
        with self.open_raster(source, predict_options) as raster:
            if probabilities:
                check_probability_count(raster.size, len(self.classes))
            limit = math.inf if probabilities else MAX_STORED_LOGIT_COUNT
            yield from self.predict_raster(raster, predict_options, self._scale_logger.log, limit)

    @contextmanager
    def open_raster(self, source: Any, options: PredictOptions) -> Iterator[Raster]:
        """Yield ``source`` in the model's bands and units."""
        raster = open_raster(source, options.bands)
        try:
            yield self.model.spec.preprocessing.convert_raster(raster)
        finally:
            if not isinstance(source, Raster):
                raster.close()

    def predict_raster(
        self,
        raster: Raster,
        options: InferenceOptions,
        log_scale: Callable[[Scale], None],
        max_logit_count: float = 0,
        has_preview: bool = True,
        scratch_directory: Path | None = None,
    ) -> Iterator[Result]:
        """Yield the result for each frame, all at the scale that is selected for the first."""
        source, scale = SourceInfo.from_raster(raster), None
        indices = source.frames

        def read_frame(index: int | None) -> Frame:
            return Frame(raster, index, len(self.classes), has_preview, scratch_directory)

        for frame in prefetch(read_frame, indices, int(len(indices) > 1)):
            if scale is None:
                scale = self.scale_selector.select_scale(frame.pixels, options, source.ground_resolution)
                log_scale(scale)
            yield self.predict_frame(frame, source, scale, options, max_logit_count)

    def predict_frame(
        self,
        frame: Frame,
        source: SourceInfo,
        scale: Scale,
        options: InferenceOptions,
        max_logit_count: float = 0,
    ) -> Result:
        """Label one frame. The result keeps the logits if there are at most ``max_logit_count``."""
        tiles, grid = self.network.predict_tiles(frame.pixels, scale.working_size, options)
        stored: list[LogitTile] = []
        for tile in blend_tiles(_store_tiles(tiles, stored, max_logit_count), grid, self.backend):
            self.network.write_labels(tile, frame.labels, options.threshold)
        logits = StoredLogits(stored, grid, self.backend) if stored else None
        return Result(frame.labels, self.label_map, source, frame.index, frame.image, scale, logits)


def _store_tiles(
    tiles: Iterable[LogitTile], stored: list[LogitTile], max_count: float
) -> Iterator[LogitTile]:
    """Yield ``tiles``, and append them to ``stored`` unless they exceed ``max_count`` logits in all."""
    count = 0
    for tile in tiles:
        count += math.prod(tile.logits.shape)
        if count <= max_count:
            stored.append(tile)
        else:
            stored.clear()
        yield tile
