"""Labelling files and directories. Threads read and write while the calling thread runs the network."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gluonseg.errors import UserError, escape_unprintable
from gluonseg.files import PathLike
from gluonseg.inference.options import PredictOptions
from gluonseg.inference.planning import Job, check_outputs, find_inputs, get_run_outputs, get_source_id
from gluonseg.inference.prediction import Prediction, SourceInfo
from gluonseg.inference.scale_selection import Scale, ScaleLogger
from gluonseg.inference.scenes import Frame, get_worker_count, is_scene
from gluonseg.inference.segmenter import Segmenter
from gluonseg.inference.writers.base import Scope, Writer, open_writer
from gluonseg.inference.writers.registry import OutputOptions
from gluonseg.runtime.logging import logger
from gluonseg.runtime.prefetch import prefetch
from gluonseg.runtime.progress import track_progress


def predict_files(
    segmenter: Segmenter,
    inputs: PathLike | Sequence[PathLike],
    folder: PathLike,
    options: PredictOptions = PredictOptions(),  # noqa: B008  (frozen)
    writing: OutputOptions = OutputOptions(),  # noqa: B008
) -> dict[Path, str]:
    """Write the predictions for the files and directories ``inputs`` to ``folder``, mirroring subdirectories.

    Returns the error message of each input that failed.
    """
    segmenter.network.check_options(options)
    inputs = inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    output_directory = Path(folder)
    stems = find_inputs(inputs, output_directory)
    pipeline = _Pipeline(segmenter, options, writing)
    jobs = list(
        filter(
            None, prefetch(lambda path: pipeline.create_job(path, stems[path]), stems, get_worker_count([]))
        )
    )
    run_outputs = get_run_outputs(jobs, inputs, output_directory)
    check_outputs(jobs, run_outputs, stems, writing.overwrite)
    with ExitStack() as stack:
        pipeline.run(
            jobs, [stack.enter_context(open_writer(each, segmenter.label_map)) for each in run_outputs]
        )
    logger.info(f"Labelled {len(stems) - len(pipeline.failures)} of {len(stems)} images into {folder}")
    return pipeline.failures


class _Pipeline:
    def __init__(self, segmenter: Segmenter, options: PredictOptions, output_options: OutputOptions) -> None:
        self.failures: dict[Path, str] = {}
        self._segmenter, self._options, self._output_options = segmenter, options, output_options
        self._max_logit_count = math.inf if output_options.probabilities else 0
        self._scale_logger = ScaleLogger()
        self._run_writers: Sequence[Writer] = ()
        self._run_writers_lock = threading.Lock()

    def create_job(self, path: Path, stem: Path) -> Job | None:
        with self._record_failure(path), self._segmenter.open_raster(path, self._options) as raster:
            source = SourceInfo.from_raster(raster)
            writers = self._output_options.select_writers(source)
            for writer in writers:
                writer.check_source(source, self._segmenter.label_map)
            return Job(path, source, writers, stem, get_source_id(path, stem.parent), is_scene(raster))
        return None

    def run(self, jobs: Sequence[Job], run_writers: Sequence[Writer]) -> None:
        self._run_writers = run_writers
        frame_count = sum(job.source.frame_count for job in jobs)
        for _ in track_progress(self._process_jobs(jobs), "Labelling", frame_count):
            pass

    def _process_jobs(self, jobs: Sequence[Job]) -> Iterator[None]:
        """Yield once for each frame."""
        get_working_size = self._segmenter.model.spec.preprocessing.get_working_size
        # Equal sizes are adjacent, so that each graph is built once. The largest come first, so that the
        # others fit in the memory that they release.
        sizes = {job.path: get_working_size(*job.source.size) for job in jobs}
        jobs = sorted(jobs, key=lambda job: (-math.prod(sizes[job.path]), sizes[job.path]))
        streamed = {job.path: job for job in jobs if job.is_scene or job.source.frames != [None]}
        yield from self._process_images([job for job in jobs if job.path not in streamed])
        for job in streamed.values():
            yield from self._process_stream(job)

    def _process_images(self, jobs: Sequence[Job]) -> Iterator[None]:
        segmenter = self._segmenter

        def read(job: Job) -> tuple[Job, Frame, Scale] | None:
            with self._record_failure(job.path), segmenter.open_raster(job.path, self._options) as raster:
                frame = Frame(raster, None, len(segmenter.classes))
                resolution = job.source.ground_resolution
                return (
                    job,
                    frame,
                    segmenter.scale_selector.select_scale(frame.pixels, self._options, resolution),
                )
            return None

        def predict() -> Iterator[tuple[Job, Prediction]]:
            for job, frame, scale in filter(None, prefetch(read, jobs, worker_count)):
                self._scale_logger.log(scale)
                with self._record_failure(job.path):
                    yield (
                        job,
                        segmenter.predict_frame(
                            frame, job.source, scale, self._options, self._max_logit_count
                        ),
                    )

        def write(item: tuple[Job, Prediction]) -> None:
            job, prediction = item
            with self._record_failure(job.path), self._open_source_writers(job) as writers:
                self._write_frame(job, prediction, writers)

        worker_count = get_worker_count(job.source.size for job in jobs)
        return prefetch(write, predict(), worker_count)

    def _process_stream(self, job: Job) -> Iterator[None]:
        """Process a scene, stack or video, whose file stays open and whose frames are written in order."""
        with (
            self._record_failure(job.path),
            self._segmenter.open_raster(job.path, self._options) as raster,
            self._open_source_writers(job) as writers,
        ):
            predictions = self._segmenter.predict_raster(
                raster,
                self._options,
                self._scale_logger.log,
                self._max_logit_count,
                self._output_options.overlay,
                job.stem.parent,
            )
            yield from prefetch(lambda prediction: self._write_frame(job, prediction, writers), predictions)

    def _write_frame(self, job: Job, prediction: Prediction, source_writers: Sequence[Writer]) -> None:
        for output in job.get_outputs(Scope.FRAME, prediction.frame):
            with open_writer(output, prediction.label_map) as writer:
                writer.write(prediction)
        for writer in source_writers:
            writer.write(prediction)
        with self._run_writers_lock:
            for writer in self._run_writers:
                writer.write(prediction)

    @contextmanager
    def _open_source_writers(self, job: Job) -> Iterator[list[Writer]]:
        with ExitStack() as stack:
            outputs = job.get_outputs(Scope.SOURCE)
            yield [stack.enter_context(open_writer(output, self._segmenter.label_map)) for output in outputs]

    @contextmanager
    def _record_failure(self, path: Path) -> Iterator[None]:
        """Log a UserError and continue, so that one bad input does not stop the others."""
        try:
            yield
        except UserError as error:
            self.failures[path] = str(error)
            logger.info(escape_unprintable(f"Skipped {path}: {error}"))
