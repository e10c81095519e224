import numpy as np
import pytest
from mxnet import gluon
from mxnet.gluon.data.vision import transforms

from gluonseg import UserError
from gluonseg.data import VOCSegmentation, get_segmentation_dataset
from tests.data.saving import make_pairs, write_voc

PAIRS = make_pairs(1) * 10


def test_workers_and_epochs_augment_differently(tmp_path):
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)])
    dataset = VOCSegmentation(write_voc(tmp_path, PAIRS), transform=transform, base_size=32, crop_size=24)
    loader = gluon.data.DataLoader(dataset, 2, shuffle=True, last_batch="rollover", num_workers=4)
    batches = [(images.asnumpy(), masks.asnumpy()) for _ in range(2) for images, masks in loader]
    assert batches[0][0].shape == (2, 3, 24, 24) and batches[0][1].dtype == np.int32
    assert len({image.tobytes() for images, _ in batches for image in images}) == 16


def test_modes(tmp_path):
    root = write_voc(tmp_path, PAIRS)
    full_size = get_segmentation_dataset("pascal_voc", root=root, split="trainval", mode="testval")
    assert len(full_size) == 10 and full_size.num_class == VOCSegmentation.NUM_CLASS == 21
    assert full_size[0][0].dtype == np.uint8 and np.array_equal(full_size[0][1].asnumpy(), PAIRS[0][1])
    center_crop = VOCSegmentation(root, "val", crop_size=48)[0][1].asnumpy()
    assert np.array_equal(center_crop, PAIRS[0][1][:, 4:28].repeat(2, 0).repeat(2, 1))
    assert VOCSegmentation(root, "val", "test")[0][1] == "8.jpg"
    with pytest.raises(UserError, match="mode"):
        VOCSegmentation(root, mode="eval")
