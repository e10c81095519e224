"""Opening a data set: discover its files, scan them once, infer the labels, validate, and split."""

import os
from dataclasses import fields, replace
from pathlib import Path

from gluonseg.data import validation
from gluonseg.data.catalog.named_datasets import (
    NAMED_SETS,
    find_named_layout,
    get_canonical_name,
    get_data_root,
)
from gluonseg.data.dataset import Dataset, Split
from gluonseg.data.discovery.options import DiscoveryOptions
from gluonseg.data.discovery.search import discover_layout
from gluonseg.data.in_memory import PairSequence, create_sequence_layout, get_class_names
from gluonseg.data.labels.class_sources import resolve_class_table
from gluonseg.data.labels.class_tables import ClassTable
from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.labels.options import LabelOptions
from gluonseg.data.labels.resolution import resolve_label_map
from gluonseg.data.layout import Layout
from gluonseg.data.naming import SPLIT_ALIASES, group_by
from gluonseg.data.options import DataOptions, SampleOptions
from gluonseg.data.problems import Problem, apply_skip_bad, raise_fatal_problems
from gluonseg.data.scanning import Scan, scan_samples
from gluonseg.data.splitting import check_leaks, hold_out, undo_hold_out
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.files import PathLike
from gluonseg.options import format_option

type DatasetSource = PathLike | Dataset | Split | PairSequence

_DEFAULT_OPTIONS = DataOptions()
_EMPTY_LABEL_MAP = LabelMap((), (), ())
_SPLIT_NAMES = ("train", "val", "test")
_HOLD_OUT_OPTIONS = ("val_fraction", "split_seed", "group_similar")
_SEQUENCE_NAME = "pairs"


def open_dataset(
    source: DatasetSource,
    options: DataOptions = _DEFAULT_OPTIONS,
    label_map: LabelMap | None = None,
    *,
    val_dataset: DatasetSource | None = None,
) -> Dataset:
    """Open a data set, and raise one UserError that lists everything that would make results wrong.

    ``source`` is a directory, the name of a public set, a :class:`Dataset`, a :class:`Split`, or a sequence
    of (image, mask) pairs, each an array, a tensor, a Pillow image or a path. ``val_dataset`` takes the same
    forms and becomes the val split. With a model's ``label_map``, labels are in that model's class ids, and
    a sequence is the val split.
    """
    dataset = inspect_dataset(source, options, label_map, thorough=False, val_dataset=val_dataset)
    raise_fatal_problems(
        source if isinstance(source, str | os.PathLike) else "The data set", dataset.problems
    )
    return dataset


def inspect_dataset(
    source: DatasetSource,
    options: DataOptions = _DEFAULT_OPTIONS,
    label_map: LabelMap | None = None,
    thorough: bool = True,
    *,
    val_dataset: DatasetSource | None = None,
) -> Dataset:
    """Like :func:`open_dataset`, but return the problems in the result. ``thorough`` scans named sets too."""
    options.validate()
    is_training = label_map is None
    dataset = _read_source(source, options, label_map, thorough, "dataset")
    if isinstance(source, Dataset) and val_dataset is None:
        changes_split = set(_HOLD_OUT_OPTIONS).intersection(_find_changed_options(source, options))
        if not (is_training and changes_split):
            return dataset
    dataset = undo_hold_out(dataset)
    if val_dataset is not None and dataset.label_map.classes:
        val_options = replace(options, bands=dataset.options.bands)
        dataset = _replace_val(
            dataset, _read_source(val_dataset, val_options, dataset.label_map, thorough, "val_dataset")
        )
    # A published split stays as it is, and a model that is scored may have been trained on other data.
    is_published = _find_named_set(source, options) and val_dataset is None
    dataset = check_leaks(dataset, options, is_fatal=not is_published and (is_training or options.skip_bad))
    if val_dataset is None:
        dataset = hold_out(dataset, options)
    problems = dataset.problems + validation.check_classes(
        dataset.pixels, dataset.label_map.classes, is_training
    )
    distinct_problems = {(problem.summary, *problem.items): problem for problem in problems}.values()
    return replace(
        dataset,
        splits={name: dataset.splits[name] for name in _SPLIT_NAMES if dataset.splits.get(name)},
        problems=sorted(distinct_problems, key=lambda problem: not problem.fatal),
    )


