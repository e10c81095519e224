"""A model in training: its executor, and the sources of its samples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gluonseg.backends import Backend, Executor, NonFiniteOutputError
from gluonseg.backends.base import ExecutorOptions
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data import Split
from gluonseg.graph import SizedGraph
from gluonseg.graph.passes import freeze_batch_norms
from gluonseg.inference import Segmenter
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.heads.probe import ProbedHead
from gluonseg.model_zoo.tracing import trace_logits, trace_prediction
from gluonseg.runtime.logging import logger
from gluonseg.runtime.progress import create_progress_bar
from gluonseg.training.callbacks.base import Callback
from gluonseg.training.callbacks.console import ProgressDisplay
from gluonseg.training.callbacks.training_metrics import TrainingMetrics
from gluonseg.training.config import TrainConfig
from gluonseg.training.linear_probe import fit_linear_probe
from gluonseg.training.objective import Objective
from gluonseg.training.optim.parameter_groups import create_parameter_groups, get_learning_rate_factors
from gluonseg.training.planning import planner
from gluonseg.training.planning.budget import Budget, get_time_fractions
from gluonseg.training.planning.clock import Clock
from gluonseg.training.planning.dataset_statistics import get_median_size, resolve_class_weights
from gluonseg.training.planning.plan import Plan
from gluonseg.training.sampling.array_store import ArrayStore
from gluonseg.training.sampling.crop_sampler import CropSampler, InterleavedSampler, Sampler
from gluonseg.training.sampling.feature_cache import FeatureCache
from gluonseg.training.sampling.teacher import Teacher
from gluonseg.training.sampling.user_transform import Transform
from gluonseg.training.sampling.view_sampler import ViewSampler
from gluonseg.training.state import TrainerState
from gluonseg.training.step import TrainStep
from gluonseg.training.trainer import Trainer


class Learner:
    """:meth:`pretrain_heads` and :meth:`prepare_samples` may replace ``executor`` and ``objective``."""

    def __init__(
        self,
        model: SegModel,
        plan: Plan,
        backend: Backend,
        process_group: ProcessGroup,
        store: ArrayStore,
        transform: Transform | None,
    ) -> None:
        self._model, self._plan, self._backend, self._process_group = model, plan, backend, process_group
        self._store, self._transform, config = store, transform, plan.config
        self._class_weights = resolve_class_weights(config.class_weights, plan.train_split)
        self.objective, self.executor = self._create_executor()
        self._cache = (
            FeatureCache(model, backend, store) if planner.uses_feature_cache(config, backend) else None
        )
        self._sampler: Sampler = CropSampler(plan.train_split, plan.spec.preprocessing, config, transform)

    def pretrain_heads(self, is_classifier_new: bool) -> None:
        """Train the heads on the frozen backbone, whose features their first gradients would distort."""
        logger.info("Training the heads on the frozen backbone, before fine-tuning it.")
        plan, fraction = self._plan, self._plan.config.frozen_fraction
        config = replace(
            plan.config,
            freeze_backbone=True,
            epochs=_scale_epochs(plan.config, fraction),
            teacher=None,
            unlabeled=None,
        )
        plan = replace(plan, config=config, budget=plan.budget.allocate(fraction), teacher_split=None)
        frozen_learner = Learner(
            self._model, plan, self._backend, self._process_group, self._store, self._transform
        )
        frozen_learner.prepare_samples(None, is_resumed=False, is_classifier_new=is_classifier_new)
        frozen_learner._fit_stage(config, plan.budget)
        self._store.clear()
        # The earlier executor may hold a copy of the initial weights, or rely on gradients that are now off.
        self.objective, self.executor = self._create_executor()

    def prepare_samples(self, teacher: Segmenter | None, is_resumed: bool, is_classifier_new: bool) -> None:
        """Compute any features and teacher's labels. Without ``teacher``, the model is its own."""
        plan, config = self._plan, self._plan.config
        fractions = get_time_fractions(plan.budget, self._cache is not None, config.uses_teacher)
        if self._cache:
            self._sampler = views = self._compute_views(plan.train_split, fractions.features)
            if is_classifier_new:
                self._initialize_head_from_probe(views)
        if plan.teacher_split is None:
            return
        if not (teacher or is_resumed):
            logger.info("Training on the labelled images alone, to label the others.")
            config = replace(config, epochs=_scale_epochs(config, 0.5))
            self._fit_stage(config, plan.budget.allocate(fractions.teacher))
            # The step count restarts, and so must Adam.
            self.objective, self.executor = self._create_executor()
        labeler = Teacher(teacher or self.create_segmenter(), plan.spec, get_median_size(plan.teacher_split))
        views = self._compute_views(plan.teacher_split, fractions.labeling, labeler)
        self._sampler = InterleavedSampler(self._sampler, views)

    def fit(
        self, callbacks: Sequence[Callback], clock: Clock, state: TrainerState, config: TrainConfig
    ) -> None:
        backend, process_group, preprocessing = (
            self._backend,
            self._process_group,
            self._plan.spec.preprocessing,
        )
        step = TrainStep(
            self._sampler, preprocessing, self.objective, self.executor, backend, process_group, config
        )
        config = replace(config, workers=planner.get_worker_count(config, backend))
        Trainer(step, callbacks, config, self._plan.steps_per_epoch, clock, process_group, state).fit()

    def create_segmenter(self) -> Segmenter:
        """Return a segmenter with the current weights."""
        graph = trace_prediction(self._model, from_features=self._cache is not None)
        predictor = self.executor.create_predictor(graph)
        if not self.executor.are_parameters_finite():
            raise NonFiniteOutputError
        return Segmenter(
            self._model, self._cache.wrap_head(predictor) if self._cache else predictor, self._backend
        )

    def get_cached_seconds(self) -> float:
        return self._cache.cached_seconds if self._cache else 0.0

    def _initialize_head_from_probe(self, views: ViewSampler) -> None:
        if not isinstance(head := self._model.head, ProbedHead):
            return
        read_view = partial(views.read_view, feature_indices=head.probed_features)
        if probe := fit_linear_probe(read_view, views.view_count, self._model.nclass):
            head.embed_probe(probe)
            # A new executor copies the weights to its device, and broadcasts those of rank 0.
            self.objective, self.executor = self._create_executor()

    def _fit_stage(self, config: TrainConfig, budget: Budget) -> None:
        """Run a whole schedule before the main one, with no validation, log or checkpoint."""
        with create_progress_bar() as bar:
            callbacks = [TrainingMetrics(self._model.classes, self._backend), ProgressDisplay(bar)]
            self.fit(callbacks, Clock(budget), TrainerState(), config)
        self.executor.export_parameters()

    def _create_executor(self) -> tuple[Objective, Executor]:
        plan = self._plan
        return create_executor(
            self._model,
            plan.config,
            self._class_weights,
            plan.steps_per_epoch,
            self._backend,
            self._process_group,
        )

    def _compute_views(
        self, split: Split, time_fraction: float, teacher: Teacher | None = None
    ) -> ViewSampler:
        plan = self._plan
        sampler = ViewSampler(
            split, self._model, self._store, plan.config, self._transform, self._cache, teacher
        )
        sampler.compute_views(plan.budget.allocate(time_fraction, plan.reserved_seconds), self._process_group)
        return sampler


