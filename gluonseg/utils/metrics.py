"""The segmentation metric under GluonCV's module name."""

from gluonseg.metrics import SegmentationMetric

__all__ = ["SegmentationMetric"]
