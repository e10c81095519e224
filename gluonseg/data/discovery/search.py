"""The entry points of discovery: from a directory to its layout, and from images to their predictions."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from gluonseg.data.discovery import content
from gluonseg.data.discovery.composite_masks import BackgroundMask
from gluonseg.data.discovery.directory_names import find_derived_words, has_encoding_word
from gluonseg.data.discovery.frames import expand_frames
from gluonseg.data.discovery.linking import Link, Linking, link_files, link_masks
from gluonseg.data.discovery.mask_sources import (
    drop_derived_sources,
    drop_unconfirmed_sources,
    report_rival_formats,
    resolve_masks,
    separate_predictions,
)
from gluonseg.data.discovery.options import DiscoveryOptions
from gluonseg.data.discovery.roles import group_files
from gluonseg.data.discovery.selectors import Selection, create_selection, is_pattern
from gluonseg.data.discovery.split_lists import ListedSamples, apply_split_lists
from gluonseg.data.discovery.unpaired import (
    describe_contents,
    partition_unpaired,
    report_ambiguous_masks,
    resolve_missing_masks,
)
from gluonseg.data.formats import AnnotationSet, find_annotations, is_annotation_file
from gluonseg.data.layout import Layout, Sample
from gluonseg.data.naming import find_split, group_by
from gluonseg.data.problems import report_bad_files, report_error, report_note
from gluonseg.data.readers.paths import find_files, is_image, is_unsupported_image
from gluonseg.options import format_option

# Annotation files refer to these for their class names, so selecting the former includes them.
_CLASS_FILE_ENDINGS = (".yaml", ".yml", ".names", "classes.txt", "meta.json")


def discover_layout(
    root: Path, options: DiscoveryOptions | None = None, files: list[Path] | None = None
) -> Layout:
    """Return the samples under the absolute path ``root``, among ``files`` if given.

    The layout's problems say what is ambiguous or, if there is no sample, what the directory holds.
    """
    selection = create_selection(
        root, options or DiscoveryOptions(), find_files(root) if files is None else files
    )
    images = [path for path in selection.files if is_image(path) or is_unsupported_image(path)]
    linking = link_files(selection, images)
    annotations = _find_annotations(selection, images, linking)
    annotation_files = annotations.files if annotations else set()
    other_files = sorted(set(selection.files).difference(images, annotation_files), key=str)
    links = [link for link in linking.links if link.mask not in annotation_files]
    links, predictions = (links, []) if selection.options.masks else separate_predictions(links)
    links = drop_unconfirmed_sources(drop_derived_sources(links))

    def apply_lists(samples: list[Sample]) -> ListedSamples:
        return apply_split_lists(
            root, _split_by_file_name(samples), other_files, selection.options.split_lists
        )

    if annotations and annotations.samples:
        layout = _create_annotation_layout(root, annotations, links, apply_lists)
    elif links or linking.ambiguous:
        layout = _create_mask_layout(selection, linking, links, predictions, apply_lists)
    else:
        layout = Layout("no known layout", problems=annotations.problems if annotations else [])
        hint = f"Correct them, or select them with {format_option('masks')}"
        layout.problems += report_error(
            "The only masks are unedited predictions", hint, (link.mask for link in predictions)
        )
    if not layout.samples and not any(problem.fatal for problem in layout.problems):
        masks = (path for directory in linking.mask_directories for path in directory.files)
        layout.problems.insert(0, describe_contents(root, selection.files, masks))
        layout.is_recognized = False
    layout.samples.sort(key=lambda sample: (str(sample.image).replace(os.sep, "\0"), sample.frame or 0))
    layout.files = other_files
    return layout


def find_plain_masks(root: Path, files: Sequence[Path]) -> list[Path]:
    """Return the masks in a directory that has no images, without variants such as ``a_color.png``."""

    def is_variant(path: Path) -> bool:
        names = [*path.parent.relative_to(root).parts, *re.findall(r"[ ._-]([^ ._-]+)$", path.stem)]
        return bool(find_derived_words(names) or has_encoding_word(names) or "TrainIds" in path.stem)

    masks = list(filter(is_image, files))
    return [path for path in masks if not is_variant(path)] or masks


def match_predictions(
    images: Sequence[Path], root: Path, predictions: Sequence[Path], predictions_root: Path
) -> dict[Path, Path]:
    """Return the prediction of each of ``images`` that has exactly one."""

    def get_parts(directory: Path) -> tuple[str, ...]:
        tops = [top for top in (root, predictions_root) if directory.is_relative_to(top)]
        return directory.parts[max((len(top.parts) for top in tops), default=0) :]

    groups = [group_files(paths, get_parts, {}) for paths in (images, predictions)]
    # An overlay, or a copy of the image, may lie beside a prediction.
    for mask_groups in (
        groups[1],
        [group for group in groups[1] if content.are_mask_like(group.paths, True)],
    ):
        links = group_by(
            drop_derived_sources(link_masks(groups[0], mask_groups).links), lambda link: link.image
        )
        if all(len(each) == 1 for each in links.values()):
            break
    return {image: each[0].mask for image, each in links.items() if len(each) == 1}


def _find_annotations(selection: Selection, images: list[Path], linking: Linking) -> AnnotationSet | None:
    options, files = selection.options, selection.files
    if options.masks:
        selected = {path for path in files if selection.is_allowed("masks", path)}
        if not any(map(is_annotation_file, selected)):
            return None
        files = [
            path for path in files if path in selected or path.name.lower().endswith(_CLASS_FILE_ENDINGS)
        ]
    masks = {link.mask for link in linking.links}
    return find_annotations(
        files,
        [path for path in images if path not in masks and (not options.images or path in selection.roles)],
        lambda path: find_split(selection.get_parts(path)),
        selected=bool(options.masks),
        missing_as_background=options.missing_masks == "background",
    )


def _create_annotation_layout(
    root: Path,
    annotations: AnnotationSet,
    links: list[Link],
    apply_lists: Callable[[list[Sample]], ListedSamples],
) -> Layout:
    if problems := report_rival_formats(root, annotations, links):
        return Layout(annotations.description, problems=problems)
    listed = apply_lists([Sample(*sample) for sample in annotations.samples])
    description = annotations.description + _describe_lists(listed.paths)
    return Layout(description, listed.samples, annotations.problems + listed.problems, annotations.classes)


def _create_mask_layout(
    selection: Selection,
    linking: Linking,
    links: list[Link],
    predictions: list[Link],
    apply_lists: Callable[[list[Sample]], ListedSamples],
) -> Layout:
    root, options = selection.root, selection.options
    description = _describe_links(links)
    labeled_images = {link.image for link in links}
    frame_links, problems = expand_frames(links, options.first_frame)
    resolved = resolve_masks(root, frame_links, is_forced=is_pattern(options.masks))
    problems += report_ambiguous_masks(root, linking.ambiguous) + resolved.problems
    if not resolved.masks:
        return Layout(description, problems=problems)

    # An image with a mask of unknown meaning is neither background nor completely labelled.
    doubtful_images = {link.image for link in linking.doubtful}
    problems += report_bad_files(
        "Images with a mask whose name is unlike the others'",
        "Rename or remove the mask",
        (f"{link.image} with {link.mask}" for link in linking.doubtful),
    )
    samples = [
        Sample(
            link.image, mask, link.image_directory.info.split or link.mask_directory.info.split, link.frame
        )
        for link, mask in resolved.masks
        if link.image not in doubtful_images
    ]
    matched_images = labeled_images.union(doubtful_images, *linking.ambiguous.values())
    maskless, unrelated_images = partition_unpaired(linking.image_directories, matched_images)
    orphans, unrelated_masks = partition_unpaired(linking.mask_directories, linking.get_matched_masks())
    samples += [Sample(image, BackgroundMask(image), directory.info.split) for image, directory in maskless]

    listed = apply_lists(samples)
    samples, missing_problems = resolve_missing_masks(
        listed.samples,
        [mask for mask, _ in orphans],
        {link.image for link in predictions},
        options.missing_masks == "background",
        listed.is_exhaustive,
    )
    problems += listed.problems + missing_problems
    problems += report_note("Files that pair with nothing are not used", unrelated_images + unrelated_masks)
    used_sources = {link.source for link in links}
    unused_masks = {
        link.source: link.mask for link in reversed(linking.links) if link.source not in used_sources
    }
    problems += report_note("Other sets of masks are not used, such as", unused_masks.values())
    description = ", ".join(filter(None, [description, resolved.description])) + _describe_lists(listed.paths)
    return Layout(description, samples, problems, resolved.classes)


def _split_by_file_name(samples: list[Sample]) -> list[Sample]:
    """Assign splits by names such as ``train_1.bmp``, if no directory gives one and every name does."""
    if any(sample.split or not find_split([sample.image.stem]) for sample in samples):
        return samples
    split_samples = [sample._replace(split=find_split([sample.image.stem])) for sample in samples]
    return split_samples if {sample.split for sample in split_samples} > {"train"} else samples


def _describe_links(links: Sequence[Link]) -> str:
    def describe_pair(first: tuple[str, ...], second: tuple[str, ...]) -> str:
        if first == second:
            return "masks beside their images"
        names = ((one, other) for one, other in zip(first, second, strict=False) if one != other)
        return "{}/ with {}/".format(
            *next(names, ("/".join(first[-1:]) or ".", "/".join(second[-1:]) or "."))
        )

    pairs = dict.fromkeys((link.image_directory.parts, link.mask_directory.parts) for link in links)
    kinds = list(dict.fromkeys(describe_pair(*pair) for pair in pairs))
    return ", ".join(kinds[:3]) + ", ..." * (len(kinds) > 3)


def _describe_lists(paths: Sequence[Path]) -> str:
    return f", split by {', '.join(path.name for path in paths[:4])}" if paths else ""
