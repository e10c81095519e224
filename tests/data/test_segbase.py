import mxnet as mx
import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from gluonseg.data import segbase
from tests.data.saving import COLORS, make_pairs
from tests.oracles import import_gluoncv

LABELS = make_pairs(1)[0][1]


def create_dataset(module, root, split, crop_size, mask=LABELS + 1):
    class OneBasedMasks(module.SegmentationDataset):
        NUM_CLASS = 3

        def __len__(self):
            return 2

        def __getitem__(self, index):
            transform = self._sync_transform if self.mode == "train" else self._val_sync_transform
            return transform(Image.fromarray(COLORS[LABELS]), Image.fromarray(mask))

        def _mask_transform(self, mask):
            return mx.nd.array(np.array(mask).astype("int32") - 1)

    return OneBasedMasks(str(root), split, None, None, base_size=32, crop_size=crop_size)


@pytest.mark.parametrize("crop_size", [24, 48])
def test_a_subclass_gives_gluoncvs_validation_crop(tmp_path, crop_size):
    modules = segbase, import_gluoncv().data.segbase
    actual, expected = (create_dataset(module, tmp_path, "val", crop_size) for module in modules)
    for name in ("root", "split", "mode", "num_class", "pred_offset", "base_size", "crop_size"):
        assert getattr(actual, name) == getattr(expected, name)
    np.testing.assert_array_equal(actual[0][1].asnumpy(), expected[0][1].asnumpy(), strict=True)
    assert np.abs(actual[0][0].asnumpy() - expected[0][0].asnumpy()).mean() < 1


def test_training_crops_stay_aligned_and_ignore_their_padding(tmp_path):
    np.random.seed(0)
    image, labels = (array.asnumpy() for array in create_dataset(segbase, tmp_path, "train", 80)[0])
    assert image.shape == (80, 80, 3) and set(np.unique(labels)) == {-1, 0, 1, 2}
    nearest_color = np.abs(image[..., None, :] - COLORS.astype(int)).sum(-1).argmin(-1)
    assert (nearest_color == labels)[labels >= 0].mean() > 0.8


def test_a_mask_of_colors_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"shape \(24, 32, 3\)"):
        create_dataset(segbase, tmp_path, "val", 24, COLORS[LABELS])[0]


def test_ms_batchify_fn_matches_gluoncv():
    samples = [(mx.nd.ones((side, side)), f"{side}.jpg") for side in (2, 3)]
    actual, expected = (module.ms_batchify_fn(samples) for module in (segbase, import_gluoncv().data))
    assert [list(map(id, field)) for field in actual] == [list(map(id, field)) for field in expected]
