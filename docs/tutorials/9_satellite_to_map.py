"""
From satellite tiles to a map
=============================

This trains on four-band GeoTIFF tiles, labels a scene that is far larger than a tile, and writes a GeoTIFF,
polygons and a table of areas for a GIS. It needs the ``geo`` extra: ``pip install ".[geo]"`` in the checkout.

.. code-block:: shell

    gluonseg train --dataset tiles --max-minutes 1
    gluonseg predict scene.tif -o map --weights runs/tiles/detail/default --format geotiff geojson csv
"""

# sphinx_gallery_thumbnail_number = -1
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import matplotlib.pyplot as plt
import numpy as np
import rasterio
from matplotlib.patches import Patch

import gluonseg
from gluonseg.data import open_dataset, read_image
from gluonseg.inference import OutputOptions, predict_files
from gluonseg.viz.display import render_rgb

MINUTES = 0.15 if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else 1

scratch = TemporaryDirectory()
work_directory = Path(scratch.name)

# %%
# The data
# --------
# The imagery here is synthetic, so the scores below show only that the steps work. It has 16-bit red, green,
# blue and near-infrared bands at 10 m. As in real imagery, forest and water are both dark in visible light,
# and differ in the infrared. Your own tiles go in ``images/``, with masks of the same names in ``masks/``, or
# with GeoJSON polygons as labels.

CLASSES = ["field", "forest", "water"]
REFLECTANCES = np.array([[1300, 1200, 800, 2200], [400, 650, 450, 3300], [350, 600, 550, 400]])


def draw_terrain(height, width, seed):
    """Return 4xHxW reflectances and HxW class ids."""
    rng = np.random.default_rng(seed)
    elevation, shade = (cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), s) * s for s in (14, 3))
    labels = np.digitize(-elevation, [-0.05, 0.25]).astype(np.uint8)
    bands = REFLECTANCES[labels].transpose(2, 0, 1) * (1 + 0.3 * shade) + rng.normal(
        0, 60, (4, height, width)
    )
    return bands.clip(1).astype(np.uint16), labels


def write_geotiff(path, bands, easting, nodata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    transform = rasterio.Affine(10, 0, easting, 0, -10, 5_200_000)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, "EPSG:32633", transform, bands.dtype, nodata
    ) as file:
        file.write(bands)


tiles = work_directory / "tiles"
for index in range(16):
    bands, labels = draw_terrain(224, 224, seed=index)
    write_geotiff(tiles / "images" / f"{index}.tif", bands, 400_000 + 3000 * index)
    write_geotiff(tiles / "masks" / f"{index}.tif", labels[None], 400_000 + 3000 * index)
(tiles / "classes.txt").write_text("\n".join(CLASSES))

dataset = open_dataset(tiles)
print(dataset.describe())
for number, band in enumerate(dataset.describe_bands(), 1):
    print(f"Band {number}: mean {band['mean']:.0f}, standard deviation {band['std']:.0f}")

# %%
# Train
# -----
# No option is needed for the bands. The checkpoint stores their normalisation, and the tiles' size and ground
# resolution. ``bands=[4, 1, 2]`` would select and order some of them.

run = gluonseg.train(tiles, max_minutes=MINUTES, runs_dir=work_directory / "runs")
segmenter = run.load()

# %%
# Label a scene
# -------------
# The scene has the tiles' ground resolution, so it is seen at their scale. A large one goes through the
# network in overlapping tiles, and is read and written by window. One corner here is nodata, as at the edge
# of a swath.

bands, truth = draw_terrain(700, 1000, seed=100)
rows, columns = np.indices(truth.shape)
bands[:, rows + columns < 300] = 0
write_geotiff(scene := work_directory / "scene.tif", bands, 500_000, nodata=0)

output_directory = work_directory / "map"
predict_files(
    segmenter, [scene], output_directory, writing=OutputOptions(format=("geotiff", "geojson", "csv"))
)

with rasterio.open(output_directory / "scene.tif") as file:
    labels, bounds = file.read(1, masked=True), file.bounds
    print(f"{file.crs}, {file.res[0]:g} m pixels, nodata {file.nodata:g}")
print(f"{(labels == truth).mean():.1%} of the valid pixels are right.")

# %%
# Areas and polygons
# ------------------
# The table has each class's area and number of objects. The polygons are in longitude and latitude, as
# GeoJSON requires. After you correct them in QGIS, they serve as labels for the next round of training.

for line in (output_directory / "areas.csv").read_text(encoding="utf-8-sig").splitlines():
    print(line.rpartition(",")[0])  # The last column only marks the file as a prediction.

features = json.loads((output_directory / "scene.geojson").read_text())["features"]
lakes = [feature["properties"] for feature in features if feature["properties"]["class_name"] == "water"]
print(f"{len(lakes)} lakes, the largest of {max((lake['area'] for lake in lakes), default=0) / 1e4:.0f} ha")

# %%
# The map
# -------
# A GIS draws the GeoTIFF in its place, with the model's colours and with nodata transparent. This plot uses
# its own colours.

colors = np.array([(0.91, 0.84, 0.6), (0.16, 0.47, 0.24), (0.2, 0.45, 0.8), (1, 1, 1)])
extent = np.array([bounds.left, bounds.right, bounds.bottom, bounds.top]) / 1000
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")
left.imshow(render_rgb(read_image(scene, bands=(4, 1, 2))), extent=extent)
left.set(title="Near infrared, red and green", xlabel="easting (km)", ylabel="northing (km)")
right.imshow(colors[labels.filled(3)], extent=extent)
right.set(title="Predicted land cover", xlabel="easting (km)")
right.legend(handles=[Patch(color=colors[i], label=name) for i, name in enumerate(CLASSES)], loc="upper left")
plt.show()
