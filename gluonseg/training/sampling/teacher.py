"""A model whose confident predictions serve as labels."""

import math

import numpy as np

from gluonseg.backends import Backend
from gluonseg.data.readers.masks import IGNORE
from gluonseg.errors import UserError
from gluonseg.inference import Segmenter
from gluonseg.inference.network import get_full_window
from gluonseg.inference.run_directory import resolve_weights_path
from gluonseg.model_zoo import Spec, load_model
from gluonseg.nn.upsampling import softmax
from gluonseg.options import format_option

MIN_CONFIDENCE = 0.8


class Teacher:
    """Labels a ``student``'s views of images of ``image_size``, at the scale that ``segmenter`` expects."""

    def __init__(self, segmenter: Segmenter, student: Spec, image_size: tuple[int, int]) -> None:
        spec = segmenter.model.spec
        self._network, self._preprocessing = segmenter.network, spec.preprocessing
        areas = [math.prod(each.preprocessing.get_working_size(*image_size)) for each in (spec, student)]
        self._scale = math.sqrt(areas[0] / areas[1])
        class_ids = {name.casefold(): index for index, name in enumerate(student.label_map.classes)}
        self._class_ids = np.array(
            [*(class_ids.get(name.casefold(), IGNORE) for name in segmenter.classes), IGNORE], np.int16
        )

    def label_view(self, image: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
        """Return the student's class ids, with -1 where the teacher is unsure or predicts another class."""
        height, width = (self._preprocessing.round_side(side * self._scale) for side in is_valid.shape)
        window = get_full_window((image.shape[0], image.shape[1]))
        tile = self._network.run(self._preprocessing.replace_outliers(image), (height, width), window)
        backend = self._network.backend
        # A last class with a constant probability wins where no other reaches MIN_CONFIDENCE.
        probabilities = softmax(backend.to_numpy(tile.logits))
        probabilities = np.pad(probabilities, [(0, 1), (0, 0), (0, 0)], constant_values=MIN_CONFIDENCE)
        labels = backend.compute_labels(backend.from_numpy(probabilities), tile.resampling)
        return np.where(is_valid, self._class_ids[labels], np.int16(IGNORE))


def load_teacher(weights: str, student: Spec, backend: Backend) -> Segmenter:
    model = load_model(resolve_weights_path(weights), aux=False)
    _check_teacher(model.spec, student, format_option("teacher", weights))
    return Segmenter(model, backend=backend)


def _check_teacher(teacher: Spec, student: Spec, option: str) -> None:
    """Refuse a teacher that cannot read the student's images, or would mislabel one of its classes."""
    names = {name.casefold() for name in teacher.label_map.classes}
    if missing := [name for name in student.label_map.classes if name.casefold() not in names]:
        raise UserError(
            f"{option} has no class named {', '.join(map(repr, missing[:5]))}. "
            f"Its classes are {', '.join(teacher.label_map.classes)}."
        )
    if (expected := _describe_input(teacher)) != (actual := _describe_input(student)):
        raise UserError(f"{option} reads {expected}, but the data set has {actual}.")


def _describe_input(spec: Spec) -> str:
    statistics, bands = spec.preprocessing.statistics, spec.preprocessing.bands
    description = f"{spec.band_count} bands of {statistics.dtype}" if statistics else "8-bit RGB"
    return description + (f" ({format_option('bands', bands)})" if bands else "")
