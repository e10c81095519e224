"""Scenes of rectangles, and an encoder for each annotation format that shares no code with its reader."""

import base64
import csv
import io
import json
import os
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from gluonseg.data.formats import find_annotations
from gluonseg.data.naming import find_split
from gluonseg.data.problems import raise_fatal_problems

HEIGHT, WIDTH = 24, 32
NAMES = ("background", "car", "tree")


class Scene(NamedTuple):
    path: Path
    boxes: list[tuple[int, int, int, int, int]]  # class id, left, top, right, bottom (exclusive)
    labels: np.ndarray


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def create_scene(path, seed=0):
    rng = np.random.default_rng(seed)
    labels, boxes = np.zeros((HEIGHT, WIDTH), np.uint8), []
    for class_id, offset in ((1, 0), (2, 16)):
        left, top, right, bottom = rng.integers(
            (offset, 0, offset + 9, 14), (offset + 6, 9, offset + 17, 25)
        ).tolist()
        labels[top:bottom, left:right] = class_id
        boxes.append((class_id, left, top, right, bottom))
    return Scene(write_file(path, rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)), boxes, labels)


def create_scenes(directory, count=2):
    return [create_scene(directory / f"{index}.png", index) for index in range(count)]


def load_annotations(root, **options):
    files = sorted(path for path in root.rglob("*") if path.is_file())
    images = [path for path in files if path.suffix.lower() in (".png", ".jpg", ".jpeg", ".tif")]
    return find_annotations(files, images, lambda path: find_split(path.relative_to(root).parts), **options)


def read_masks(root, **options):
    annotations = load_annotations(root, **options)
    raise_fatal_problems(root, annotations.problems)
    return [sample.mask.read().values for sample in annotations.samples]


def assert_reads_as(root, scenes):
    np.testing.assert_array_equal(read_masks(root), [scene.labels for scene in scenes])


def encode_png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def get_corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def format_csv(rows):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def create_coco(scenes, category_ids=(1, 2)):
    """Encode the first class as compressed run lengths and the second as a polygon."""
    annotations = []
    for index, scene in enumerate(scenes):
        runs = coco_mask.encode(np.asfortranarray(scene.labels == 1))
        segmentations = [
            runs | {"counts": runs["counts"].decode()},
            [np.ravel(get_corners(*scene.boxes[1][1:])).tolist()],
        ]
        annotations += [
            {"image_id": index, "category_id": category_id, "segmentation": segmentation}
            for category_id, segmentation in zip(category_ids, segmentations, strict=True)
        ]
    return {
        "images": [
            {"id": index, "file_name": scene.path.name, "height": HEIGHT, "width": WIDTH}
            for index, scene in enumerate(scenes)
        ],
        "categories": [{"id": category_ids[1], "name": "tree"}, {"id": category_ids[0], "name": "car"}],
        "annotations": annotations,
    }


def create_labelme(scene, image_path=None):
    shapes = [
        {
            "label": NAMES[class_id],
            "shape_type": "rectangle",
            "points": [[right - 1, bottom - 1], [left, top]],
        }
        for class_id, left, top, right, bottom in scene.boxes
    ]
    return {
        "shapes": shapes,
        "imagePath": image_path or scene.path.name,
        "imageHeight": HEIGHT,
        "imageWidth": WIDTH,
    }


def format_yolo(scene):
    return "".join(
        f"{class_id - 1} "
        + " ".join(f"{x / WIDTH:.6f} {y / HEIGHT:.6f}" for x, y in get_corners(*box))
        + "\n"
        for class_id, *box in scene.boxes
    )


def format_runs(is_inside, order="F", first_index=1):
    edges = np.flatnonzero(np.diff(is_inside.ravel(order), prepend=False, append=False)).reshape(-1, 2)
    return " ".join(f"{start + first_index} {end - start}" for start, end in edges)


def create_via_regions(scene):
    return [
        {
            "shape_attributes": {
                "name": "rect",
                "x": left,
                "y": top,
                "width": right - left,
                "height": bottom - top,
            },
            "region_attributes": {"kind": NAMES[class_id]},
        }
        for class_id, left, top, right, bottom in scene.boxes
    ]


# Each writer puts the annotations of `scenes` in `directory`. A file for several images is called `stem`.


def write_coco(directory, stem, scenes):
    write_file(directory / f"{stem}.json", create_coco(scenes))


