import shutil

import numpy as np
import pytest
from PIL import Image

import gluonseg
from gluonseg import UserError, train
from gluonseg.data import LabelMap, draw_dataset, open_dataset
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.data.unlabeled import open_unlabeled
from gluonseg.inference import Segmenter
from gluonseg.model_zoo import Spec, save_model
from gluonseg.model_zoo.parameters import set_parameters
from gluonseg.training.sampling.feature_cache import FeatureCache
from gluonseg.training.sampling.teacher import Teacher
from gluonseg.training.step import TrainStep
from tests.model_zoo.support import create_band_preprocessing, create_random_model
from tests.training.support import AfterStep, get_run, read_saved_step


@pytest.fixture(scope="module")
def unlabeled(tmp_path_factory):
    return draw_dataset(tmp_path_factory.mktemp("other") / "scenes", 12, 64, seed=1) / "train" / "images"


def create_constant_model(classes, logits, **options):
    model = create_random_model("detail", "tiny", classes, **options)
    zeros = np.zeros(model.head.classifier.weight.shape)
    set_parameters(model, {"head.classifier.weight": zeros, "head.classifier.bias": np.float32(logits)})
    return model


@pytest.mark.parametrize(
    ("logits", "expected"), [([9, 0, 0], 1), ([0, 9, 0], 0), ([0, 0, 9], -1), ([1, 0, 0], -1)], ids=str
)
def test_only_confident_labels_of_shared_classes_are_kept(logits, expected):
    segmenter = Segmenter(create_constant_model(["Cat", "dog", "bird"], logits))
    teacher = Teacher(segmenter, Spec("detail", "tiny", LabelMap.of_classes(["dog", "cat"])), (40, 40))
    is_valid = np.tri(40, dtype=bool)
    labels = teacher.label_view(np.zeros((40, 40, 3), np.uint8), is_valid)
    np.testing.assert_array_equal(labels, np.where(is_valid, expected, -1))


@pytest.mark.parametrize("is_cached", [False, True])
def test_half_of_each_batch_has_the_teachers_labels(options, unlabeled, tmp_path, monkeypatch, is_cached):
    classes = open_dataset(options["dataset"]).label_map.classes
    save_model(
        create_constant_model(classes, 9 * np.eye(len(classes))[2]), path := tmp_path / "teacher.params"
    )
    batches, run_step = [], TrainStep.run
    monkeypatch.setattr(
        TrainStep, "run", lambda self, batch, *rest: batches.append(batch) or run_step(self, batch, *rest)
    )
    train(**options, teacher=path, unlabeled=unlabeled, freeze_backbone=is_cached)
    labels = np.concatenate([batch.labels for batch in batches])
    assert len(batches) == 4
    assert set(np.unique(labels[1::2])) - {-1} == {2}
    assert len(np.unique(labels[::2])) > 2


def test_a_model_that_teaches_itself_computes_each_views_features_once(options, unlabeled, monkeypatch):
    hit_counts, get_features = [], FeatureCache.get_features

    def record_hit(self, images):
        seconds = self.cached_seconds
        features = get_features(self, images)
        hit_counts.append(self.cached_seconds == seconds)
        return features

    monkeypatch.setattr(FeatureCache, "get_features", record_hit)
    run = train(**options, unlabeled=unlabeled, freeze_backbone=True, val=False)
    assert read_saved_step(run) == 4
    assert hit_counts[-16:] == [False, True] * 8


def test_a_run_with_unlabelled_images_resumes(options, unlabeled):
    with pytest.raises(ZeroDivisionError):
        train(**options, unlabeled=unlabeled, callbacks=[AfterStep(3, lambda: 1 / 0)])
    assert read_saved_step(run := get_run(options)) == 3
    assert read_saved_step(train(resume=run.checkpoint)) == 4


def test_the_data_sets_own_files_are_not_unlabelled_images(scenes, unlabeled, tmp_path):
    dataset = open_dataset(shutil.copytree(scenes, tmp_path / "scenes"))
    with pytest.raises(UserError, match="is in the data set already"):
        open_unlabeled(tmp_path, dataset, Preprocessing())
    shutil.copytree(unlabeled, tmp_path / "more")
    Image.open(dataset.split("test").paths[0]).save(tmp_path / "more" / "copy.jpg", quality=95)
    split = open_unlabeled(tmp_path, dataset, Preprocessing())
    assert [path.name for path in split.paths] == sorted(path.name for path in unlabeled.iterdir())


@pytest.mark.parametrize("mask_directory", ["masks", "y", "SegmentationClass"])
def test_another_data_sets_masks_are_not_unlabelled_images(scenes, unlabeled, tmp_path, mask_directory):
    shutil.copytree(unlabeled, tmp_path / "x")
    shutil.copytree(unlabeled.with_name("masks"), tmp_path / mask_directory)
    split = open_unlabeled(tmp_path, open_dataset(scenes), Preprocessing())
    assert list(split.paths) == sorted((tmp_path / "x").iterdir())


def test_what_the_teacher_was_trained_on_is_not_scored(options):
    teacher = train(**options, checkname="teacher", train_split="trainval")
    run = train(**options, teacher=teacher)
    assert "val_miou" not in run.history[-1]
    with pytest.raises(UserError, match="trained on"):
        gluonseg.evaluate(run.best, options["dataset"], "val")


def test_an_unsuitable_teacher_or_directory_is_refused(options, tmp_path):
    classes, path = open_dataset(options["dataset"]).label_map.classes, tmp_path / "teacher.params"
    save_model(create_random_model("detail", "tiny", classes[:-1]), path)
    with pytest.raises(UserError, match=f"no class named '{classes[-1]}'"):
        train(**options, teacher=path)
    save_model(
        create_random_model("detail", "tiny", classes, preprocessing=create_band_preprocessing(5)), path
    )
    with pytest.raises(UserError, match="reads 5 bands of uint16, but the data set has 8-bit RGB"):
        train(**options, teacher=path)
    with pytest.raises(UserError, match="contains no images"):
        train(**options, unlabeled=tmp_path)
