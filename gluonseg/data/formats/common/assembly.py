"""Turning parsed annotations into one sample for each image, and reporting what does not fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gluonseg.data.formats.common.base import AnnotationFormat, Box, ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import AnnotationClasses
from gluonseg.data.formats.common.mask import AnnotationMask
from gluonseg.data.formats.common.matching import ImageIndex
from gluonseg.data.formats.common.parsing import ParsedFiles
from gluonseg.data.formats.prediction_mark import is_unedited_prediction
from gluonseg.data.naming import group_by, normalize_name
from gluonseg.data.problems import Problem, report_bad_files, report_error, report_note
from gluonseg.errors import UserError
from gluonseg.options import format_option

_MAX_SUGGESTIONS = 100


class AnnotatedImage(NamedTuple):
    image: Path
    mask: AnnotationMask
    split: str | None


@dataclass
class AnnotationSet:
    description: str
    samples: list[AnnotatedImage]
    classes: AnnotationClasses
    problems: list[Problem]
    files: set[Path]
    """Every file that the annotations consist of."""


type _Annotations = dict[AnnotationFormat, list[ImageAnnotation]]
type _Pairs = list[tuple[AnnotationFormat, ImageAnnotation]]


def assemble_annotation_set(
    parsed: ParsedFiles, images: ImageIndex, missing_as_background: bool, categories: Mapping[str, str] | None
) -> AnnotationSet:
    annotations = parsed.annotations
    description = " and ".join(annotation_format.name for annotation_format in annotations) or "annotations"
    if categories:
        annotations = {
            key: [_select_categories(item, categories) for item in items]
            for key, items in annotations.items()
        }
    annotations, problems = _drop_detection_files(annotations)
    classes = _collect_classes(annotations, categories)
    values = {name: index for index, name in enumerate(classes.names)}
    usable, matching_problems = _select_usable(annotations, classes)
    samples, conflicts = _resolve_duplicates([_create_sample(*pair, values) for pair in usable])
    problems += parsed.problems + conflicts + matching_problems
    problems += _report_predictions(parsed.predictions, is_fatal=not samples)
    if samples:
        # An unreadable file that is not named after an image may annotate any of them.
        missing_as_background &= all(map(images.find_counterpart, parsed.unreadable))
        background, unannotated_problems = _handle_unannotated(
            _find_unannotated(parsed, images), annotations, missing_as_background
        )
        samples += [_create_sample(*pair, values) for pair in background]
        problems += unannotated_problems
    samples.sort(key=lambda sample: sample.image.parts)
    return AnnotationSet(description, samples, classes, problems, parsed.files)


def _select_usable(annotations: _Annotations, classes: AnnotationClasses) -> tuple[_Pairs, list[Problem]]:
    """Return the annotations that have one image and complete outlines, and the problems of the others."""
    usable, unmatched, incomplete = [], [], []
    for annotation_format, items in annotations.items():
        for item in items:
            box_names = {name for name, geometry in item.shapes if isinstance(geometry, Box)}
            if len(item.matches) != 1:
                remark = " (several images have that name)" if item.matches else ""
                unmatched.append(f"{item.image_name} in {item.path}{remark}")
            elif names := box_names.difference(classes.box_only_names):
                incomplete.append(f"{item.image_name} in {item.path}: {', '.join(sorted(names))}")
            else:
                usable.append((annotation_format, item))
    hint = f"Add the images or set {format_option('images')}"
    return usable, [
        *report_bad_files("Annotations whose image is missing", hint, unmatched),
        *report_bad_files(
            "Images in which an object has a box but no segmentation", "Outline it", incomplete
        ),
    ]


def _find_unannotated(parsed: ParsedFiles, images: ImageIndex) -> list[Path]:
    """Return the images that no file refers to. A faulty annotation or a prediction also refers to one."""
    known = set(parsed.files)
    known.update(image for items in parsed.annotations.values() for item in items for image in item.matches)
    for path in (*parsed.unreadable, *parsed.predictions):
        known.update(images.find_counterpart(path))
    return [image for image in images.paths if image not in known and not is_unedited_prediction(image)]


def _select_categories(annotation: ImageAnnotation, categories: Mapping[str, str]) -> ImageAnnotation:
    shapes = [Shape(categories[name], geometry) for name, geometry in annotation.shapes if name in categories]
    return annotation._replace(shapes=shapes[::-1])


def _drop_detection_files(annotations: _Annotations) -> tuple[_Annotations, list[Problem]]:
    """Drop each format whose shapes are all bounding boxes."""
    kept: _Annotations = {}
    paths: list[Path] = []
    for annotation_format, items in annotations.items():
        if {isinstance(shape.geometry, Box) for item in items for shape in item.shapes} == {True}:
            paths += dict.fromkeys(item.path for item in items)
        else:
            kept[annotation_format] = items
    if kept:
        return kept, report_note("Annotation files with only bounding boxes are not used", paths)
    cause = "Object detection files, in which every object has a box but no segmentation"
    return kept, report_error(cause, "Export polygons or masks", paths)


def _collect_classes(annotations: _Annotations, categories: Mapping[str, str] | None) -> AnnotationClasses:
    uses = {
        (name, isinstance(geometry, Box))
        for items in annotations.values()
        for item in items
        for name, geometry in item.shapes
    }
    ranks = {name: math.inf for name, _ in uses}
    for annotation_format in reversed(annotations):
        ranks |= annotation_format.class_ranks
    is_named = all(annotation_format.has_class_names for annotation_format in annotations)
    # Generated names differ only in their ids, so their lengths put them in numeric order.
    names = sorted(
        ranks, key=lambda name: (ranks[name], 0 if is_named else len(name), normalize_name(name), name)
    )
    backgrounds = [key.background_name for key in annotations if key.background_name]
    return AnnotationClasses(
        names=tuple(dict.fromkeys([*backgrounds, *(categories.values() if categories else names)])),
        has_background=bool(backgrounds),
        is_named=is_named,
        box_only_names=tuple(name for name in names if (name, True) in uses and (name, False) not in uses),
    )


def _create_sample(
    annotation_format: AnnotationFormat, annotation: ImageAnnotation, values: Mapping[str, int]
) -> AnnotatedImage:
    path, (image,), get_split = annotation.path, annotation.matches, annotation_format.images.get_split
    split = (
        annotation.split
        or annotation_format.get_split(image)
        or (None if annotation_format.is_per_image else get_split(path))
        or get_split(image.parent)
        or get_split(path.parent)
    )
    mask = AnnotationMask(path, image, type(annotation_format), annotation.shapes, annotation.size, values)
    return AnnotatedImage(image, mask, split)


def _resolve_duplicates(samples: Sequence[AnnotatedImage]) -> tuple[list[AnnotatedImage], list[Problem]]:
    """Keep one of the annotations of an image if they all draw the same mask. Report the others."""
    kept, repeated = [], []
    rival_masks: list[AnnotationMask] = []
    for group in group_by(samples, lambda sample: sample.image).values():
        masks = [sample.mask for sample in group]
        splits = {sample.split for sample in group} - {None}
        if len(group) == 1 or (
            len(splits) == len(group) and len({mask.annotation_format for mask in masks}) == 1
        ):
            kept += group  # An image in two splits is a leak, which validation reports.
        elif not rival_masks and _are_equal(masks):
            kept += {sample.split: sample for sample in group if sample.split or not splits}.values()
        elif len({mask.path for mask in masks}) == 1:
            repeated.append(f"{group[0].image} in {masks[0].path}")
        else:
            rival_masks += masks
    problems = report_bad_files("Images that one file annotates twice", "Remove one of the entries", repeated)
    if rival_masks:
        cause = f"Several sources of labels annotate the same images, such as {rival_masks[0].image}"
        problems += report_error(cause, "Choose one", _suggest_selections(rival_masks))
    return kept, problems


def _are_equal(masks: Sequence[AnnotationMask]) -> bool:
    try:
        first = masks[0].read().values
        return all(np.array_equal(first, mask.read().values) for mask in masks[1:])
    except UserError:
        return False


def _suggest_selections(masks: Sequence[AnnotationMask]) -> Iterator[str]:
    """Yield the ``masks`` option that selects each file or directory that ``masks`` come from."""
    sources = list(
        dict.fromkeys(
            (mask.path.parent if mask.annotation_format.is_per_image else mask.path, mask.path.suffix)
            for mask in masks
        )
    )[:_MAX_SUGGESTIONS]
    for source, suffix in sources:
        nested = [other for other in sources if other != (source, suffix) and other[0].is_relative_to(source)]
        if not nested:
            yield format_option("masks", str(source))
        elif all(other_suffix != suffix for other, other_suffix in sources if other != source):
            yield format_option("masks", f"*{suffix}")
        else:
            yield f"the {suffix} files in {source}: move {nested[0][0]} out of the data set"


def _report_predictions(paths: Sequence[Path], is_fatal: bool) -> list[Problem]:
    hint = f"Correct them, or select them with {format_option('masks')}"
    if is_fatal:
        return report_error("The only annotations are unedited predictions", hint, paths)
    return report_note(f"Unedited predictions are not used as labels. {hint}", paths)


def _handle_unannotated(
    images: Sequence[Path], annotations: _Annotations, missing_as_background: bool
) -> tuple[_Pairs, list[Problem]]:
    """Return empty annotations for those of ``images`` that are background, and the problems of the rest."""
    pairs = [(annotation_format, item) for annotation_format, items in annotations.items() for item in items]
    neighbors = {image.parent: pair for pair in pairs for image in pair[1].matches} if images else {}
    # If most images lack labels, or a label file is misnamed, the labelling is more likely incomplete.
    is_complete = all(item.matches for _, item in pairs) and sum(
        image.parent in neighbors for image in images
    ) <= len(pairs)
    background: _Pairs = []
    orphans: list[Path] = []
    unused: list[Path] = []
    for image in images:
        if image.parent not in neighbors:
            unused.append(image)
            continue
        annotation_format, neighbor = neighbors[image.parent]
        if missing_as_background or (is_complete and annotation_format.implies_background(image)):
            annotation = ImageAnnotation(neighbor.path, image.name, [image], [], split=neighbor.split)
            background.append((annotation_format, annotation))
        else:
            (unused if annotation_format.lists_all_images else orphans).append(image)
    hint = f"Annotate them, pass {format_option('missing_masks', 'background')} if they show no object"
    return background, [
        *report_bad_files("Images with no annotation", hint, orphans),
        *report_note("Images with no annotation are background", (item.matches[0] for _, item in background)),
        *report_note("Images that no annotation names are not used", unused),
    ]
