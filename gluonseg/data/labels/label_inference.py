"""Inferring a label map from a class table, the masks' values and the options."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from gluonseg.data.labels.artifacts import MIN_GRAY_LEVEL, is_soft_matte
from gluonseg.data.labels.assignment import (
    Assignments,
    align_table,
    assign_from_table,
    assign_from_values,
    find_channel_ids,
    generate_class_names,
)
from gluonseg.data.labels.class_tables import (
    IGNORE_NAME,
    ClassTable,
    is_background_name,
    is_ignore_name,
    is_unlabeled_name,
    normalize_class_name,
)
from gluonseg.data.labels.instances import find_void_values
from gluonseg.data.labels.known_label_maps import VOC_COLOR_IDS, is_cdnet
from gluonseg.data.labels.label_map import MAX_CLASSES, LabelMap
from gluonseg.data.labels.mask_statistics import MaskHistogram, MaskStatistics
from gluonseg.data.labels.options import LabelOptions, Overrides
from gluonseg.data.labels.palettes import create_default_palette
from gluonseg.data.naming import group_by
from gluonseg.data.readers.mask_values import COLOR_FLAG, unpack_color
from gluonseg.data.readers.masks import IGNORE, VOID_VALUES
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.options import format_option


def select_statistics(
    histograms: Sequence[MaskHistogram], table: ClassTable, options: LabelOptions
) -> MaskStatistics:
    """Return the statistics with palette masks read by index or by colour, whichever they mean."""
    by_index, by_color = MaskStatistics(histograms), MaskStatistics(histograms, by_color=True)
    if options.palette_masks != "auto":
        return by_color if options.palette_masks == "colour" else by_index
    palette = by_index.get_palette_entries()
    if all(index == color for index, color in palette) or palette <= {entry[1:] for entry in table.entries}:
        return by_index
    # PNG optimisers and GIF encoders renumber each file's palette.
    is_renumbered = len(palette) > min(
        len({index for index, _ in palette}), len({color for _, color in palette})
    )
    if by_color.values <= set(table.names_by_color) or is_renumbered or by_index.has_color_files:
        return by_color
    listed = {*table.names_by_value, *options.parse_overrides().values}
    if all(VOC_COLOR_IDS.get(color) == index for index, color in palette) and by_index.values <= listed:
        return by_index
    is_gif = any(histogram.source.path.suffix.lower() == ".gif" for histogram in histograms)
    is_conventional = by_color.values <= set(VOC_COLOR_IDS) or max(by_color.values) < COLOR_FLAG
    if by_color.values <= listed or (is_gif and is_conventional):
        return by_color
    if by_index.values <= listed:
        return by_index
    # Near-black greys are useless for display, so they are the class ids themselves.
    has_id_colors = max(by_color.values - VOID_VALUES, default=0) < MIN_GRAY_LEVEL
    return by_color if has_id_colors or is_cdnet(by_color, by_color.values) else by_index


def infer_label_map(statistics: MaskStatistics, table: ClassTable, options: LabelOptions) -> LabelMap:
    """Return the label map. Values that it leaves stray are for ``diagnostics`` to report."""
    overrides = options.parse_overrides()
    if options.instance_masks:
        overrides = _add_instance_range(overrides, table)
    nodata_alias = _find_nodata_alias(statistics, table, overrides)
    values = statistics.values if nodata_alias is None else statistics.values | {nodata_alias}
    explicit = overrides.expand([*sorted(values), *table.names_by_value])
    values -= set(explicit)
    # A negative value beside class ids is nodata that the file does not declare.
    negatives = {value for value in values if value < 0 and value not in table.names_by_value}
    negatives = negatives if len(values - negatives) > 1 or table.entries else set()
    is_matte = not (options.exact_masks or overrides.names_classes) and _is_binary_matte(statistics, table)
    values = frozenset({0, 255}) if is_matte else values - negatives

    table = align_table(table, values)
    if table.entries:
        assignments = assign_from_table(values, table, statistics)
    elif overrides.names_classes:
        assignments = {0: "background"} if 0 in values and overrides.ranges else {}
        assignments |= dict.fromkeys(values & VOID_VALUES, IGNORE_NAME)
    else:
        assignments = assign_from_values(values, statistics, options.exact_masks)
    if overrides.default_name is not None:
        assignments = _exclude_from_wildcard(assignments, values, overrides, table)
        explicit |= dict.fromkeys(sorted(values - set(assignments)) or [1], overrides.default_name)

    order = table.class_names or [
        name for name in dict.fromkeys(assignments.values()) if not is_ignore_name(name)
    ]
    order, names_by_id = _resolve_class_ids(order, explicit.values())
    assignments |= {value: names_by_id.get(name, name) for value, name in explicit.items()}
    assignments |= dict.fromkeys(negatives, IGNORE_NAME)
    _assign_nodata(assignments, statistics, nodata_alias, overrides)
    ranges = [(selector, names_by_id.get(name, name)) for selector, name in overrides.all_ranges]
    new_names = _find_new_names([*assignments.values()], overrides.names)
    label_map = _create_label_map(
        {value: new_names.get(name, name) for value, name in assignments.items()},
        [(selector, new_names.get(name, name)) for selector, name in ranges],
        order,
        table,
    )
    is_named_by_options = overrides.names_classes and not (names_by_id or options.instance_masks)
    return replace(
        label_map,
        named=table.is_named if table.entries else is_named_by_options,
        by_colour=statistics.by_color,
        stray="nearest" if is_matte and options.stray == "error" else options.stray,
    )


def _is_binary_matte(statistics: MaskStatistics, table: ClassTable) -> bool:
    is_binary_table = len(table.class_names) <= 2 and set(table.names_by_value) <= {0, 1, 255}
    return is_binary_table and is_soft_matte(statistics)


def _resolve_class_ids(order: list[str], targets: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """Return ``order`` extended to cover the ``targets`` that are class ids, and the name of each such id."""
    class_ids = {target: int(target) for target in targets if target.isdecimal()}
    class_count = max(class_ids.values(), default=-1) + 1
    if class_count > MAX_CLASSES:
        raise UserError(
            f"{format_option('label_map')}: class id {class_count - 1} must be below {MAX_CLASSES}."
        )
    order = order + generate_class_names(range(class_count))[len(order) :]
    return order, {target: order[class_id] for target, class_id in class_ids.items()}


def _exclude_from_wildcard(
    assignments: Assignments, values: Set[int], overrides: Overrides, table: ClassTable
) -> Assignments:
    """Return the ``assignments`` that ``*`` leaves alone: classes selected by name, and ignored values."""
    selected_names = {normalize_class_name(name) for name, _ in overrides.names}
    void_values = find_void_values(values) | set(table.names_by_value)
    kept = {
        value: name
        for value, name in assignments.items()
        if normalize_class_name(name) in selected_names or (is_ignore_name(name) and value in void_values)
    }
    targets = [name for _, name in [*overrides.ordered, *overrides.names]]
    if 0 in overrides.values or any(
        name != overrides.default_name and not is_ignore_name(name) for name in targets
    ):
        return kept
    # With 0 included, there would be a single class.
    name = assignments.get(0, "background")
    return {0: "background" if name == overrides.default_name else name} | kept


def _add_instance_range(overrides: Overrides, table: ClassTable) -> Overrides:
    names = table.class_names
    if len(names) > 2:
        raise UserError(
            f"{format_option('instance_masks', True)} gives one foreground class, but there are {len(names)} "
            f"class names. Pass each class's range instead, as in {format_option('label_map', ['1-8=cat'])}."
        )
    if overrides.default_name is not None:
        return overrides
    name = names[-1] if names and not is_background_name(names[-1]) else "foreground"
    return overrides._replace(default_name=name)


def _find_nodata_alias(statistics: MaskStatistics, table: ClassTable, overrides: Overrides) -> int | None:
    """Return the value of nodata pixels if the files declare a class as nodata, as GIS tools often do."""
    declared = {histogram.nodata for histogram in statistics.histograms if histogram.nodata is not None}
    if len(declared) != 1:
        return None
    nodata, values, names = declared.pop(), statistics.values, table.names_by_value
    if nodata in overrides.values:
        return nodata
    if len(values) == 1 and not (table.is_stored and is_ignore_name(names.get(IGNORE, IGNORE_NAME))):
        return 0 if 0 not in values else nodata if nodata == 255 else None
    name = names.get(nodata, IGNORE_NAME)
    is_one_based = table.is_positional and len(names) in values
    return None if is_ignore_name(name) or is_unlabeled_name(name) or is_one_based else nodata


def _assign_nodata(
    assignments: Assignments, statistics: MaskStatistics, alias: int | None, overrides: Overrides
) -> None:
    if IGNORE not in statistics.pixel_counts or IGNORE in overrides.values:
        return
    declared = {histogram.nodata for histogram in statistics.histograms if histogram.nodata is not None}
    if alias is not None:
        assignments[IGNORE] = assignments.get(alias, IGNORE_NAME)
    elif declared:
        assignments.pop(IGNORE, None)
        assignments.update(dict.fromkeys(sorted(declared - statistics.values), IGNORE_NAME))
    else:
        assignments.setdefault(IGNORE, IGNORE_NAME)


def _find_new_names(names: Sequence[str], renames: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the new name of each of ``names`` that ``renames`` selects, in any letter case."""
    spellings = group_by(dict.fromkeys(names), normalize_class_name)
    for old_name, _ in renames:
        if normalize_class_name(old_name) not in spellings:
            raise create_unknown_name_error("class", old_name, set(names))
    return {
        name: new_name for old_name, new_name in renames for name in spellings[normalize_class_name(old_name)]
    }


