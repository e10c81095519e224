"""The CPU graph optimiser, which rewrites a traced graph for each input size."""

from gluonseg.backends.mxnet.cpu.block import OptimizedBlock
from gluonseg.backends.mxnet.cpu.program import Program

__all__ = ["OptimizedBlock", "Program"]
