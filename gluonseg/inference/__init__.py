"""Prediction, evaluation and export with a trained model."""

from gluonseg.inference.evaluation.datasets import evaluate
from gluonseg.inference.evaluation.evaluator import Evaluation
from gluonseg.inference.file_prediction import predict_files
from gluonseg.inference.loading import DEFAULT_WEIGHTS, LoadOptions, load
from gluonseg.inference.options import PredictOptions
from gluonseg.inference.result import Result
from gluonseg.inference.segmenter import Segmenter
from gluonseg.inference.writers.registry import OutputOptions

__all__ = [
    "DEFAULT_WEIGHTS",
    "Evaluation",
    "LoadOptions",
    "OutputOptions",
    "PredictOptions",
    "Result",
    "Segmenter",
    "evaluate",
    "load",
    "predict_files",
]
