"""Errors for masks that a label map would read wrongly, each with only the options that read them rightly."""

import re
from collections.abc import Iterable, Set

import numpy as np

from gluonseg.data.labels.artifacts import find_class_values
from gluonseg.data.labels.assignment import is_binary
from gluonseg.data.labels.class_files import is_structured_file
from gluonseg.data.labels.class_tables import ClassTable, is_background_name, is_name_header
from gluonseg.data.labels.edges import count_transitions, has_blended_edges, is_jpeg_overshoot
from gluonseg.data.labels.instances import find_class_ranges, has_instance_ids
from gluonseg.data.labels.label_map import LabelMap, format_range
from gluonseg.data.labels.mask_statistics import MaskHistogram, MaskStatistics
from gluonseg.data.labels.options import LabelOptions
from gluonseg.data.problems import Problem, report_error
from gluonseg.data.readers.mask_values import COLOR_FLAG, format_value
from gluonseg.data.readers.masks import IGNORE, VOID_VALUES
from gluonseg.errors import UserError
from gluonseg.options import format_option

_MAX_DISTANT_FRACTION = 0.25
_LOSSY_IDS_HINT = "JPEG does not preserve class ids, so export the masks from their source again as PNG"
_BORDER_NAME = re.compile("border|boundar|contour|edge|membrane|outline", re.I)


def find_stray_values(statistics: MaskStatistics, label_map: LabelMap) -> set[int]:
    return {value for value in statistics.values if label_map.get_class_id(value) is None}


def reject_instance_ids(statistics: MaskStatistics) -> None:
    """Raise UserError if the masks' values number objects."""
    if not has_instance_ids(statistics):
        return
    hint = f"Pass {format_option('instance_masks', True)} for one foreground class"
    if ranges := find_class_ranges(statistics.values):
        entries = [f"{format_range(values)}=NAME{index}" for index, values in enumerate(ranges[:4], 1)]
        hint = f"The ids encode a class too, so name each range, as in {format_option('label_map', entries)}"
    raise UserError(
        f"The masks hold instance ids: each of their {len(statistics.values)} values is a separate object. "
        f"{hint}. If the values are classes, pass {format_option('instance_masks', False)}."
    )


def detect_blended_edges(statistics: MaskStatistics, label_map: LabelMap) -> bool:
    """Return whether interpolation gave boundary pixels the value of a third class."""
    class_values = sorted(value for value, class_id in label_map.values if min(value, class_id) >= 0)
    if (
        len(class_values) < 3
        or class_values[-1] >= COLOR_FLAG
        or len(statistics.values) < 3
        or label_map.ranges
    ):
        return False
    if max(statistics.values) >= COLOR_FLAG or min(statistics.values) < 0:
        return False
    ranks = np.full(max(*statistics.values, *dict(label_map.values)) + 2, IGNORE, np.int16)
    ranks[class_values] = range(len(class_values))
    for value, class_id in label_map.values:
        if min(value, class_id) >= 0 and _BORDER_NAME.search(label_map.classes[class_id]):
            ranks[value] = IGNORE
    if strays := sorted(find_stray_values(statistics, label_map)):
        ranks[strays] = ranks[label_map.find_nearest_values(strays).values]
    rank_maps = (ranks.take(values, mode="wrap") for values in statistics.sample)
    return has_blended_edges(count_transitions(rank_maps), has_other_artifacts=len(strays) > 4)


def diagnose_values(
    statistics: MaskStatistics, label_map: LabelMap, table: ClassTable, options: LabelOptions
) -> list[Problem]:
    """Return the errors about values that have no class, or that have two possible meanings."""
    problems = _report_stray_values(statistics, label_map, table)
    if label_map.stray == "error" and not (problems or table.is_exact or options.exact_masks):
        problems = _report_damaged_ids(statistics, label_map)
    if not (table.is_exact or 0 in options.parse_overrides().values):
        problems += _report_foreign_background(statistics, table)
    if not options.get_selectors():
        problems += _report_mixed_binary_masks(statistics, label_map)
        if options.palette_masks == "auto":
            problems += _report_differing_palettes(statistics, label_map)
    return problems


