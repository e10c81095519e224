"""The names of ``gluoncv.utils`` that GluonCV's segmentation code uses."""

from gluonseg.utils import metrics, parallel, viz
from gluonseg.utils.download import check_sha1, download
from gluonseg.utils.lr_scheduler import LRScheduler, LRSequential, PolyLRScheduler

__all__ = [
    "LRScheduler",
    "LRSequential",
    "PolyLRScheduler",
    "check_sha1",
    "download",
    "metrics",
    "parallel",
    "viz",
]
