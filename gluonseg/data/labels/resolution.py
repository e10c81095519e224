"""The entry point from mask histograms, a class table and the options to a checked label map."""

from collections.abc import Sequence, Set
from dataclasses import replace

from gluonseg.data.labels import diagnostics
from gluonseg.data.labels.artifacts import MIN_GRAY_LEVEL, find_class_values
from gluonseg.data.labels.assignment import are_gray_levels, generate_class_names
from gluonseg.data.labels.class_tables import ClassTable, normalize_class_name
from gluonseg.data.labels.known_label_maps import (
    CDNET_CLASS_IDS,
    CITYSCAPES,
    find_known_set,
    fits_label_map,
    match_mask_paths,
)
from gluonseg.data.labels.label_inference import infer_label_map, select_statistics
from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.labels.mask_statistics import MaskHistogram, MaskStatistics
from gluonseg.data.labels.options import LabelOptions
from gluonseg.data.problems import Problem
from gluonseg.data.readers.masks import IGNORE, VOID_VALUES
from gluonseg.errors import UserError
from gluonseg.options import format_option


def resolve_label_map(
    histograms: Sequence[MaskHistogram],
    table: ClassTable,
    options: LabelOptions,
    preset: LabelMap | None = None,
    model_label_map: LabelMap | None = None,
) -> tuple[LabelMap, list[Problem]]:
    """Return the label map and the errors and notes about it, or raise UserError if there is none.

    The masks are read by the first that exists of: ``table``, the ``preset`` of a named data set, the label
    map of a recognised public data set, ``model_label_map``, and their values alone. With
    ``model_label_map``, the result has the model's classes.
    """
    problems: list[Problem] = []
    base = None
    if not table.entries:
        base = preset or _recognize_label_map(MaskStatistics(histograms), problems) or model_label_map
    statistics = select_statistics(histograms, ClassTable.from_label_map(base) if base else table, options)
    if base and base is model_label_map and not options.get_selectors():
        base = _select_model_encoding(statistics, base)
    if base:
        table = replace(ClassTable.from_label_map(base, statistics.values), is_exact=base is preset)
    if options.instance_masks is None and not table.is_exact:
        # A model's class ids are no evidence that these masks hold class ids too.
        is_foreign = base is not None and base is model_label_map and base.named and not base.ranges
        if _has_unlisted_values(statistics, ClassTable() if is_foreign else table, options):
            diagnostics.reject_instance_ids(statistics)
    label_map = infer_label_map(statistics, table, options)
    if base and label_map.classes == base.classes:
        stray = base.stray if label_map.stray == "error" else label_map.stray
        label_map = replace(
            label_map, palette=base.palette, stray=stray, ranges=label_map.ranges or base.ranges
        )
    if base and base is preset:
        label_map = replace(label_map, blended_edges=base.blended_edges)
    elif not (table.is_exact or options.exact_masks):
        label_map = replace(label_map, blended_edges=diagnostics.detect_blended_edges(statistics, label_map))
    problems += diagnostics.diagnose_values(statistics, label_map, table, options)
    if dict(label_map.values) == CDNET_CLASS_IDS and not base:
        problems.append(_create_table_note("CDnet"))
    if model_label_map is None:
        return label_map, problems + diagnostics.report_suspected_header(statistics, table)
    return convert_to_model(label_map, model_label_map, statistics.values if histograms else None), problems


def _create_table_note(name: str) -> Problem:
    summary = (
        f"The masks are read with the class table of {name}, which their values fit. If they hold other "
        f"classes, pass {format_option('classes')} or {format_option('label_map')}."
    )
    return Problem(summary, fatal=False)


def _recognize_label_map(statistics: MaskStatistics, problems: list[Problem]) -> LabelMap | None:
    """Return the label map of the public data set that the masks are from, and append a note about it."""
    if not (known := find_known_set(statistics)):
        return None
    if fits_label_map(statistics, known.label_map):
        problems.append(_create_table_note(known.name))
        return known.label_map
    summary = f"The class table of {known.name} is not used: the file names fit it, but the values do not."
    problems.append(Problem(summary, fatal=False))
    return None


def _has_unlisted_values(statistics: MaskStatistics, table: ClassTable, options: LabelOptions) -> bool:
    """Return whether neither ``table`` nor ``options`` gives some value a meaning."""
    overrides = options.parse_overrides()
    listed = {*table.names_by_value, *table.names_by_color, *overrides.expand(list(statistics.values))}
    return overrides.default_name is None and not statistics.values - {0} <= listed | VOID_VALUES


def _select_model_encoding(statistics: MaskStatistics, model: LabelMap) -> LabelMap:
    """Return the label map that reads masks with no class table for ``model``."""
    if model.classes == CITYSCAPES.classes and match_mask_paths(statistics, r"(?i)train_?id"):
        return LabelMap.of_classes(model.classes, model.palette)
    if statistics.values == {0, 255} and model.get_class_id(255) in (IGNORE, None) and len(model.classes) > 2:
        raise UserError(
            f"The masks are 0/255, but the model has {len(model.classes)} classes. Pass "
            f"{format_option('label_map', ['255=CLASS'])} or {format_option('ignore', [255])}."
        )
    ids = statistics.values - VOID_VALUES
    ignored = [value for value in ids if model.get_class_id(value) == IGNORE]
    ignored_count = sum(statistics.pixel_counts[value] for value in ignored)
    if (
        len(ignored) > 2
        and ids <= set(range(len(model.classes)))
        and 2 * ignored_count > statistics.pixel_counts.total()
    ):
        raise UserError(
            "The label map that the model was trained with ignores most pixels of these masks, so they use "
            f"other values. Pass their class names in id order with {format_option('classes')}."
        )
    return model


