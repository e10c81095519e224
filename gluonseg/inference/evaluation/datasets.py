"""Scoring weights on a data set, without the images that they were trained on."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data import DataOptions, Dataset, DatasetSource, Split, open_dataset
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.inference.evaluation.evaluator import Evaluation, ExampleSink, evaluate_split
from gluonseg.inference.int8 import select_calibration_indices
from gluonseg.inference.loading import LoadOptions, load_segmenter
from gluonseg.inference.options import InferenceOptions
from gluonseg.inference.segmenter import Segmenter
from gluonseg.metrics import percent
from gluonseg.model_zoo import SegModel
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger


def evaluate(
    weights: PathLike | Segmenter,
    dataset: DatasetSource,
    split: str = "val",
    only: str = "*",
    **options: Any,
) -> Evaluation:
    """Score a model on the images of ``split`` whose names match ``only``.

    ``dataset`` is a name, a directory, an opened data set, or a sequence of (image, mask) pairs. Images that
    the model was trained on are left out, unless ``split`` is ``train`` or ``trainval``. The other keywords
    are those of :func:`load`, and the fields of ``DataOptions`` and ``PredictOptions``.
    """
    return EvaluationJob(weights, dataset, split, only, options).run()


class EvaluationJob:
    """Loads ``weights`` and opens ``source``, with the keywords of :func:`evaluate` in ``options``."""

    def __init__(
        self,
        weights: PathLike | Segmenter,
        source: DatasetSource,
        split_name: str,
        pattern: str,
        options: Mapping[str, Any],
    ) -> None:
        self._source, self._split_name, self._pattern = source, split_name, pattern
        remaining = dict(options)
        self._data_keywords, load_keywords = (
            _pop_fields(remaining, kind) for kind in (DataOptions, LoadOptions)
        )
        self._options, self._load_options = InferenceOptions(**remaining), LoadOptions(**load_keywords)
        self._dataset: Dataset | None = None
        if not isinstance(weights, Segmenter):
            weights = load_segmenter(weights, self._load_options, self._read_calibration_images)
        elif load_keywords:
            raise UserError(f"{', '.join(load_keywords)} cannot change a Segmenter. Pass that to load().")
        self.segmenter = weights

    def run(self, examples: ExampleSink | None = None) -> Evaluation:
        dataset = self._open_dataset(self.segmenter.model)
        logger.info(dataset.describe_with_problems())
        split, trained_on_count = self._select_images(dataset)
        logger.info(f"Scoring {len(split)} {self._split_name} images.")
        split = _convert_split(split, self.segmenter)
        evaluation = evaluate_split(self.segmenter, split, self._options, examples)
        options = self._load_options
        if approximations := ["in int8"] * options.int8 + ["with merged tokens"] * options.merge_tokens:
            exact = Segmenter(self.segmenter.model, backend=self.segmenter.backend)
            expected, actual = evaluate_split(exact, split, self._options).scores.miou, evaluation.scores.miou
            reference = "in float32" if options.int8 else "without"
            logger.info(
                f"mIoU is {percent(actual)} {' '.join(approximations)} and {percent(expected)} "
                f"{reference}: a loss of {100 * (expected - actual):.2f} points."
            )
        return replace(evaluation, trained_on_count=trained_on_count)

    def _open_dataset(self, model: SegModel) -> Dataset:
        """Open the data set once, in the model's class ids and bands, and split as in training."""
        if self._dataset is None:
            defaults: dict[str, Any] = {"bands": model.spec.preprocessing.bands}
            if config := model.info.get("config"):
                defaults["group_similar"] = config.get("group_similar", False)
                # With val_fraction=0 there would be no split to score.
                defaults |= {
                    name: config[name] for name in ("val_fraction", "split_seed") if config.get(name)
                }
            options = DataOptions(**defaults | self._data_keywords)
            self._dataset = open_dataset(self._source, options, model.spec.label_map)
        return self._dataset

    def _select_images(self, dataset: Dataset) -> tuple[Split, int]:
        """Return the images to score, and how many were left out because they were trained on."""
        split = dataset.split(self._split_name).filter_by_name(self._pattern)
        record = self.segmenter.model.info.get("training_images")
        if self._split_name.lower().startswith("train"):
            return split, 0
        if not record:
            if self._split_name.lower() not in ("test", "testing"):
                _check_val_split_is_unseen(dataset, self.segmenter.model.info)
            return split, 0
        unseen = split.exclude_fingerprints(record)
        if not len(unseen):
            raise UserError(
                f"All {len(split)} {self._split_name} images were trained on. "
                f"Give other images, or score the training images with {format_option('split', 'train')}."
            )
        if trained_on_count := len(split) - len(unseen):
            logger.info(f"Left out {trained_on_count} of {len(split)} images, because they were trained on.")
        return unseen, trained_on_count

    def _read_calibration_images(self, segmenter: Segmenter) -> Iterator[np.ndarray]:
        dataset = self._open_dataset(segmenter.model)
        split = dataset.splits.get("train") or dataset.split(self._split_name)
        return map(_convert_split(split, segmenter).read_image, select_calibration_indices(len(split)))


def _check_val_split_is_unseen(dataset: Dataset, info: Mapping[str, Any]) -> None:
    """For a version 1 or 2 checkpoint, which stores only the name and size of its training data."""
    config = info.get("config", {})
    if "images" not in info or Path(config.get("dataset", "")).name != dataset.name:
        return
    if config.get("train_split", "train") != "train":
        cause = f"the run used {format_option('train_split', config['train_split'])}"
    elif dataset.held_out and (count := len(dataset.split("train"))) != info["images"]:
        cause = f"they were held out of other data, with {count} images in place of {info['images']}"
    else:
        return
    raise UserError(
        f"The val images of {dataset.name} may have been trained on: {cause}. "
        "This checkpoint does not record which. Score new images, in a directory named test."
    )


def _convert_split(split: Split, segmenter: Segmenter) -> Split:
    """Return ``split`` with its images converted to the model's bands and units, as in prediction."""
    return replace(split, preprocessing=segmenter.model.spec.preprocessing)


def _pop_fields(keywords: dict[str, Any], options_class: type) -> dict[str, Any]:
    return {field.name: keywords.pop(field.name) for field in fields(options_class) if field.name in keywords}
