"""The label maps of public data sets, and the evidence by which their masks are recognised."""

import re
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.labels.mask_statistics import MaskStatistics
from gluonseg.data.labels.palettes import create_default_palette
from gluonseg.data.readers.mask_values import Color, pack_colors
from gluonseg.data.readers.masks import IGNORE, VOID_VALUES


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


def _create_label_map(classes: dict[str, tuple[int, Color]], all_values: range) -> LabelMap:
    ids = {value: index for index, (value, _) in enumerate(classes.values())}
    values = ids | {value: IGNORE for value in (*all_values, 255) if value not in ids}
    return LabelMap(tuple(classes), tuple(color for _, color in classes.values()), tuple(values.items()))


VOC = LabelMap.of_classes(
    _split_names(
        "background, aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, "
        "horse, motorbike, person, pottedplant, sheep, sofa, train, tvmonitor"
    )
)

COCO_TO_VOC = {name: name for name in VOC.classes[1:]} | {
    "airplane": "aeroplane",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "couch": "sofa",
    "tv": "tvmonitor",
}

CAMVID = _create_label_map(
    {
        "sky": (0, (128, 128, 128)),
        "building": (1, (128, 0, 0)),
        "pole": (2, (192, 192, 128)),
        "road": (3, (128, 64, 128)),
        "pavement": (4, (0, 0, 192)),
        "tree": (5, (128, 128, 0)),
        "sign": (6, (192, 128, 128)),
        "fence": (7, (64, 64, 128)),
        "car": (8, (64, 0, 128)),
        "pedestrian": (9, (64, 64, 0)),
        "bicyclist": (10, (0, 128, 192)),
    },
    range(12),
)

CITYSCAPES = _create_label_map(
    {
        "road": (7, (128, 64, 128)),
        "sidewalk": (8, (244, 35, 232)),
        "building": (11, (70, 70, 70)),
        "wall": (12, (102, 102, 156)),
        "fence": (13, (190, 153, 153)),
        "pole": (17, (153, 153, 153)),
        "traffic light": (19, (250, 170, 30)),
        "traffic sign": (20, (220, 220, 0)),
        "vegetation": (21, (107, 142, 35)),
        "terrain": (22, (152, 251, 152)),
        "sky": (23, (70, 130, 180)),
        "person": (24, (220, 20, 60)),
        "rider": (25, (255, 0, 0)),
        "car": (26, (0, 0, 142)),
        "truck": (27, (0, 0, 70)),
        "bus": (28, (0, 60, 100)),
        "train": (31, (0, 80, 100)),
        "motorcycle": (32, (0, 0, 230)),
        "bicycle": (33, (119, 11, 32)),
    },
    range(34),
)

_ADE_NAMES = _split_names(
    "wall, building, sky, floor, tree, ceiling, road, bed, windowpane, grass, cabinet, sidewalk, person, "
    "earth, door, table, mountain, plant, curtain, chair, car, water, painting, sofa, shelf, house, sea, "
    "mirror, rug, field, armchair, seat, fence, desk, rock, wardrobe, lamp, bathtub, railing, cushion, "
    "base, box, column, signboard, chest of drawers, counter, sand, sink, skyscraper, fireplace, "
    "refrigerator, grandstand, path, stairs, runway, case, pool table, pillow, screen door, stairway, "
    "river, bridge, bookcase, blind, coffee table, toilet, flower, book, hill, bench, countertop, stove, "
    "palm, kitchen island, computer, swivel chair, boat, bar, arcade machine, hovel, bus, towel, light, "
    "truck, tower, chandelier, awning, streetlight, booth, television, airplane, dirt track, apparel, pole, "
    "land, bannister, escalator, ottoman, bottle, buffet, poster, stage, van, ship, fountain, "
    "conveyer belt, canopy, washer, plaything, swimming pool, stool, barrel, basket, waterfall, tent, bag, "
    "minibike, cradle, oven, ball, food, step, tank, trade name, microwave, pot, animal, bicycle, lake, "
    "dishwasher, screen, blanket, sculpture, hood, sconce, vase, traffic light, tray, ashcan, fan, pier, "
    "crt screen, plate, monitor, bulletin board, shower, radiator, glass, clock, flag"
)
ADE20K = _create_label_map(
    dict(zip(_ADE_NAMES, list(enumerate(create_default_palette(151)))[1:], strict=True)), range(1)
)

