"""The writers of one image or array for each frame."""

import numpy as np
from PIL.PngImagePlugin import PngInfo

from gluonseg.data import LabelMap
from gluonseg.data.readers.decoder import MAX_PIXELS
from gluonseg.errors import UserError
from gluonseg.inference.prediction import Prediction, SourceInfo, check_probability_count
from gluonseg.inference.writers.base import Writer
from gluonseg.options import format_option

MAX_JPEG_SIDE = 65500


class MaskWriter(Writer):
    """Class ids with a palette."""

    suffix = ".png"
    uses_own_values = False

    @classmethod
    def check_source(cls, source: SourceInfo, label_map: LabelMap) -> None:
        height, width = source.size
        if height * width > MAX_PIXELS:
            raise UserError(
                f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels for "
                f"<stem>{cls.suffix}. Write only {format_option('format', 'geotiff')}."
            )

    def write(self, prediction: Prediction) -> None:
        text = PngInfo()
        text.add_text("Software", "gluonseg")
        prediction.mask(self.uses_own_values).save(self.path, pnginfo=text, compress_level=3)


class OwnValuesWriter(MaskWriter):
    """The values or colours of the training masks."""

    suffix = "_values.png"
    uses_own_values = True


class OverlayWriter(Writer):
    suffix = "_overlay.jpg"

    def write(self, prediction: Prediction) -> None:
        image = prediction.overlay()
        image.thumbnail((MAX_JPEG_SIDE, MAX_JPEG_SIDE))
        image.save(self.path, quality=90)


class ProbabilityWriter(Writer):
    suffix = "_probabilities.npy"

    @classmethod
    def check_source(cls, source: SourceInfo, label_map: LabelMap) -> None:
        check_probability_count(source.size, len(label_map.classes))

    def write(self, prediction: Prediction) -> None:
        with self.path.open("wb") as file:
            np.save(file, prediction.probabilities)
