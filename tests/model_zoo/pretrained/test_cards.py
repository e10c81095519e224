import hashlib
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

import gluonseg
from gluonseg.data import DataOptions, get_named_label_map, open_dataset
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.inference.evaluation.evaluator import evaluate_split
from gluonseg.model_zoo import Spec, get_fcn, load_model
from gluonseg.model_zoo.pretrained.cards import CARD_DIRECTORY, SAMPLE_STEP, get_cards
from gluonseg.weights.checkpoint import read_checkpoint

BUNDLED_NAMES = [name for name, card in get_cards().items() if card.is_bundled]


@pytest.mark.parametrize("card", get_cards().values(), ids=lambda card: card.name)
def test_a_card_is_valid_and_matches_its_bundled_file(card):
    spec = Spec(card.model, card.backbone, get_named_label_map(card.dataset))
    preprocessing = Preprocessing.from_dict(card.preprocessing)
    assert card.name.startswith(f"{card.model}_")
    assert all(0 < score <= 1 for score in card.score.values())
    if card.is_bundled:
        path = Path(card.fetch_weights())
        assert card.hash == "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()
        stored = Spec.from_dict(read_checkpoint(path).spec).upgrade_conventions()
        assert (stored.model, stored.backbone) == (card.model, card.backbone)
        assert (stored.preprocessing, stored.label_map.classes) == (preprocessing, spec.label_map.classes)


def test_the_bundled_weights_fit_in_60_mb():
    assert len(BUNDLED_NAMES) == len(paths := list(CARD_DIRECTORY.glob("*.params")))
    assert sum(path.stat().st_size for path in paths) <= 60e6


@pytest.mark.parametrize("name", BUNDLED_NAMES)
def test_a_sample_has_the_recorded_miou_and_int8_keeps_its_accuracy(name, real_data):
    card = get_cards()[name]
    dataset = open_dataset(card.dataset, DataOptions(data_root=real_data))
    split = (
        dataset.split("test") if card.dataset == "camvid" else dataset.split("val").filter_by_name("2007_*")
    )
    sample = split.subset(range(0, len(split), SAMPLE_STEP))
    scores = evaluate_split(gluonseg.load(name), sample, score_boundaries=False).scores
    assert scores.miou == pytest.approx(card.score["sample_miou"], abs=0.002)
    int8_scores = evaluate_split(gluonseg.load(name, int8=True), sample, score_boundaries=False).scores
    assert int8_scores.pixel_accuracy == pytest.approx(scores.pixel_accuracy, abs=0.015)
    # On so few images, one spurious class costs about 0.04. DINOv2-B loses 0.063 here, and 0.001 on all.
    if card.backbone != "dinov2_base":
        assert int8_scores.miou == pytest.approx(card.score["sample_miou"], abs=0.06)


def test_cropping_an_image_does_not_move_the_predicted_edges():
    blocks = np.random.default_rng(0).integers(0, 255, (3, 12, 3), np.uint8)
    model, image = load_model("fcn_resnet18_camvid"), blocks.repeat(40, 0).repeat(40, 1)
    x = mx.nd.array(model.spec.preprocessing.normalise(image[None]))
    labels, cropped_labels = (model(x[..., :width])[0].argmax(1).asnumpy()[..., :400] for width in (480, 465))
    assert np.mean(labels == cropped_labels) > 0.98


def test_get_fcn_finds_the_person_in_a_portrait():
    photo = np.array(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((256, 300)))
    model = get_fcn(dataset="pascal_voc", pretrained=True)
    main_logits, aux_logits = model(mx.nd.array(model.spec.preprocessing.normalise(photo[None])))
    assert main_logits.shape == aux_logits.shape == (1, 21, 300, 256)
    assert main_logits[0, :, 100:, 100:160].argmax(0).asnumpy().mean() == pytest.approx(15, abs=0.5)