CDNET_CLASS_IDS = {0: 0, 255: 1, 50: 0, 85: IGNORE, 170: IGNORE}
VOC_COLOR_IDS = {
    color: index for index, color in enumerate(pack_colors(create_default_palette(256)).tolist())
}


class KnownSet(NamedTuple):
    name: str
    label_map: LabelMap
    mask_path_pattern: str


_KNOWN_SETS = (
    KnownSet("PASCAL VOC", VOC, r"/SegmentationClass\w*/20\d\d_\d{6}\.png$"),
    KnownSet(
        "CamVid", CAMVID, r"(?i)/camvid/(train|val|test)annot/|annot/(0001TP|0006R0|0016E5|Seq05VD)_\w+\.png$"
    ),
    KnownSet(
        "ADE20K", ADE20K, r"/ADEChallengeData2016/annotations/|/annotations/\w+/ADE_(train|val)_\d{8}\.png$"
    ),
    KnownSet("Cityscapes", CITYSCAPES, r"_gtFine_labelIds\.png$"),
)


def match_mask_paths(statistics: MaskStatistics, pattern: str) -> bool:
    paths = (histogram.source.path.as_posix() for histogram in statistics.histograms)
    return bool(statistics.histograms) and all(re.search(pattern, path) for path in paths)


def find_known_set(statistics: MaskStatistics) -> KnownSet | None:
    """Return the public data set whose file names the masks have. Their values may still not fit it."""
    return next(
        (known for known in _KNOWN_SETS if match_mask_paths(statistics, known.mask_path_pattern)), None
    )


def fits_label_map(statistics: MaskStatistics, label_map: LabelMap) -> bool:
    """Return whether the masks' values are plausible for a public data set, and not a user's own classes."""
    value_ids = VOC_COLOR_IDS if statistics.has_color_files else {}
    values = {value_ids.get(value, value) for value in statistics.values} - VOID_VALUES
    # A user's own ids count up from 0, whereas a subset of a public data set has gaps.
    if values == set(range(len(values))) and len(values) <= len(label_map.classes) / 2:
        return False
    stray_count = ignored_count = 0
    for value, count in statistics.pixel_counts.items():
        class_id = label_map.get_class_id(value_ids.get(value, value))
        stray_count += count * (class_id is None)
        ignored_count += count * (class_id == IGNORE)
    total_count = statistics.pixel_counts.total()
    return stray_count <= 0.01 * total_count and ignored_count <= 0.5 * total_count


def is_cdnet(statistics: MaskStatistics, values: Set[int]) -> bool:
    """Return whether ``values`` are CDnet's grey levels, and not classes that happen to use some of those."""
    if 255 not in values or not values <= set(CDNET_CLASS_IDS) or values <= {0, 255}:
        return False
    if (50 in values and values & {85, 170}) or match_mask_paths(statistics, r"/gt\d{6}\.\w+$"):
        return True
    # CDnet surrounds each object with a narrow band of 170.
    outline_count = contact_count = area = 0
    for mask in statistics.sample if 170 in values else ():
        left, right = np.sort([mask[:, :-1], mask[:, 1:]], axis=0)
        outline_count += int(np.count_nonzero((left == 170) & (right == 255)))
        contact_count += int(np.count_nonzero((left < 170) & (right == 255)))
        area += int(np.count_nonzero(mask == 170))
    return outline_count > 9 * contact_count and area < 10 * outline_count
