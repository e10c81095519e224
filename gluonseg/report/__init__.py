"""HTML reports and TensorBoard events for training runs and evaluations."""

from gluonseg.report.examples import Examples
from gluonseg.report.page import write_report
from gluonseg.report.tensorboard import TensorBoardWriter

__all__ = ["Examples", "TensorBoardWriter", "write_report"]
