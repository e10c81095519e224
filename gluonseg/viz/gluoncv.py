"""The drawing helpers of GluonCV's tutorials, under GluonCV's names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from gluonseg import data
from gluonseg.errors import UserError
from gluonseg.metrics import to_numpy, validate_class_ids
from gluonseg.viz.overlays import palette_image

# ADE20K's colour coding (Zhou et al.): "unlabelled", then the 150 classes.
_ADE20K_PALETTE = bytes.fromhex(
    "000000 787878 b47878 06e6e6 503232 04c803 787850 8c8c8c cc05ff e6e6e6 04fa07 e005ff ebff07 96053d "
    "787846 08ff33 ff0652 8fff8c ccff04 ff3307 cc4603 0066c8 3de6fa ff0633 0b66ff ff0747 ff09e0 0907e6 "
    "dcdcdc ff095c 7009ff 08ffd6 07ffe0 ffb806 0aff47 ff290a 07ffff e0ff08 6608ff ff3d06 ffc207 ff7a08 "
    "00ff14 ff0829 ff0599 0633ff eb0cff a09614 00a3ff 8c8c8c fa0a0f 14ff00 1fff00 ff1f00 ffe000 99ff00 "
    "0000ff ff4700 00ebff 00adff 1f00ff 0bc8c8 ff5200 00fff5 003dff 00ff70 00ff85 ff0000 ffa300 ff6600 "
    "c2ff00 008fff 33ff00 0052ff 00ff29 00ffad 0a00ff adff00 00ff99 ff5c00 ff00ff ff00f5 ff0066 ffad00 "
    "ff0014 ffb8b8 001fff 00ff3d 0047ff ff00cc 00ffc2 00ff52 000aff 0070ff 3300ff 00c2ff 007aff 00ffa3 "
    "ff9900 00ff0a ff7000 8fff00 5200ff a3ff00 ffeb00 08b8aa 8500ff 00ff5c b800ff ff001f 00b8ff 00d6ff "
    "ff0070 5cff00 00e0ff 70e0ff 46b8a0 a300ff 9900ff 47ff00 ff00a3 ffcc00 ff008f 00ffeb 85ff00 ff00eb "
    "f500ff ff007a fff500 0abed4 d6ff00 00ccff 1400ff ffff00 0099ff 0029ff 00ffcc 2900ff 29ff00 ad00ff "
    "00f5ff 4700ff 7a00ff 00ffb8 005cff b8ff00 0085ff ffd600 19c2c2 66ff00 5c00ff"
)


def get_color_pallete(array: Any, dataset: str = "pascal_voc") -> Image.Image:
    """Return class ids as a palette image in a named data set's colours. Both -1 and 255 mean "ignore".

    For ``ade20k``, as in GluonCV and in that data set's masks, a pixel's value is its class id plus 1.
    """
    labels = to_numpy(array)
    if labels.ndim > 2:
        labels = labels.squeeze()
    if labels.ndim != 2:
        raise UserError(f"array must be H x W class ids, not of shape {labels.shape}. Take the argmax first.")
    labels = np.where(labels == 255, np.int16(-1), labels)  # np.int16 promotes unsigned ids.
    if dataset == "ade20k":
        palette = np.frombuffer(_ADE20K_PALETTE, np.uint8).reshape(-1, 3).tolist()
        return palette_image(validate_class_ids(labels, len(palette) - 1, "array") + 1, palette)
    return palette_image(labels, data.get_named_label_map(dataset).palette)


class DeNormalize:
    """Inverts Gluon's ``Normalize`` on a CHW or NCHW image, whether an NDArray or a NumPy array."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        self.mean, self.std = (np.array(values, np.float32).reshape(-1, 1, 1) for values in (mean, std))

    def __call__(self, image: Any) -> Any:
        if isinstance(image, np.ndarray):
            return image * self.std + self.mean
        from mxnet import nd

        mean, std = (nd.array(values, image.context, image.dtype) for values in (self.mean, self.std))
        return image * std + mean