def open_named_dataset(name: str, directory: Path) -> Dataset:
    """Open the named set whose files are in ``directory``, without scanning them."""
    dataset = _read_named_set(name, directory, _DEFAULT_OPTIONS, None, scan=False)
    raise_fatal_problems(directory, dataset.problems)
    return dataset


def open_layout(
    root: Path,
    layout: Layout,
    options: SampleOptions,
    *,
    preset: LabelMap | None = None,
    model_label_map: LabelMap | None = None,
    scan: bool = True,
) -> tuple[Split, list[Problem]]:
    """Scan the samples of ``layout`` and infer their label map. Return the usable ones as one split.

    ``preset`` is a named set's label map. The split's label map has no classes if it cannot be inferred.
    """
    samples, problems, table = layout.samples, list(layout.problems), None
    try:
        table, masks = resolve_class_table(
            [sample.mask for sample in samples],
            options,
            root,
            layout.files,
            layout.annotation_classes,
            preset,
        )
        samples = [sample._replace(mask=mask) for sample, mask in zip(samples, masks, strict=True)]
    except UserError as error:
        problems.append(Problem(str(error)))

    scans: list[Scan] = []
    masks_as_stored = options.exif_masks != "shown"  # The named sets' masks disregard EXIF.
    bands = tuple(options.bands)
    if scan:
        scans, errors = scan_samples(samples, bands)
        if not bands and (bands := validation.infer_bands(scans)):
            scans, errors = scan_samples(samples, bands)
        scans, file_problems = validation.check_files(scans, errors)
        scans, band_problems = validation.check_bands(scans)
        samples = [each.sample for each in scans]
        problems += file_problems + band_problems
        if preset is None:
            masks_as_stored, orientation_problems = validation.infer_masks_as_stored(
                scans, options.exif_masks
            )
            problems += orientation_problems

    label_map = _EMPTY_LABEL_MAP
    try:
        if table is not None and samples:
            histograms = [each.histogram for each in scans]
            label_map, label_problems = resolve_label_map(histograms, table, options, preset, model_label_map)
            problems += label_problems
    except UserError as error:
        problems.append(Problem(str(error)))

    problems = apply_skip_bad(problems, options.skip_bad, len(samples))
    if not samples and not any(problem.fatal for problem in problems):
        problems.append(Problem(f"No image and mask pairs were found in {root}."))
    preprocessing = Preprocessing() if validation.needs_8bit_conversion(scans) else None
    return Split(samples, label_map, masks_as_stored, bands, preprocessing, scans), problems


def _find_named_set(source: DatasetSource, options: DataOptions) -> str | None:
    """Return the named set that ``source`` means. An installed one precedes a directory of that name."""
    if not isinstance(source, str) or (name := get_canonical_name(source)) is None:
        return None
    is_installed = (get_data_root(options.data_root) / NAMED_SETS[name].directory).is_dir()
    return name if is_installed or not Path(source).is_dir() else None


def _read_source(
    source: DatasetSource,
    options: DataOptions,
    model_label_map: LabelMap | None,
    thorough: bool,
    parameter: str,
) -> Dataset:
    """Return the splits that ``source`` itself defines, with no leak check and no new held-out split."""
    default_split = "train" if model_label_map is None else "val"
    if isinstance(source, Split):
        opened_with = DataOptions(bands=source.bands)
        source = Dataset(
            _SEQUENCE_NAME, source.label_map, {default_split: source}, "a Split", options=opened_with
        )
    if isinstance(source, Dataset):
        return _reuse_dataset(source, options, model_label_map)
    if name := _find_named_set(source, options):
        directory = get_data_root(options.data_root) / NAMED_SETS[name].directory
        return _read_named_set(name, directory, options, model_label_map, thorough)
    if isinstance(source, str | os.PathLike):
        root = Path(os.path.abspath(Path(source).expanduser()))
        if not root.exists():
            hint = create_unknown_name_error("data set", str(source), NAMED_SETS)
            raise UserError(f"There is no directory {root}. {hint}")
        name, layout = root.name, discover_layout(root, options)
        description = f"{layout.description}, in {root}"
        if parameter == "dataset":  # A directory that is named "test" or "val" is scored whole.
            is_scored_whole = model_label_map and not any(sample.split for sample in layout.samples)
            default_split = SPLIT_ALIASES.get(name.lower(), "train") if is_scored_whole else "train"
    else:
        name, root, layout = _SEQUENCE_NAME, Path(), create_sequence_layout(source, parameter)
        description = layout.description
        if not options.parse_classes():
            options = replace(options, classes=get_class_names(source))
    pairs, problems = open_layout(root, layout, options, model_label_map=model_label_map)
    return Dataset(
        name, pairs.label_map, _partition(pairs, default_split), description, False, problems, options
    )


