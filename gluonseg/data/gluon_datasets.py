"""The named data sets as Gluon datasets, with GluonCV's names and arguments."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from gluonseg.data.catalog.named_datasets import NAMED_SETS, get_canonical_name, get_data_root
from gluonseg.data.loading import open_named_dataset
from gluonseg.data.segbase import SegmentationDataset as BaseDataset
from gluonseg.errors import create_unknown_name_error
from gluonseg.files import PathLike

_MODES = ("train", "val", "testval", "test")


class SegmentationDataset(BaseDataset):
    """Pairs of an HWC uint8 image, passed through ``transform``, and an int32 mask with -1 where ignored.

    ``mode`` is ``train`` (augmented crops), ``val`` (the central square at ``crop_size``), ``testval``
    (whole images) or ``test`` (whole images with their file names). The default follows ``split``.
    """

    NAME: str
    CLASSES: tuple[str, ...]

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            cls.NAME, cls.CLASSES = name, NAMED_SETS[name].label_map.classes
            cls.NUM_CLASS = len(cls.CLASSES)
            _CLASS_BY_NAME[name] = cls

    def __init__(
        self,
        root: PathLike | None = None,
        split: str = "train",
        mode: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        base_size: int = 520,
        crop_size: int = 480,
    ) -> None:
        mode = mode or ("train" if split.startswith("train") else "test" if split == "test" else "val")
        if mode not in _MODES:
            raise create_unknown_name_error("mode", mode, _MODES)
        directory = Path(root).expanduser() if root else get_data_root() / NAMED_SETS[self.NAME].directory
        super().__init__(directory, split, mode, transform, base_size, crop_size)
        self.pairs, self.classes = open_named_dataset(self.NAME, directory).split(split), self.CLASSES

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, labels = self.pairs[index]
        if self.mode in ("train", "val"):
            image, labels = (self._crop_randomly if self.mode == "train" else self._crop_center)(
                image, labels
            )
        data = self._img_transform(image)
        target = (
            self.pairs.paths[index].name if self.mode == "test" else mx.nd.array(labels, mx.cpu(), np.int32)
        )
        return self.transform(data) if self.transform else data, target


_CLASS_BY_NAME: dict[str, type[SegmentationDataset]] = {}


class VOCSegmentation(SegmentationDataset, name="pascal_voc"):
    """PASCAL VOC 2012. ``root`` contains ``VOC2012``."""


class VOCAugSegmentation(SegmentationDataset, name="pascal_aug"):
    """SBD and VOC train, without any VOC val image. ``root`` contains ``VOC2012`` and ``VOCaug``."""


class ADE20KSegmentation(SegmentationDataset, name="ade20k"):
    """ADE20K's 150 classes. ``root`` contains ``ADEChallengeData2016``."""


class CitySegmentation(SegmentationDataset, name="citys"):
    """Cityscapes' 19 classes. ``root`` contains ``leftImg8bit`` and ``gtFine``."""


class COCOSegmentation(SegmentationDataset, name="coco"):
    """COCO 2017 with VOC's 21 classes. ``root`` contains ``annotations``, ``train2017`` and ``val2017``."""


class CamVidSegmentation(SegmentationDataset, name="camvid"):
    """CamVid's 11 classes. ``root`` contains ``train``, ``trainannot`` and their siblings."""


def get_segmentation_dataset(name: str, **arguments: Any) -> SegmentationDataset:
    """Return the Gluon dataset of a named data set."""
    if (canonical_name := get_canonical_name(name)) is None:
        raise create_unknown_name_error("data set", name, _CLASS_BY_NAME)
    return _CLASS_BY_NAME[canonical_name](**arguments)
