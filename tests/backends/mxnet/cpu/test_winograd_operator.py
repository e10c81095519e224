"""The custom operator calls back into Python, which must not deadlock a fork or an exit."""

import subprocess
import sys

import pytest

PROGRAM = """
import os
import time
import gluonseg
import mxnet as mx
from gluonseg.backends.mxnet.cpu import Program, winograd
from gluonseg.graph import trace_graph

class SlowDeletingDict(dict):
    def __delitem__(self, key):
        time.sleep(0.02)
        super().__delitem__(key)

# MXNet frees an operator just after it completes. The delay makes that race with a fork far more often.
mx.operator._registry.ref_holder = SlowDeletingDict(mx.operator._registry.ref_holder)
winograd.is_profitable = lambda *_: True
layer = mx.gluon.nn.Conv2D(8, 3, padding=1, in_channels=8)
layer.initialize()
parameters = dict(layer.collect_params())
program = Program(trace_graph(lambda x: [layer(x) + layer(x + 1)], 1), parameters)

def run_forward():
    with mx.autograd.record():
        return program(mx.nd.ones((1, 8, 8, 8)))[0]

def fork_and_wait():
    os.waitpid(os.fork() or os._exit(0), 0)
"""


@pytest.mark.parametrize(
    "statement",
    [
        "y = run_forward()",
        "run_forward().backward()",
        "for _ in range(20): run_forward().backward(); fork_and_wait()",
    ],
)
def test_exit_or_fork_with_pending_operations(statement):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROGRAM + statement]
    process = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (process.returncode, process.stderr) == (0, "")
