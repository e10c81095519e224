"""Images without masks, for a teacher to label."""

from pathlib import Path

import numpy as np

from gluonseg.data.dataset import Dataset, Split, ignore_nodata
from gluonseg.data.discovery.composite_masks import BackgroundMask
from gluonseg.data.discovery.content import are_mask_like, sample_evenly
from gluonseg.data.discovery.roles import group_files, iterate_mask_hypotheses
from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.layout import Sample
from gluonseg.data.readers.decoder import Window
from gluonseg.data.readers.images import open_raster
from gluonseg.data.readers.masks import MaskSource
from gluonseg.data.readers.paths import find_images
from gluonseg.data.readers.raster import Raster
from gluonseg.data.splitting import find_leaks
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger

MAX_FRAME_COUNT = 200  # from each video or stack, whose neighbouring frames are redundant


class UnlabeledSplit(Split):
    """Reads no mask. The labels are 0, and -1 at nodata, so augmentation still marks the invalid pixels."""

    def read_window(self, index: int, window: Window) -> tuple[np.ndarray, np.ndarray]:
        with self.open_raster(index) as raster:
            image = raster.read(window, frame=self.samples[index].frame)
        return image, ignore_nodata(np.zeros(image.shape[:2], np.int16), image)

    def _decode_mask(self, index: int, source: MaskSource, raster: Raster) -> np.ndarray:
        return np.zeros(raster.size, np.int16)


def create_unlabeled_split(samples: list[Sample], label_map: LabelMap, preprocessing: Preprocessing) -> Split:
    return UnlabeledSplit(samples, label_map, bands=preprocessing.bands, preprocessing=preprocessing)


def open_unlabeled(directory: PathLike, dataset: Dataset, preprocessing: Preprocessing) -> Split:
    """Return the images in ``directory``, without masks and without copies of the images of ``dataset``."""
    mask_paths = {sample.mask.path.resolve() for split in dataset.splits.values() for sample in split.samples}
    root, samples = Path(directory).expanduser(), []
    for path in _exclude_masks(
        [path for path in find_images(root) if path.resolve() not in mask_paths], root
    ):
        with open_raster(path, preprocessing.bands) as raster:
            frame_count = preprocessing.convert_raster(raster).frame_count
        frames = sample_evenly(range(frame_count), MAX_FRAME_COUNT) if frame_count > 1 else [None]
        samples += [Sample(path, BackgroundMask(path), frame=frame) for frame in frames]
    if not samples:
        raise UserError(f"{format_option('unlabeled', directory)} contains no images.")
    split = create_unlabeled_split(samples, dataset.label_map, preprocessing)
    copies = {index for labeled in dataset.splits.values() for index in find_leaks(split, labeled)}
    if len(copies) == len(samples):
        raise UserError(f"Every image in {format_option('unlabeled', directory)} is in the data set already.")
    note = f", without {len(copies)} that are in the data set" if copies else ""
    logger.info(f"Unlabelled images: {len(samples) - len(copies)}{note}")
    return split.exclude(copies)


def _exclude_masks(paths: list[Path], root: Path) -> list[Path]:
    """Drop the masks of any other data set. If every file looks like a mask, they are drawings, and stay."""
    groups = group_files(paths, lambda directory: directory.relative_to(root).parts, {})
    candidates = next(iterate_mask_hypotheses(groups))
    masks = {path for group in candidates if are_mask_like(group.paths, True) for path in group.paths}
    if len(masks) in (0, len(paths)):
        return paths
    logger.info(f"Skipping {len(masks)} files that are masks, such as {min(masks)}.")
    return [path for path in paths if path not in masks]
