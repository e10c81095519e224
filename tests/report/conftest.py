import numpy as np
import pytest

from gluonseg.data import LabelMap
from gluonseg.metrics import ConfusionMatrix
from gluonseg.report import Examples


@pytest.fixture
def create_results():
    """Return a function that creates a report's inputs.

    Image i is half class i and half the next, with a wrong corner.
    """

    def create(class_count):
        names = ["<script>", "</title></svg><img src=x>&amp;", *(f"class {i}" for i in range(2, class_count))]
        label_map = LabelMap.of_classes(names, [(250, i % 256, 90 * (i // 256)) for i in range(class_count)])
        confusion, examples = ConfusionMatrix(names), Examples(class_count)
        for index in range(class_count):
            truth = np.repeat([[index, (index + 1) % class_count]], 20, 1).repeat(30, 0)
            prediction = truth.copy()
            prediction[:10, :10] = truth[0, -1]
            confusion.update(truth, prediction)
            image = np.full((30, 40, 3), 128, np.uint8)
            examples.add(f'"><script>{index}\udcff.jpg', image, truth, prediction)
        return {"label_map": label_map, "confusion": confusion, "examples": examples}

    return create
