"""Running a model's network on an image, whole or in tiles."""

import math
from collections.abc import Iterator

import numpy as np

from gluonseg.backends.base import Backend, NonFiniteOutputError, Predictor, Tensor
from gluonseg.data.readers.decoder import Window, get_window_size
from gluonseg.errors import UserError
from gluonseg.inference.options import InferenceOptions
from gluonseg.inference.scenes import Pixels, get_worker_count, read_resized_window, release_pages
from gluonseg.inference.tiling import LogitTile, TileGrid
from gluonseg.model_zoo import Spec
from gluonseg.nn.interpolation import Resampling
from gluonseg.nn.upsampling import softmax
from gluonseg.options import format_option
from gluonseg.runtime.prefetch import prefetch
from gluonseg.runtime.progress import track_progress

MAX_UNTILED_LOGIT_COUNT = 2**26
MIN_TRACKED_TILE_COUNT = 16


class Network:
    """A predictor with the preprocessing that ``spec`` describes. Logits stay in the backend's memory."""

    def __init__(self, spec: Spec, predictor: Predictor, backend: Backend) -> None:
        self.spec, self.predictor, self.backend = spec, predictor, backend
        self._mean, self._std = spec.preprocessing.pixel_mean.tolist(), spec.preprocessing.pixel_std.tolist()

    def check_options(self, options: InferenceOptions) -> None:
        if options.threshold is not None and (class_count := len(self.spec.label_map.classes)) != 2:
            raise UserError(
                f"{format_option('threshold', options.threshold)} needs a model of two classes, "
                f"and this one has {class_count}."
            )

    def predict_tiles(
        self, pixels: Pixels, size: tuple[int, int], options: InferenceOptions
    ) -> tuple[Iterator[LogitTile], TileGrid | None]:
        """Return a stream of the logits of ``pixels`` resized to ``size``, and the grid if it is tiled."""
        image_size, preprocessing = (pixels.shape[0], pixels.shape[1]), self.spec.preprocessing
        if not options.tile and self._fits_untiled(size, options):
            if isinstance(pixels, np.ndarray):
                image = preprocessing.replace_outliers(pixels)
            else:
                image = read_resized_window(pixels, size, get_full_window(size), preprocessing)
            return iter([self._predict_tile(image, size, get_full_window(image_size), options)]), None
        if np.abs(np.subtract(size, image_size)).max() <= preprocessing.multiple / 2:
            size = image_size  # Tiles are padded, so the rounding to a multiple is not needed.
        # Weights that were trained without padding keep tiles of whole patches.
        stride = (
            self.spec.stride
            if self.spec.pad_input
            else self.spec.backbone_info.patch_size or self.spec.stride
        )
        grid = TileGrid.create(image_size, size, options.tile_size, stride)
        return self._predict_grid(pixels, grid, options), grid

    def write_labels(self, tile: LogitTile, labels: np.ndarray, threshold: float | None = None) -> None:
        """Write the class ids of ``tile`` into zeroed ``labels``, keeping the nodata that is marked there."""
        logits = tile.logits
        if threshold is not None:
            offsets = np.array([0, math.log(threshold / (1 - threshold))], np.float32)
            logits = logits - self.backend.from_numpy(offsets[:, None, None])
        target = labels[tile.window]
        np.maximum(target, self.backend.compute_labels(logits, tile.resampling), out=target)
        if tile.window[1].stop == labels.shape[1]:
            release_pages(labels)

    def prepare_input(self, image: np.ndarray, size: tuple[int, int]) -> Tensor:
        """Return an HWC ``image`` without outliers as a padded NCHW input, resized to ``size``."""
        multiple = self.spec.input_multiple
        height, width = (-(-length // multiple) * multiple for length in size)
        return self.backend.prepare_images(image[None], self._mean, self._std, size, (height, width))

    def run(self, image: np.ndarray, size: tuple[int, int], window: Window) -> LogitTile:
        """Return the logits of one pass over ``image`` resized to ``size``, as the tile at ``window``."""
        inputs = self.prepare_input(image, size)
        coverage = size[0] / inputs.shape[2], size[1] / inputs.shape[3]
        resampling = Resampling(get_window_size(window), self.spec.align_corners, coverage)
        return LogitTile(window, self.predictor(inputs)[0][0], resampling)

    def _fits_untiled(self, size: tuple[int, int], options: InferenceOptions) -> bool:
        pixel_count = math.prod(size) * max(options.scales) ** 2
        return (
            pixel_count <= self.spec.backbone_info.max_pixel_count
            and pixel_count * len(self.spec.label_map.classes) <= MAX_UNTILED_LOGIT_COUNT
        )

    def _predict_grid(self, pixels: Pixels, grid: TileGrid, options: InferenceOptions) -> Iterator[LogitTile]:
        def read_tile(window: Window) -> np.ndarray:
            image = read_resized_window(pixels, grid.working_size, window, self.spec.preprocessing)
            bottom, right = np.subtract(grid.tile_size, image.shape[:2])
            return np.pad(image, [(0, bottom), (0, right), (0, 0)], "reflect") if bottom or right else image

        windows = grid.get_windows()
        images: Iterator[np.ndarray] = prefetch(read_tile, windows, get_worker_count([grid.tile_size]))
        if len(windows) >= MIN_TRACKED_TILE_COUNT:
            images = track_progress(images, f"{len(windows)} tiles", len(windows))
        for image, window in zip(images, windows, strict=True):
            tile = self._predict_tile(image, grid.tile_size, get_full_window(grid.tile_size), options)
            yield tile._replace(window=window)

    def _predict_tile(
        self, image: np.ndarray, size: tuple[int, int], window: Window, options: InferenceOptions
    ) -> LogitTile:
        """Return one pass's logits, or the logarithm of the summed probabilities over scales and flips."""
        round_side = self.spec.preprocessing.round_side
        sizes = [(round_side(size[0] * scale), round_side(size[1] * scale)) for scale in options.scales]
        if len(sizes) == 1 and not options.flip:
            return self.run(image, sizes[0], window)
        total = np.full((len(self.spec.label_map.classes), *size), 1e-30, np.float32)
        for scaled_size in sizes:
            for step in (1, -1) if options.flip else (1,):
                tile = self.run(np.ascontiguousarray(image[:, ::step]), scaled_size, get_full_window(size))
                total += self.compute_probabilities(tile)[..., ::step]
        resampling = Resampling(get_window_size(window), self.spec.align_corners)
        return LogitTile(window, self.backend.from_numpy(np.log(total)), resampling)

    def compute_probabilities(self, tile: LogitTile) -> np.ndarray:
        """Return the CHW probabilities of ``tile`` on the host."""
        logits = self.backend.to_numpy(self.backend.resize_logits(tile.logits, tile.resampling))
        if not np.isfinite(logits).all():
            raise NonFiniteOutputError
        return softmax(logits)


def get_full_window(size: tuple[int, int]) -> Window:
    return slice(0, size[0]), slice(0, size[1])
