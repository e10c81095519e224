"""A small synthetic data set, for trying the package without a download."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from gluonseg.data.catalog.named_datasets import NAMED_SETS, get_data_root
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.runtime.logging import logger

CLASS_COLORS = {
    "sky": (110, 180, 240),
    "grass": (130, 200, 90),
    "tree": (20, 100, 50),
    "house": (220, 80, 60),
    "balloon": (250, 200, 40),
    "pole": (90, 50, 140),
}
_SUPERSAMPLING = 3


def real_or_drawn(dataset: str, scratch: PathLike) -> tuple[str, bool]:
    """Return a value for ``dataset=``, and whether it is the real data.

    That is the named set or the directory ``dataset`` in the data root if it exists. Otherwise synthetic
    scenes are written under the directory ``scratch``.
    """
    named_set = NAMED_SETS.get(dataset)
    directory = get_data_root() / (named_set.directory if named_set else dataset)
    if directory.is_dir():
        logger.info(f"Using real data: {dataset}.")
        return dataset if named_set else str(directory), True
    logger.info(f"Using drawn scenes, because {directory} does not exist.")
    return str(draw_dataset(Path(scratch, "scenes"), size=(192, 256))), False


def draw_dataset(folder: PathLike, count: int = 40, size: int | tuple[int, int] = 128, seed: int = 0) -> Path:
    """Write ``count`` synthetic scenes to the new directory ``folder``, with 15% each in val and test.

    ``size`` is a side length or (height, width).
    """
    root = Path(folder)
    if count < 3:
        raise UserError(f"count={count} must be at least 3, one scene for each split.")
    if root.is_dir() and any(root.iterdir()):
        raise UserError(f"{root} is not empty. Choose a new directory.")
    val_count = max(1, round(0.15 * count))
    splits = ["train"] * (count - 2 * val_count) + ["val"] * val_count + ["test"] * val_count
    for index, split in enumerate(splits):
        pair = draw_scene(size, np.random.default_rng([seed, index]))
        for directory, image in zip((root / split / "images", root / split / "masks"), pair, strict=True):
            directory.mkdir(parents=True, exist_ok=True)
            image.save(directory / f"scene_{index:04}.png", compress_level=1)
    rows = [f"{index},{name},{r},{g},{b}\n" for index, (name, (r, g, b)) in enumerate(CLASS_COLORS.items())]
    (root / "classes.csv").write_text("id,name,r,g,b\n" + "".join(rows))
    return root


def draw_scene(size: int | tuple[int, int], rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """Return a random landscape and its palette mask."""
    height, width = (size, size) if isinstance(size, int) else size
    canvas_size = np.array([width, height]) * _SUPERSAMPLING
    short_side = min(canvas_size)
    top_color, bottom_color = rng.normal((90, 150, 225), 14), rng.normal((225, 230, 235), 10)
    sky = np.linspace(top_color, bottom_color, canvas_size[1]).clip(0, 255).astype(np.uint8)[:, None]
    image = Image.fromarray(sky).resize(canvas_size.tolist(), Image.Resampling.NEAREST)
    mask = Image.new("P", image.size)
    image_draw, mask_draw = ImageDraw.Draw(image), ImageDraw.Draw(mask)

    def draw_shape(name: str, shape: str, origin: Any, points: Any, color: Any, scale: float = 1) -> None:
        coordinates = (origin + np.reshape(points, (-1, 2)) * short_side * scale).ravel().tolist()
        getattr(image_draw, shape)(
            coordinates, fill=tuple(rng.normal(color, 9).clip(0, 255).astype(int).tolist())
        )
        getattr(mask_draw, shape)(coordinates, fill=list(CLASS_COLORS).index(name))

    for _ in range(3):
        draw_shape(
            "sky",
            "ellipse",
            canvas_size * rng.uniform(0, (1, 0.4)),
            [-0.14, -0.03, 0.14, 0.03],
            (245, 245, 250),
        )
    x_coordinates = np.linspace(0, canvas_size[0] / short_side, 40)
    for horizon, grass_color in ((0.52, (125, 180, 100)), (0.72, (100, 165, 70))):
        y_coordinates = horizon * canvas_size[1] / short_side + 0.05 * np.sin(
            x_coordinates * rng.uniform(2, 6) + rng.uniform(0, 7)
        )
        draw_shape(
            "grass",
            "polygon",
            0,
            [
                *zip(x_coordinates, y_coordinates, strict=True),
                canvas_size / short_side,
                (0, canvas_size[1] / short_side),
            ],
            grass_color,
        )
    for _ in range(rng.integers(1, 3)):
        origin, scale = canvas_size * rng.uniform(0.12, (0.88, 0.3)), rng.uniform(0.08, 0.13)
        color = (245, rng.uniform(90, 220), rng.uniform(30, 130))
        draw_shape("balloon", "polygon", origin, [-0.8, 0.5, 0.8, 0.5, 0.2, 1.4, -0.2, 1.4], color, scale)
        draw_shape("balloon", "ellipse", origin, [-1, -1, 1, 1], color, scale)
    class_names = [*rng.permutation(["tree", "house", rng.choice(["tree", "house", "pole"])]), "pole"]
    columns = (rng.permutation(4) + rng.uniform(0.2, 0.8, 4)) / 4
    for name, column, row in zip(class_names, columns, np.sort(rng.uniform(0.62, 0.96, 4)), strict=True):
        origin, scale = canvas_size * (column, row), row * rng.uniform(0.3, 0.45)
        if name == "tree":
            draw_shape(name, "rectangle", origin, [-0.07, -0.5, 0.07, 0], (105, 70, 45), scale)
            for x, y in ((-0.18, -0.58), (0.18, -0.58), (0, -0.85)):
                draw_shape(
                    name, "ellipse", origin, [x - 0.27, y - 0.27, x + 0.27, y + 0.27], (35, 105, 55), scale
                )
        elif name == "house":
            draw_shape(name, "rectangle", origin, [-0.42, -0.55, 0.42, 0], (235, 215, 180), scale)
            draw_shape(name, "polygon", origin, [-0.52, -0.55, 0.52, -0.55, 0, -0.95], (180, 70, 55), scale)
            draw_shape(name, "rectangle", origin, [-0.28, -0.35, -0.08, 0], (110, 70, 50), scale)
            draw_shape(name, "rectangle", origin, [0.08, -0.4, 0.3, -0.2], (120, 170, 210), scale)
        else:
            draw_shape(name, "rectangle", origin, [-0.04, -1.3, 0.04, 0], (65, 60, 70), scale)
            draw_shape(name, "rectangle", origin, [-0.22, -1.18, 0.22, -1.11], (65, 60, 70), scale)
    pixels = np.array(image.reduce(_SUPERSAMPLING)) * rng.uniform(0.85, 1.05) + rng.normal(
        0, 3, (height, width, 3)
    )
    mask = mask.resize((width, height), Image.Resampling.NEAREST)
    mask.putpalette([level for color in CLASS_COLORS.values() for level in color])
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), mask