def _format_repair_hint() -> str:
    return (
        f"Export the masks again losslessly, with nearest-neighbour resizing, or pass "
        f"{format_option('stray', 'nearest')} to give those pixels the nearest class, or "
        f"{format_option('stray', 'ignore')}"
    )


def _report_stray_values(statistics: MaskStatistics, label_map: LabelMap, table: ClassTable) -> list[Problem]:
    strays = sorted(find_stray_values(statistics, label_map))
    if not strays:
        return []
    is_close = label_map.find_nearest_values(strays).is_close
    distant = {value for value, flag in zip(strays, is_close, strict=True) if not flag}
    continuous = [
        histogram for histogram in statistics.histograms if _is_continuous(histogram, statistics, distant)
    ]
    if continuous:
        return report_error(
            "These files are not label masks: many values of no class cover much of each, as in a photograph",
            f"Select the masks with {format_option('masks')}, or assign ranges of values with "
            f"{format_option('label_map')}",
            (histogram.source.path for histogram in continuous),
        )
    if label_map.stray == "ignore":
        return []
    if unlisted := distant and distant & find_class_values(statistics):
        return report_error(
            "Masks hold regions whose values are missing from the class table or label map",
            _format_unlisted_hint(unlisted, statistics, table),
            _describe_values(statistics, unlisted),
        )
    if label_map.stray == "nearest":
        return []
    hint = _format_repair_hint()
    if _has_lossy_ids(statistics, label_map):
        hint = _LOSSY_IDS_HINT
    elif not table.entries and len(strays) <= 16:
        hint += f". If the values are thin classes, pass {format_option('exact_masks', True)}"
    elif not table.entries and len(label_map.classes) > 2:
        # Heavy artifacts can hide a thin or rare class, which a repair would then merge.
        hint = (
            f"Only {len(label_map.classes)} classes can be told from the artifacts, so if there are more, "
            f"first pass a class table with {format_option('classes')}. {hint}"
        )
    elif len(strays) <= 16:
        hint += f". If the values are thin classes, assign them with {format_option('label_map')}"
    cause = "Masks hold values that form no class, as after JPEG compression, anti-aliasing or resizing"
    return report_error(cause, hint, _describe_values(statistics, set(strays)))


def _is_continuous(histogram: MaskHistogram, statistics: MaskStatistics, distant: Set[int]) -> bool:
    counts = [count for value, count in histogram.iterate_counts(statistics.by_color) if value in distant]
    return (
        len(counts) > 32
        and sum(counts) > _MAX_DISTANT_FRACTION * sum(histogram.pixel_counts)
        and (histogram.run_count * 4 > sum(counts))
    )


def _format_unlisted_hint(values: Set[int], statistics: MaskStatistics, table: ClassTable) -> str:
    names = table.names
    if table.is_positional and values == {len(names)} and not any(map(is_background_name, names)):
        return (
            f"There are {len(names)} class names for the values 0 to {len(names)}. If 0 is the background, "
            f"pass {format_option('classes', ['background', *names])}. If {len(names)} marks unlabelled "
            f"pixels, pass {format_option('ignore', [len(names)])}"
        )
    hint = (
        f"Assign each with {format_option('label_map', ['VALUE=CLASS'])}, or exclude it with "
        f"{format_option('ignore', ['VALUE'])}"
    )
    if any(histogram.palette_values is not None for histogram in statistics.histograms):
        mode = "colour" if statistics.by_color else "index"
        hint += f". Palette masks were read by {mode}, which {format_option('palette_masks')} controls"
    return hint


def _describe_values(statistics: MaskStatistics, values: Set[int]) -> Iterable[str]:
    for histogram in statistics.histograms:
        counts = [pair for pair in histogram.iterate_counts(statistics.by_color) if pair[0] in values]
        if counts:
            counts.sort(key=lambda pair: -pair[1])
            parts = [f"{format_value(value)} ({count})" for value, count in counts[:6]] + ["..."] * (
                len(counts) > 6
            )
            yield f"{histogram.source.path}: {sum(count for _, count in counts)} pixels of {', '.join(parts)}"


def _has_lossy_ids(statistics: MaskStatistics, label_map: LabelMap) -> bool:
    values = {value for value, _ in label_map.values if value >= 0}
    if not any(value + 1 in values for value in values) or max(values) >= COLOR_FLAG:
        return False
    highest_id = max(statistics.values - VOID_VALUES, default=0)
    return statistics.is_lossy or (highest_id > 1 and is_jpeg_overshoot(statistics.sample, highest_id))


