"""The writer of an overlay video."""

from typing import Any

import numpy as np

from gluonseg.inference.prediction import Prediction
from gluonseg.inference.writers.base import Scope, Writer

ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "23"}


class OverlayVideoWriter(Writer):
    """H.264 at the input's frame rate. The input is a video, so PyAV is installed."""

    suffix = "_overlay.mp4"
    scope = Scope.SOURCE
    _container: Any = None

    def write(self, prediction: Prediction) -> None:
        import av

        pixels = np.asarray(prediction.overlay())
        height, width = pixels.shape[:2]
        if self._container is None:
            self._container = av.open(str(self.path.absolute()), "w", "mp4")
            self._stream = self._container.add_stream("h264", prediction.source.frame_rate, ENCODER_OPTIONS)
            codec = self._stream.codec_context
            codec.height, codec.width = height, width
            # 4:2:0, which every player supports, needs even sides.
            codec.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))

    def close(self) -> None:
        if self._container is not None:
            with self._container:
                self._container.mux(self._stream.encode())