def convert_to_model(own: LabelMap, model: LabelMap, mask_values: Set[int] | None) -> LabelMap:
    """Return ``own`` with the class ids of ``model``. ``mask_values`` is None if there was no scan."""
    by_key = {normalize_class_name(name): class_id for class_id, name in enumerate(model.classes)}
    by_name = {name: class_id for class_id, name in enumerate(model.classes)}
    class_ids = [by_name.get(name, by_key.get(normalize_class_name(name))) for name in own.classes]
    if not (model.named and own.named) and None in class_ids:
        # Generated names carry no meaning, so the two must read the masks alike, or both be binary.
        is_consistent = all(model.get_class_id(value) in (class_id, None) for value, class_id in own.values)
        is_binary = len(own.classes) == len(model.classes) == 2 and own.get_class_id(0) == 0
        if is_binary or (is_consistent and len(own.classes) <= len(model.classes)):
            class_ids = list(range(len(own.classes)))
    used_ids = range(len(own.classes)) if mask_values is None else set(map(own.get_class_id, mask_values))
    if unknown := [
        name for index, name in enumerate(own.classes) if class_ids[index] is None and index in used_ids
    ]:
        raise UserError(
            f"The data has classes that the model lacks: {', '.join(map(repr, unknown[:10]))}. The model has "
            f"{', '.join(map(repr, model.classes[:30]))}{', ...' * (len(model.classes) > 30)}. Match them "
            f"with {format_option('label_map', ['DATA_CLASS=MODEL_CLASS'])}, or exclude them with "
            f"{format_option('ignore', ['DATA_CLASS'])}."
        )

    def convert[Selector](pairs: Sequence[tuple[Selector, int]]) -> tuple[tuple[Selector, int], ...]:
        converted = ((selector, [*class_ids, IGNORE][class_id]) for selector, class_id in pairs)
        return tuple((selector, class_id) for selector, class_id in converted if class_id is not None)

    return replace(
        own,
        classes=model.classes,
        palette=model.palette,
        named=model.named,
        values=convert(own.values),
        ranges=convert(own.ranges),
    )


def resolve_prediction_label_map(
    histograms: Sequence[MaskHistogram],
    truth_histograms: Sequence[MaskHistogram],
    truth: LabelMap,
    encoding: str,
    options: LabelOptions,
) -> tuple[LabelMap, LabelMap, list[Problem]]:
    """Return ``truth`` with any classes that only the predictions have, their label map, and their errors.

    ``encoding`` is ``ids``, ``values`` for the truth's own values, or ``auto``.
    """
    options = LabelOptions(
        stray=options.stray, palette_masks="index" if encoding == "ids" else options.palette_masks
    )
    statistics, by_index = (
        select_statistics(histograms, ClassTable.from_label_map(truth), options),
        MaskStatistics(histograms),
    )
    truth = truth if statistics.by_color else _add_predicted_classes(truth, statistics)

    def infer_from(base: LabelMap, statistics: MaskStatistics) -> tuple[LabelMap, list[Problem]]:
        table = replace(ClassTable.from_label_map(base, statistics.values), is_exact=True)
        label_map = convert_to_model(infer_label_map(statistics, table, options), truth, None)
        return label_map, diagnostics.diagnose_values(statistics, label_map, table, options)

    if encoding != "ids":
        label_map, problems = infer_from(truth, statistics)
        if encoding == "values" or not by_index.values <= set(range(len(truth.classes))):
            return truth, label_map, problems
        # Files that fit both ways are encoded as the truth is, unless only they have a palette.
        has_palettes = not statistics.by_color and all(each.palette_values is not None for each in histograms)
        has_true_palettes = not truth.by_colour and all(
            each.palette_values is not None for each in truth_histograms
        )
        # A range of instance ids would absorb any class id.
        if not (
            diagnostics.find_stray_values(statistics, label_map)
            or (has_palettes and not has_true_palettes)
            or truth.ranges
        ):
            return truth, label_map, problems
    return truth, *infer_from(LabelMap.of_classes(truth.classes), by_index)


def _add_predicted_classes(truth: LabelMap, predictions: MaskStatistics) -> LabelMap:
    """With no class table, the predictions may hold higher class ids than the truth happens to have."""
    ids = sorted(predictions.values - {255})
    if (
        truth.named
        or truth.ranges
        or any(class_id not in (value, IGNORE) for value, class_id in truth.values)
    ):
        return truth
    if not ids or not len(truth.classes) <= ids[-1] < 255 or are_gray_levels(ids):
        return truth
    if ids[-1] >= MIN_GRAY_LEVEL and find_class_values(predictions) != predictions.values:
        return truth
    widened = LabelMap.of_classes(generate_class_names(range(ids[-1] + 1)))
    values = dict(widened.values) | {value: IGNORE for value, class_id in truth.values if class_id == IGNORE}
    return replace(truth, classes=widened.classes, palette=widened.palette, values=tuple(values.items()))
