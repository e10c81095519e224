"""The directory layout of each named data set."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gluonseg.data.discovery.list_files import read_names
from gluonseg.data.discovery.options import DiscoveryOptions
from gluonseg.data.discovery.search import discover_layout
from gluonseg.data.formats import find_annotations
from gluonseg.data.labels import known_label_maps
from gluonseg.data.layout import Layout, Sample
from gluonseg.data.naming import find_split
from gluonseg.data.problems import report_bad_files
from gluonseg.data.readers.masks import Mask
from gluonseg.data.readers.paths import find_images
from gluonseg.errors import UserError

ADE20K_DIRECTORY = "ADEChallengeData2016"


@dataclass(frozen=True)
class SbdMask:
    """The class ids in one of SBD's MATLAB files."""

    path: Path

    def read(self) -> Mask:
        from scipy.io import loadmat

        try:
            return Mask(np.ascontiguousarray(loadmat(self.path)["GTcls"]["Segmentation"][0, 0], np.uint8))
        except Exception as error:  # SciPy's reader raises many exception types.
            raise UserError(f"{self.path} is not an SBD mask ({error}). Replace it.") from error


def find_voc_layout(root: Path) -> Layout:
    return discover_layout(root / "VOC2012", DiscoveryOptions("JPEGImages", "SegmentationClass"))


def find_sbd_layout(root: Path) -> Layout:
    """Return SBD and VOC train without any VOC val image. Where both have a mask, VOC's is more accurate."""
    layout, sbd_directory = find_voc_layout(root), root / "VOCaug/dataset"
    voc_names = {sample.image.stem for sample in layout.samples}
    voc_names.update(read_names(root / "VOC2012/ImageSets/Segmentation/val.txt"))
    sbd_names = {name for split in ("train", "val") for name in read_names(sbd_directory / f"{split}.txt")}
    missing_paths = []
    for name in sorted(sbd_names - voc_names):
        image, mask = sbd_directory / "img" / f"{name}.jpg", sbd_directory / "cls" / f"{name}.mat"
        if missing := [path for path in (image, mask) if not path.is_file()]:
            missing_paths += missing
        else:
            layout.samples.append(Sample(image, SbdMask(mask), "train"))
    layout.problems += report_bad_files("Missing files that SBD lists", "Extract it again", missing_paths)
    layout.description = "SBD with VOC train, without VOC val"
    return layout


def find_camvid_layout(root: Path) -> Layout:
    return discover_layout(root)


def find_ade20k_layout(root: Path) -> Layout:
    return discover_layout(root / ADE20K_DIRECTORY, DiscoveryOptions("images", "annotations"))


def find_cityscapes_layout(root: Path) -> Layout:
    layout = discover_layout(root, DiscoveryOptions("leftImg8bit", "gtFine"))
    # The public test masks label only the ego vehicle and the image border.
    layout.samples = [sample for sample in layout.samples if sample.split != "test"]
    return layout


def find_coco_layout(root: Path) -> Layout:
    splits = [split for split in ("train2017", "val2017") if (root / split).is_dir()]
    files = [root / "annotations" / f"instances_{split}.json" for split in splits]
    images = [image for split in splits for image in find_images(root / split)]
    annotations = find_annotations(
        files, images, lambda path: find_split([path.name]), categories=known_label_maps.COCO_TO_VOC
    )
    if annotations is None:
        return Layout("COCO JSON")
    samples = [Sample(*sample) for sample in annotations.samples]
    return Layout(annotations.description, samples, annotations.problems, annotations.classes)
