"""The list of annotation formats, and the search that applies them to the files of a data set."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from gluonseg.data.formats.coco import Coco
from gluonseg.data.formats.coco_panoptic import CocoPanoptic
from gluonseg.data.formats.common.assembly import AnnotationSet, assemble_annotation_set
from gluonseg.data.formats.common.base import AnnotationFormat
from gluonseg.data.formats.common.matching import ImageIndex, SplitGetter
from gluonseg.data.formats.common.parsing import parse_files
from gluonseg.data.formats.cvat import Cvat
from gluonseg.data.formats.geojson import GeoJson
from gluonseg.data.formats.labelme import LabelMe
from gluonseg.data.formats.labelme_export import LabelMeExport
from gluonseg.data.formats.run_length_csv import RunLengthCsv
from gluonseg.data.formats.supervisely import Supervisely
from gluonseg.data.formats.via import Via
from gluonseg.data.formats.yolo import Yolo

# A file belongs to the first format that accepts it.
FORMATS: tuple[type[AnnotationFormat], ...] = (
    LabelMe,
    CocoPanoptic,
    Coco,
    GeoJson,
    Supervisely,
    Via,
    Cvat,
    LabelMeExport,
    Yolo,
    RunLengthCsv,
)
_SUFFIXES = {suffix for annotation_format in FORMATS for suffix in annotation_format.suffixes}
# COCO's own directory has these beside the instance files, for the same images.
_OTHER_COCO_TASKS = ("captions_", "person_keypoints_", "image_info_")


def is_annotation_file(path: Path) -> bool:
    """Return whether some format has the extension of ``path``."""
    return path.suffix.lower() in _SUFFIXES


def find_annotations(
    files: Sequence[Path],
    images: Sequence[Path],
    get_split: SplitGetter,
    *,
    selected: bool = False,
    missing_as_background: bool = False,
    categories: Mapping[str, str] | None = None,
) -> AnnotationSet | None:
    """Return the annotations among ``files`` that label ``images``, or None if no file is an annotation.

    Args:
        get_split: gives the split that a path's name implies.
        selected: the user chose ``files``, so unedited predictions count as labels.
        missing_as_background: an image that has no annotation, beside images that have one, is background.
        categories: keeps only these classes, under the mapped names. The first shape at a pixel then counts.
    """
    if not (candidates := list(filter(is_annotation_file, files))):
        return None
    if any(path.name.startswith("instances_") for path in candidates):
        candidates = [path for path in candidates if not path.name.startswith(_OTHER_COCO_TASKS)]
    index = ImageIndex(images, cache(get_split))
    parsed = parse_files(
        candidates, [annotation_format(index, files) for annotation_format in FORMATS], selected
    )
    if not (parsed.files):
        return None
    return assemble_annotation_set(parsed, index, missing_as_background, categories)