def _read_named_set(
    name: str, directory: Path, options: DataOptions, model_label_map: LabelMap | None, scan: bool
) -> Dataset:
    for field in fields(DiscoveryOptions):
        if (value := getattr(options, field.name)) and value != field.default:
            raise UserError(
                f"{format_option(field.name, value)} does not apply to the named set {name}. "
                f"Pass its directory, {directory}, instead."
            )
    root = Path(os.path.abspath(directory))
    layout, preset = find_named_layout(name, root), NAMED_SETS[name].label_map
    pairs, problems = open_layout(
        root, layout, options, preset=preset, model_label_map=model_label_map, scan=scan
    )
    description = f"{layout.description}, in {root}"
    return Dataset(name, pairs.label_map, _partition(pairs, "train"), description, False, problems, options)


def _partition(pairs: Split, default_split: str) -> dict[str, Split]:
    indices = group_by(range(len(pairs)), lambda index: pairs.samples[index].split or default_split)
    return {name: pairs.subset(indices[name]).shorten_names() for name in _SPLIT_NAMES if name in indices}


def _reuse_dataset(dataset: Dataset, options: DataOptions, model_label_map: LabelMap | None) -> Dataset:
    """Return an open data set in a model's class ids and bands. Refuse options that come too late."""
    selects_bands = bool(model_label_map and options.bands and not dataset.options.bands)
    for name in _find_changed_options(dataset, options):
        if name not in (*_HOLD_OUT_OPTIONS, "skip_bad", "data_root") and not (
            name == "bands" and selects_bands
        ):
            raise UserError(
                f"{format_option(name, getattr(options, name))} cannot be applied to a data set that is "
                "already open. Pass it to open_dataset in DataOptions."
            )
    if model_label_map not in (None, dataset.label_map):
        histograms = [scan.histogram for split in dataset.splits.values() for scan in split.scans]
        label_map, problems = resolve_label_map(
            histograms, ClassTable(), LabelOptions(), dataset.label_map, model_label_map
        )
        splits = {name: replace(split, label_map=label_map) for name, split in dataset.splits.items()}
        dataset = replace(dataset, label_map=label_map, splits=splits, problems=dataset.problems + problems)
    if selects_bands:
        splits = {
            name: replace(split, bands=options.bands, scans=[]) for name, split in dataset.splits.items()
        }
        dataset = replace(dataset, splits=splits, options=replace(dataset.options, bands=options.bands))
    return dataset


def _find_changed_options(dataset: Dataset, options: DataOptions) -> list[str]:
    """Return the names of the ``options`` that are neither defaults nor what ``dataset`` was opened with."""
    return [
        field.name
        for field in fields(DataOptions)
        if _to_tuple(getattr(options, field.name))
        not in (field.default, _to_tuple(getattr(dataset.options, field.name)))
    ]


def _to_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _replace_val(dataset: Dataset, val_dataset: Dataset) -> Dataset:
    """Use the val split of ``val_dataset``, or its only split, as that of ``dataset``."""
    problems = dataset.problems + val_dataset.problems
    if not (val_splits := list(undo_hold_out(val_dataset).splits.values())):
        return replace(dataset, problems=problems)
    val = val_splits[0] if len(val_splits) == 1 else val_dataset.split("val")
    with dataset.split("train").open_raster(0) as expected, val.open_raster(0) as actual:
        problems += validation.check_val_bands(expected, actual)
    return replace(dataset, splits={**dataset.splits, "val": val}, problems=problems)
