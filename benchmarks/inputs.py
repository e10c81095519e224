"""Writes the photos, masks and untrained models of ``benchmarks.commands`` to the directory in argv."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

from gluonseg.data import LabelMap
from gluonseg.model_zoo import Spec, build_model, save_model


def write_inputs(directory):
    def save_image(image, name):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(directory / name)

    photo, rng = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)), np.random.default_rng(0)
    save_image(photo, "one.jpg")
    save_image(photo.resize((4000, 3000)), "12.jpg")
    save_image(photo.resize((8000, 6000)), "48.jpg")
    for count in (50, 500):
        for index in range(count):
            save_image(photo.resize(rng.integers(200, 700, 2).tolist()), f"mixed{count}/{index}.jpg")
    for index in range(500):
        save_image(photo.rotate(index).resize((448, 352)), f"uniform/{index}.jpg")
    for count in (10, 1000, 10000):
        for index in range(count):
            image = photo.transform((500, 375), Image.AFFINE, (1, 0, index % 100, 0, 1, index // 100))
            save_image(image, f"pairs{count}/images/{index}.jpg")
            mask = (
                image.convert("L")
                .reduce(10)
                .point(lambda level: level // 64)
                .resize(image.size, Image.NEAREST)
            )
            save_image(mask, f"pairs{count}/masks/{index}.png")
    for model, backbone, class_count, output_stride in (
        ("fcn", "resnet18", 150, 32),
        ("deconv", "resnet18", 21, 32),
        ("realtime", "mobilenetv4_small", 4, None),
    ):
        label_map = LabelMap.of_classes([f"class {index}" for index in range(class_count)])
        spec = Spec(model, backbone, label_map, output_stride=output_stride)
        save_model(build_model(spec), directory / f"{model}.params")


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1]))
