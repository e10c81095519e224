import os
import subprocess
import sys

import pytest


@pytest.fixture
def run_doctor(tmp_path):
    """Run the command with ``tmp_path`` first on the module search path."""

    def run(**modules):
        for name, source in modules.items():
            (tmp_path / f"{name}.py").write_text(source)
        variables = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}
        environment = os.environ | variables | {"OMP_NUM_THREADS": "3"}
        command = [sys.executable, "-m", "gluonseg", "doctor"]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.stderr == ""
        return process.returncode, " ".join(process.stdout.split())

    return run


def test_a_working_installation_reports_both_backends(run_doctor):
    torch = pytest.importorskip("torch")
    status, report = run_doctor()
    assert status == 0
    for expected in (
        "MXNet 1.9.1",
        "threads: 3",
        "BLAS kernel",
        f"PyTorch {torch.__version__}",
        "No problems",
    ):
        assert expected in report


def test_backends_that_crash_are_reported(run_doctor):
    status, report = run_doctor(
        mxnet="import os; os.kill(os.getpid(), 9)", torch="raise OSError('no libtorch')"
    )
    assert status == 1
    assert "MXNet does not start: the process exited with status -9 Reinstall" in report
    assert "PyTorch does not work: OSError: no libtorch" in report
