"""The metadata and the input layout that both export formats share."""

import json

import numpy as np

from gluonseg import __version__
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.model_zoo import Spec


def create_metadata(spec: Spec) -> dict[str, str]:
    """Return the metadata, with each value encoded as JSON."""
    values = {
        "classes": list(spec.label_map.classes),
        "palette": np.asarray(spec.label_map.palette).tolist(),
        "preprocessing": spec.preprocessing.to_dict(),
        "model": spec.model,
        "backbone": spec.backbone,
        "gluonseg": __version__,
    }
    return {key: json.dumps(value) for key, value in values.items()}


def get_band_indices(preprocessing: Preprocessing) -> list[int]:
    """Return the 0-based input band of each network channel, or [] if the model selects no bands."""
    if not preprocessing.bands:
        return []
    # One selected band of an 8-bit image is replicated to RGB.
    return (np.resize(preprocessing.bands, preprocessing.band_count) - 1).tolist()


def create_input_batch(images: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """Convert NHWC pixels of the selected bands to a graph's NCHW input, with 0 in the other bands."""
    indices = get_band_indices(preprocessing) or list(range(preprocessing.band_count))
    batch = np.zeros((len(images), max(indices) + 1, *images.shape[1:3]), np.float32)
    batch[:, indices] = images.transpose(0, 3, 1, 2)
    return batch
