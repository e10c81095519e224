"""Annotation formats: one module for each, listed in ``registry.FORMATS``."""

from gluonseg.data.formats.common.assembly import AnnotatedImage, AnnotationSet
from gluonseg.data.formats.common.classes import AnnotationClasses
from gluonseg.data.formats.common.mask import AnnotationMask
from gluonseg.data.formats.prediction_mark import is_unedited_prediction, mark_prediction
from gluonseg.data.formats.registry import find_annotations, is_annotation_file

__all__ = [
    "AnnotatedImage",
    "AnnotationClasses",
    "AnnotationMask",
    "AnnotationSet",
    "find_annotations",
    "is_annotation_file",
    "is_unedited_prediction",
    "mark_prediction",
]
