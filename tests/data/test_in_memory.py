import gc
import weakref

import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from tests.data.saving import (
    CLASS_NAMES,
    COLORS,
    create_encoder,
    create_palette_image,
    make_pairs,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)

PAIRS = make_pairs(5)


class LazyPairs:
    """Creates each pair on demand, and counts the images that are still referenced."""

    def __init__(self, count):
        self.count, self.references = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        [pair] = make_pairs(1, seed=index)
        self.references.append(weakref.ref(pair[0]))
        return pair


def create_gluon_dataset(pairs):
    import mxnet as mx

    images, masks = (mx.nd.array(np.stack(part), dtype="uint8") for part in zip(*pairs, strict=True))
    return mx.gluon.data.ArrayDataset(images, masks)


def create_torch_dataset(pairs):
    torch = pytest.importorskip("torch")
    images, masks = (torch.from_numpy(np.stack(part)) for part in zip(*pairs, strict=True))
    return torch.utils.data.TensorDataset(images.permute(0, 3, 1, 2), masks[:, None].long())


FORMS = {
    "list": list,
    "zip": lambda pairs: zip(*zip(*pairs, strict=True), strict=True),
    "dicts": lambda pairs: [{"image": image, "mask": mask} for image, mask in pairs],
    "float masks": lambda pairs: [(image, mask[..., None].astype(float)) for image, mask in pairs],
    "grey levels": lambda pairs: [(image, create_encoder([0, 128, 255])(mask)) for image, mask in pairs],
    "pillow": lambda pairs: [
        (Image.fromarray(image), create_palette_image(mask, COLORS)) for image, mask in pairs
    ],
    "gluon": create_gluon_dataset,
    "torch": create_torch_dataset,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pairs(form):
    dataset = open_dataset(FORMS[form](PAIRS), DataOptions(classes=CLASS_NAMES))
    assert serialize_dataset(dataset) == serialize_pairs(PAIRS)
    assert dataset.label_map.classes == CLASS_NAMES and len(dataset.split("val")) == 1


def test_paths_alone_and_mixed_with_arrays(tmp_path):
    write_pairs(tmp_path, PAIRS)
    paths = [(f"{tmp_path}/images/{index}.png", tmp_path / f"masks/{index}.png") for index in range(5)]
    assert open_dataset(paths).split("val").paths == open_dataset(tmp_path).split("val").paths
    mixed = [paths[0], (paths[1][0], PAIRS[1][1]), (PAIRS[2][0], paths[2][1])]
    assert serialize_dataset(open_dataset(mixed)) == serialize_pairs(PAIRS[:3])


def test_a_lazy_sequence_is_not_held_in_memory():
    pairs = LazyPairs(30)
    dataset = open_dataset(pairs)
    assert serialize_pairs([dataset.split("trainval")[0]])[0] in serialize_pairs(
        map(pairs.__getitem__, range(30))
    )
    gc.collect()
    assert len(pairs.references) > 30 and not any(reference() for reference in pairs.references)


def test_image_and_mask_come_from_one_call_of_a_random_sequence():
    class RandomPairs(LazyPairs):
        rng = np.random.default_rng(0)

        def __getitem__(self, index):
            image = self.rng.integers(0, 256, (16, 16, 3), np.uint8)
            return image, image[..., 0] > 127

    split = open_dataset(RandomPairs(4)).split("train")
    for image, labels in (split[0], split.read_window(1, np.s_[2:9, 4:12])):
        assert np.array_equal(labels, image[..., 0] > 127)


def test_class_names_come_from_the_sequence_and_minus_one_is_ignored():
    class NamedPairs(list):
        classes = CLASS_NAMES

    pairs = [(image, np.where(image[..., 0] < 20, -1, mask.astype(int))) for image, mask in PAIRS]
    dataset = open_dataset(NamedPairs(pairs))
    assert dataset.label_map.classes == CLASS_NAMES and serialize_dataset(dataset) == serialize_pairs(pairs)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ((PAIRS[0][0], PAIRS[0][1][:20]), r"dataset\[4\] is 32x24, but its mask is 32x20"),
        ((PAIRS[0][0], PAIRS[0][1] + 5), r"dataset\[4\]"),
        ((PAIRS[0][0], PAIRS[0][1] * 1.5), r"dataset\[4\].*1\.5"),
        ((PAIRS[0][0], PAIRS[0][1] / np.float32(255)), r"dataset\[4\] holds multiples of 1/255"),
        ((None, PAIRS[0][1]), r"dataset\[4\].*NoneType"),
        ((np.ones((24, 32, 5)), PAIRS[0][1]), r"dataset\[4\] has 5 bands"),
        (PAIRS[0][0], r"dataset\[4\] must be an \(image, mask\) pair"),
    ],
)
def test_a_bad_pair_is_named_by_its_index(pair, message):
    with pytest.raises(UserError, match=message):
        open_dataset([*PAIRS[1:], pair], DataOptions(classes=CLASS_NAMES))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "is empty"),
        (iter(PAIRS), "not list_iterator"),
        (None, "not NoneType"),
        ({"train": PAIRS}, "not dict"),
    ],
)
def test_a_source_that_is_no_sequence_of_pairs(source, message):
    with pytest.raises(UserError, match=message):
        open_dataset(source)
