"""The time that reading and writing add to the labelling of a scene and a video. Part of ``make bench``."""

import tempfile
import time
from pathlib import Path
from statistics import median

import av
import numpy as np
import rasterio
from matplotlib.cbook import get_sample_data
from PIL import Image

import gluonseg
from benchmarks.results import write_table
from gluonseg.data import LabelMap
from gluonseg.data.readers.images import open_raster
from gluonseg.data.transforms.band_statistics import compute_band_statistics
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.inference import Segmenter
from gluonseg.inference.file_prediction import predict_files
from gluonseg.inference.writers.registry import OutputOptions
from gluonseg.model_zoo import Spec, build_model

SCENE_SIDE, FRAME_COUNT, ROUND_COUNT = 3000, 40, 4
PHOTO = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))


def write_scene(path):
    """The bands have noise, because smooth data would be unrealistically fast to decompress."""
    pixels = np.asarray(PHOTO.resize((SCENE_SIDE, SCENE_SIDE)), np.uint16)
    bands = 16 * np.moveaxis(pixels, 2, 0)[[0, 1, 2, 1]]
    bands += np.random.default_rng(0).integers(1, 64, bands.shape, np.uint16)
    transform = rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)
    options = {"nodata": 0, "tiled": True, "compress": "deflate", "predictor": 2}
    with rasterio.open(
        path, "w", "GTiff", SCENE_SIDE, SCENE_SIDE, 4, "EPSG:32633", transform, "uint16", **options
    ) as file:
        file.write(bands)


def write_video(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 25, width=768, height=432)
        for angle in range(FRAME_COUNT):
            container.mux(stream.encode(av.VideoFrame.from_image(PHOTO.rotate(angle).resize((768, 432)))))
        container.mux(stream.encode())


def create_scene_segmenter(path, model, backbone):
    preprocessing = Preprocessing(statistics=compute_band_statistics([open_raster(path)]))
    spec = Spec(model, backbone, LabelMap.of_classes(list("abcd")), preprocessing=preprocessing)
    return Segmenter(build_model(spec, pretrained_base=False))


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_case(segmenter, path):
    """Return the median seconds of the network's calls alone, from arrays to arrays, and file to file."""
    with open_raster(path) as raster:
        frames = list(raster.iterate_frames())
    predictor, inputs = segmenter.network.predictor, []
    segmenter.network.predictor = lambda images: inputs.append(images) or predictor(images)
    segmenter.predict(frames)
    segmenter.network.predictor = predictor
    functions = [
        lambda: [predictor(images) for images in inputs],
        lambda: segmenter.predict(frames),
        lambda: predict_files(segmenter, path, path.parent / "out", writing=OutputOptions(overwrite=True)),
    ]
    rounds = [list(map(measure_seconds, functions)) for _ in range(ROUND_COUNT)]
    added_fraction = median((files - arrays) / network for network, arrays, files in rounds)
    return [*(f"{median(column):.2f}" for column in zip(*rounds, strict=True)), f"{added_fraction:.0%}"]


def main():
    with tempfile.TemporaryDirectory() as directory:
        scene, video = Path(directory, "scene.tif"), Path(directory, "video.mp4")
        write_scene(scene)
        write_video(video)
        cases = [
            (scene, "`realtime`", create_scene_segmenter(scene, "realtime", "mobilenetv4_small")),
            (scene, "`detail` on `tiny`", create_scene_segmenter(scene, "detail", "tiny")),
            (video, "`realtime`", gluonseg.load("realtime_mobilenetv4_small_voc", device="cpu")),
        ]
        rows = [[path.stem, title, *measure_case(segmenter, path)] for path, title, segmenter in cases]
    write_table("streaming", ["input", "model", "network", "arrays", "files", "added by files"], rows)


if __name__ == "__main__":
    main()