def write_panoptic(directory, stem, scenes):
    content = create_coco(scenes) | {"annotations": []}
    content["categories"].append({"id": 0, "name": "background"})
    segment_ids = np.array([7, 300, 70000])
    for index, scene in enumerate(scenes):
        ids = segment_ids[scene.labels]
        name = f"{scene.path.stem}.png"
        write_file(directory / stem / name, np.stack([ids, ids >> 8, ids >> 16], 2).astype(np.uint8))
        segments = [{"id": int(segment_id), "category_id": i} for i, segment_id in enumerate(segment_ids)]
        content["annotations"].append({"image_id": index, "file_name": name, "segments_info": segments})
    write_file(directory / f"{stem}.json", content)


def write_labelme(directory, stem, scenes):
    for scene in scenes:
        image_path = os.path.relpath(scene.path, directory).replace("/", "\\")
        write_file(directory / f"{scene.path.stem}.json", create_labelme(scene, image_path))


def write_yolo(directory, stem, scenes):
    write_file(directory / "data.yaml", "nc: 2\nnames: [car, tree]\n")
    for scene in scenes:
        write_file(directory / f"{scene.path.stem}.txt", format_yolo(scene))


def write_cvat(directory, stem, scenes):
    lines = ["<?xml version='1.0' encoding='utf-8'?>", "<annotations>"]
    for scene in scenes:
        (_, left, top, right, bottom), (_, *box) = scene.boxes
        points = ";".join(f"{x}.00,{y}.00" for x, y in get_corners(*box))
        lines += [
            f'<image name="{scene.path.name}" width="{WIDTH}" height="{HEIGHT}">',
            f'<mask label="car" rle="0, {(right - left) * (bottom - top)}" '
            f'left="{left}" top="{top}" width="{right - left}" height="{bottom - top}"/>',
            f'<polygon label="tree" points="{points}" z_order="0"/>',
            "</image>",
        ]
    write_file(directory / f"{stem}.xml", "\n".join([*lines, "</annotations>"]))


def write_via_json(directory, stem, scenes):
    entries = {
        f"{scene.path.name}1": {"filename": scene.path.name, "regions": create_via_regions(scene)}
        for scene in scenes
    }
    write_file(directory / f"{stem}.json", entries)


def write_via_csv(directory, stem, scenes):
    rows = [
        [scene.path.name, *map(json.dumps, region.values())]
        for scene in scenes
        for region in create_via_regions(scene)
    ]
    write_file(
        directory / f"{stem}.csv",
        format_csv([["#filename", "region_shape_attributes", "region_attributes"], *rows]),
    )


def write_supervisely(directory, stem, scenes):
    for scene in scenes:
        (_, left, top, right, bottom), (_, x0, y0, x1, y1) = scene.boxes
        data = zlib.compress(encode_png(np.ones((bottom - top, right - left), bool)))
        objects = [
            {
                "classTitle": "car",
                "geometryType": "bitmap",
                "bitmap": {"data": base64.b64encode(data).decode(), "origin": [left, top]},
            },
            {
                "classTitle": "tree",
                "geometryType": "polygon",
                "points": {"exterior": get_corners(x0, y0, x1 - 1, y1 - 1), "interior": []},
            },
        ]
        write_file(
            directory / f"{scene.path.name}.json",
            {"size": {"height": HEIGHT, "width": WIDTH}, "objects": objects},
        )


def write_run_lengths(directory, stem, scenes):
    rows = [[scene.path.stem, NAMES[i], format_runs(scene.labels == i)] for scene in scenes for i in (1, 2)]
    write_file(directory / f"{stem}.csv", format_csv([["ImageId", "Class", "EncodedPixels"], *rows]))


def write_geojson(directory, stem, scenes):
    for scene in scenes:
        features = [
            {
                "type": "Feature",
                "properties": {"class": NAMES[class_id]},
                "geometry": {"type": "Polygon", "coordinates": [get_corners(*box)]},
            }
            for class_id, *box in scene.boxes
        ]
        write_file(
            directory / f"{scene.path.stem}.geojson", {"type": "FeatureCollection", "features": features}
        )


WRITERS = (
    write_coco,
    write_panoptic,
    write_labelme,
    write_yolo,
    write_cvat,
    write_via_json,
    write_via_csv,
    write_supervisely,
    write_run_lengths,
    write_geojson,
)
