"""One optimisation step, from the sampler's crops to the weight update."""

from typing import NamedTuple

import numpy as np

from gluonseg.backends import Backend, Executor
from gluonseg.backends.base import StepOutput
from gluonseg.backends.devices import partition_batch
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.training.config import TrainConfig
from gluonseg.training.objective import Objective
from gluonseg.training.sampling.crop_sampler import Sampler, sample_batch


class Batch(NamedTuple):
    """One rank's samples, and their contribution to the mean weight of the whole batch's labels."""

    images: np.ndarray
    features: list[np.ndarray]
    labels: np.ndarray
    mean_weight: float


class TrainStep:
    def __init__(
        self,
        sampler: Sampler,
        preprocessing: Preprocessing,
        objective: Objective,
        executor: Executor,
        backend: Backend,
        process_group: ProcessGroup,
        config: TrainConfig,
    ) -> None:
        self._sampler, self._preprocessing, self._objective = sampler, preprocessing, objective
        self._executor, self._backend, self._process_group = executor, backend, process_group
        self._seed, self._micro_batch_count = config.seed, config.accumulate
        self._batch_size = config.batch_size
        self._rank_slice = partition_batch(config.batch_size, process_group.size)[process_group.rank]

    def load_batch(self, step: int) -> Batch:
        """Return this rank's part of a step's batch. It is safe to call from several threads."""
        sample_indices = range(step * self._batch_size, (step + 1) * self._batch_size)[self._rank_slice]
        images, labels, *features = sample_batch(self._sampler, sample_indices)
        images = self._preprocessing.replace_outliers(images)
        return Batch(images, features, *self._objective.select_labels(labels, step))

    def run(self, batch: Batch, learning_rate: float, step: int) -> StepOutput:
        """Run step number ``step``, from 0."""
        mean_weight = sum(self._process_group.all_gather(batch.mean_weight)[0])
        constants = self._objective.get_constants(step, mean_weight)
        mean, std = self._preprocessing.pixel_mean.tolist(), self._preprocessing.pixel_std.tolist()
        parts = partition_batch(len(batch.labels), self._micro_batch_count)
        # Seeding every step leaves no random state for a checkpoint to store.
        seeds = np.random.SeedSequence([self._seed, step, self._process_group.rank]).generate_state(
            len(parts)
        )
        for part, seed in zip(parts, seeds.tolist(), strict=True):
            images = self._backend.prepare_images(batch.images[part], mean, std)
            others = (self._backend.from_numpy(array[part]) for array in (*batch.features, batch.labels))
            self._executor.accumulate_gradients([images, *others], constants, seed >> 1)
        output = self._executor.apply_gradients(learning_rate, step + 1)
        self._objective.update_recent_confusion(output.confusion)
        return output