def _report_damaged_ids(statistics: MaskStatistics, label_map: LabelMap) -> list[Problem]:
    """Report damage that produced only values which have a class."""
    if _has_lossy_ids(statistics, label_map):
        paths = [str(histogram.source.path) for histogram in statistics.histograms if histogram.is_lossy]
        return [Problem(f"The masks are, or once were, JPEG files. {_LOSSY_IDS_HINT}.", paths)]
    if not label_map.blended_edges:
        return []
    summary = (
        "Pixels on the boundary between two classes hold the id of a third, as after bilinear resizing. "
        f"{_format_repair_hint()}. If those thin borders were drawn on purpose, pass "
        f"{format_option('exact_masks', True)}."
    )
    return [Problem(summary)]


def _report_foreign_background(statistics: MaskStatistics, table: ClassTable) -> list[Problem]:
    """Report images without a mask, which are filled with 0, if 0 is not the other masks' background."""
    drawn = [each for each in statistics.histograms if not getattr(each.source, "is_background", False)]
    if len(drawn) in (0, len(statistics.histograms)) or is_background_name(table.names_by_value.get(0, "")):
        return []
    counts = MaskStatistics(drawn, statistics.by_color).pixel_counts
    if counts[0] >= 0.2 * counts.total():
        return []
    summary = (
        f"{format_option('missing_masks', 'background')} fills masks with 0, but the other masks are mostly "
        f"{format_value(counts.most_common(1)[0][0])}. Add the missing masks or, if 0 is the background, "
        f"name the values, as in {format_option('label_map', ['0=background', '255=object'])}."
    )
    return [Problem(summary)]


def _report_mixed_binary_masks(statistics: MaskStatistics, label_map: LabelMap) -> list[Problem]:
    if (
        statistics.values - {0} != {1, 255}
        or label_map.get_class_id(255) != IGNORE
        or len(label_map.classes) != 2
    ):
        return []
    paths = []
    for histogram in statistics.histograms:
        values = histogram.get_values(statistics.by_color)
        if 255 in values and 1 in values:
            return []
        paths += [histogram.source.path] * (255 in values)
    hint = (
        f"Pass {format_option('label_map', ['0=0', '1=1', '255=1'])} if both mean foreground, or "
        f"{format_option('ignore', [255])}"
    )
    return report_error("Some masks are 0/1 and these are 0/255", hint, paths)


def _report_differing_palettes(statistics: MaskStatistics, label_map: LabelMap) -> list[Problem]:
    if not statistics.by_color or label_map.named or max(statistics.values, default=0) < COLOR_FLAG:
        return []
    entries = statistics.get_palette_entries()
    if not len({index for index, _ in entries}) < len({color for _, color in entries}) == len(entries):
        return []
    choices = (format_option("palette_masks", mode) for mode in ("index", "colour"))
    return [Problem(f"The masks' palettes differ. Pass {' or '.join(choices)}.")]


def report_suspected_header(statistics: MaskStatistics, table: ClassTable) -> list[Problem]:
    """Report a list of names whose first line, though no known header, seems to shift every class."""
    names, ids = table.names, statistics.values - VOID_VALUES
    if not (
        table.path and not is_structured_file(table.path) and table.is_positional and statistics.histograms
    ):
        return []
    if table.has_header or is_background_name(names[0]):
        return []
    id_count = 2 if is_binary(statistics.values) else max(ids, default=0) + 1
    extra_count = len(names) - id_count
    has_title = 0 < extra_count <= 3 and (
        is_background_name(names[extra_count]) or is_name_header(names[extra_count - 1])
    )
    is_spreadsheet = table.path.suffix.lower() in (".csv", ".tsv")
    if not has_title and not (is_spreadsheet and extra_count == 1):
        return []
    summary = (
        f"{table.path} has {len(names)} lines, but the masks hold only the ids 0 to {id_count - 1}, so "
        f"{names[0]!r} may be a header or class 0. If it is a header, delete it or start it with '#'. "
        "If it is a class, add a first line 'name'."
    )
    return [Problem(summary)]