def _create_label_map(
    assignments: Assignments, ranges: list[tuple[range, str]], order: list[str], table: ClassTable
) -> LabelMap:
    """Number the classes, those in ``order`` first. A class that no value has is dropped."""
    used_names = set(assignments.values())
    classes = [
        name
        for name in dict.fromkeys([*order, *assignments.values()])
        if name in used_names and not is_ignore_name(name)
    ]
    if not 0 < len(classes) <= MAX_CLASSES:
        raise UserError(
            f"The masks give {len(classes)} classes, expected 1 to {MAX_CLASSES}. Assign their values with "
            f"{format_option('label_map')}."
        )
    class_ids = {name: class_id for class_id, name in enumerate(classes)}
    first_values = {name: value for value, name in reversed(assignments.items())}
    colors = {entry.name: entry.color for entry in table.entries if entry.color is not None}
    has_display_colors = not (table.entries and find_channel_ids(set(assignments), table.names_by_value))
    if max(assignments) >= COLOR_FLAG and has_display_colors:
        colors |= {
            name: value for name, value in first_values.items() if 0 <= value < 256 or value >= COLOR_FLAG
        }
    palette = tuple(unpack_color(colors[name]) for name in classes if name in colors)
    values = tuple(
        (value, class_ids.get(name, IGNORE))
        for value, name in assignments.items()
        # A range stands for its values, except the first of each class, which `encode` writes.
        if value in (first_values[name], IGNORE) or next((n for r, n in ranges if value in r), None) != name
    )
    return LabelMap(
        tuple(classes),
        palette if len(set(palette)) == len(classes) else create_default_palette(len(classes)),
        values,
        ranges=tuple((value_range, class_ids.get(name, IGNORE)) for value_range, name in ranges),
    )