def _scale_epochs(config: TrainConfig, fraction: float) -> int | None:
    return config.epochs and math.ceil(fraction * config.epochs)


def create_executor(
    model: SegModel,
    config: TrainConfig,
    class_weights: Sequence[float] | None,
    steps_per_epoch: int,
    backend: Backend,
    process_group: ProcessGroup,
) -> tuple[Objective, Executor]:
    assert config.crop_size
    logits_graph = SizedGraph(
        trace_logits(model), [(1, model.spec.band_count, config.crop_size, config.crop_size)]
    )
    if not backend.devices[0].is_gpu:
        planner.check_host_memory(logits_graph, model.nclass, config, len(backend.devices))
    logit_sizes = [logits_graph.get_shape(*edge)[2:] for edge in logits_graph.outputs]
    objective = Objective(model, config, class_weights, logit_sizes, backend)
    parameters, factors = model.named_parameters(), get_learning_rate_factors(model, config)
    graph = objective.trace(from_features=planner.uses_feature_cache(config, backend))
    options = ExecutorOptions(
        backend.resolve_dtype(config.dtype),
        config.syncbn,
        config.kvstore,
        planner.should_compile(config, backend, steps_per_epoch),
        process_group,
    )
    graph = freeze_batch_norms(graph, parameters.keys() - factors.keys())
    return objective, backend.create_executor(
        graph, parameters, create_parameter_groups(parameters, factors, config), options
    )
