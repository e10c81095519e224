"""The prediction that Python callers receive."""

import io
from pathlib import Path

import numpy as np

from gluonseg.files import PathLike
from gluonseg.inference.prediction import Prediction
from gluonseg.inference.writers.base import Output, open_writer
from gluonseg.inference.writers.registry import select_writer

NOTEBOOK_SIDE = 1024


class Result(Prediction):
    """What :meth:`Segmenter.predict` returns. It can be pickled, and a notebook displays its overlay."""

    def save(
        self, path: PathLike, own_values: bool = False, format: str | None = None, overwrite: bool = False
    ) -> None:
        """Write ``format``, a value of ``--format`` that by default follows from the suffix of ``path``.

        ``.npy`` gives the probabilities. An existing file is replaced only if it is
        an unedited prediction, or with ``overwrite``.
        """
        output = Output(Path(path), select_writer(Path(path), format, own_values), source_id=None)
        output.writer.check_source(self.source, self.label_map)
        if not overwrite:
            output.check_replaceable()
        with open_writer(output, self.label_map) as writer:
            writer.write(self)

    def __repr__(self) -> str:
        counts = np.zeros(self.nodata + 1, np.int64)
        for _, strip in self.iterate_strips(256):
            counts += np.bincount(strip.ravel(), minlength=len(counts))
        largest = np.argsort(-counts[: len(self.classes)], kind="stable")[:5]
        shares = [f"{self.classes[i]!r} {counts[i] / self.labels.size:.1%}" for i in largest if counts[i]]
        return f"<Result {self.labels.shape[1]}x{self.labels.shape[0]}: {', '.join(shares) or 'nodata'}>"

    def _repr_png_(self) -> bytes:
        image, buffer = self.overlay(), io.BytesIO()
        image.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        image.save(buffer, "PNG")
        return buffer.getvalue()
