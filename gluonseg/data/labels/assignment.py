"""Assigning class names to mask values, from a class table or from the values alone."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from itertools import pairwise

from gluonseg.data.labels.artifacts import MIN_CONTRAST, MIN_GRAY_LEVEL, find_class_values
from gluonseg.data.labels.class_tables import (
    IGNORE_NAME,
    ClassEntry,
    ClassTable,
    is_background_name,
    is_ignore_name,
    is_unlabeled_name,
)
from gluonseg.data.labels.known_label_maps import CDNET_CLASS_IDS, VOC_COLOR_IDS, is_cdnet
from gluonseg.data.labels.label_map import MAX_CLASSES
from gluonseg.data.labels.mask_statistics import MaskStatistics
from gluonseg.data.readers.mask_values import COLOR_FLAG, format_value, unpack_color
from gluonseg.data.readers.masks import VOID_VALUES
from gluonseg.errors import UserError

Assignments = dict[int, str]
"""The class name of each mask value, in class order."""

_BINARY_NAMES = ("background", "foreground")


def is_binary(values: Set[int]) -> bool:
    return any(values <= {0, foreground} for foreground in (1, 255, 65535))


def are_gray_levels(values: Sequence[int]) -> bool:
    """Return whether sorted ``values`` were spread out for display, in which case 255 is a class too."""
    return all(high - low >= MIN_CONTRAST for low, high in pairwise(values)) and (
        max(set(values) - VOID_VALUES, default=0) >= MIN_GRAY_LEVEL
        or (len(values) > 2 and VOID_VALUES.isdisjoint(values))
    )


def generate_class_names(values: Sequence[int]) -> list[str]:
    if len(values) == 2 and values[0] == 0:
        return list(_BINARY_NAMES)
    return [f"class {format_value(value)}" for value in values]


def align_table(table: ClassTable, values: Set[int]) -> ClassTable:
    """Adapt a table that omits the background, where the masks leave no doubt about the values."""
    if not table.entries or table.is_stored or is_background_name(table.entries[0].name):
        return table
    first, count = table.entries[0], len(table.entries)
    if count == 1 and 0 in values and first.color != 0:
        background = ClassEntry("background", 0, None if first.color is None else 0)
        return replace(table, entries=(background, first._replace(value=first.value or 1)))
    if table.is_positional and count in values and values - VOID_VALUES <= set(range(1, count + 1)):
        return replace(
            table, entries=tuple(ClassEntry(name, index) for index, name in enumerate(table.names, 1))
        )
    return table


def assign_from_table(values: Set[int], table: ClassTable, statistics: MaskStatistics) -> Assignments:
    """Match ``table`` to ``values`` by colour, by id, as a binary mask, or as evenly spread grey levels."""
    by_value, by_color = table.names_by_value, table.names_by_color
    has_colors = max(values, default=0) >= COLOR_FLAG
    channel_ids = find_channel_ids(values, by_value) if has_colors and not values <= set(by_color) else {}
    matches_colors = values <= set(by_color) or len(values & set(by_color)) > len(values & set(by_value))
    if by_color and (has_colors or matches_colors) and not channel_ids:
        if len(by_color) < len(set(table.names)):
            raise UserError("The masks hold colours, but the class table does not give each class its own.")
        return by_color
    if channel_ids or (has_colors and values <= set(VOC_COLOR_IDS) and max(by_value) < 256):
        names = {255: IGNORE_NAME} | by_value
        return {
            color: names[index] for color, index in (channel_ids or VOC_COLOR_IDS).items() if index in names
        }
    classes = {value: name for value, name in by_value.items() if not is_ignore_name(name)}
    if not values <= set(classes):
        if len(table.class_names) == 2 and classes.get(0) == table.class_names[0]:
            has_one_paint = not table.is_stored and len(values - {0}) == 1 and max(values) >= MIN_GRAY_LEVEL
            if has_one_paint or is_binary(values):
                return _assign_binary(values, table.class_names)
            if is_cdnet(statistics, values):
                return _assign_cdnet(table.class_names)
            if set(classes) == {0, 1} and any(128 < value < 255 for value in values):  # blurred 0/255
                return _assign_binary({0, 255}, table.class_names)
        if not (table.is_stored or has_colors) and list(classes) == list(range(len(classes))):
            levels = sorted(values if are_gray_levels(sorted(values)) else values & _find_levels(statistics))
            if len(levels) == len(classes) and are_gray_levels(levels):
                return dict(zip(levels, classes.values(), strict=True))
    unlabeled = [value for value in VOID_VALUES if is_unlabeled_name(by_value.get(value, ""))]
    return by_value | dict.fromkeys([*(values & VOID_VALUES - set(by_value)), *unlabeled], IGNORE_NAME)


def _find_levels(statistics: MaskStatistics) -> set[int]:
    """Return the class values if the masks may hold grey levels with artifacts."""
    return (
        find_class_values(statistics)
        if max(statistics.values - VOID_VALUES, default=0) >= MIN_GRAY_LEVEL
        else set()
    )


def find_channel_ids(colors: Set[int], listed: Iterable[int]) -> dict[int, int]:
    """Return the colour of each listed id if ``colors`` hold ids in one channel, as simulators write them."""
    ids = [value for value in listed if 0 <= value < 256]
    for shift in (16, 8, 0):
        channel_ids = {(COLOR_FLAG | index << shift if index else 0): index for index in range(256)}
        if colors <= set(channel_ids) and any(channel_ids[color] in ids for color in colors - {0}):
            used = {*ids, *({255} & {channel_ids[color] for color in colors})}
            return {color: index for color, index in channel_ids.items() if index in used}
    return {}


def _assign_binary(values: Set[int], names: Sequence[str]) -> Assignments:
    return {0: names[0], max(values | {1}): names[1]}


def _assign_cdnet(names: Sequence[str]) -> Assignments:
    return {value: [*names, IGNORE_NAME][class_id] for value, class_id in CDNET_CLASS_IDS.items()}


def assign_from_values(values: Set[int], statistics: MaskStatistics, is_exact: bool) -> Assignments:
    """Generate a class for each of ``values`` that is neither an artifact nor conventionally ignored."""
    artifacts: Set[int] = set()
    if not (is_exact or is_binary(values) or is_cdnet(statistics, values)):
        class_values = find_class_values(statistics)
        artifacts = statistics.values - class_values
        values = (values - artifacts) | (class_values - statistics.values)
    if is_binary(values):
        return _assign_binary(values, _BINARY_NAMES)
    if is_cdnet(statistics, values):
        return _assign_cdnet(_BINARY_NAMES)
    if max(values) >= COLOR_FLAG and values <= set(VOC_COLOR_IDS):
        classes = sorted(
            (value for value in values if VOC_COLOR_IDS[value] != 255), key=VOC_COLOR_IDS.__getitem__
        )
        highest_id = VOC_COLOR_IDS[classes[-1]] if classes else 0
        if highest_id < 32 and (len(classes) < len(values) or not statistics.has_color_files):
            classes = list(VOC_COLOR_IDS)[: highest_id + 1]  # these colours were converted from class ids
    elif max(values) >= COLOR_FLAG or are_gray_levels(sorted(values)):
        classes = sorted(values, key=unpack_color)
    else:
        # Among more than 255 ids, 255 is a class like its neighbours.
        is_many = {254, 256} <= values
        classes = sorted(values - (VOID_VALUES - {255} if is_many else VOID_VALUES) or values)
        is_dense = classes[0] >= 0 and classes[-1] < min(max(32, 8 * len(classes)), MAX_CLASSES)
        if is_dense and min(artifacts, default=MAX_CLASSES) > classes[-1]:
            classes = list(range(classes[-1] + 1))  # ids keep their values even if some are unused
    names = dict(zip(classes, generate_class_names(classes), strict=True))
    return names | dict.fromkeys(values - set(classes), IGNORE_NAME)
