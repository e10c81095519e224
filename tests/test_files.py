import signal
import subprocess
import sys

import pytest

from gluonseg import files
from gluonseg.files import write_atomically

# It runs the module's file, because importing the package would take longer than the test.
WRITE_AND_WAIT = """
import runpy, sys
with runpy.run_path(sys.argv[1])["write_atomically"](sys.argv[2]) as partial:
    partial.write_text("other")
    print(flush=True)
    sys.stdin.readline()
"""


def start_writer(path):
    command = [sys.executable, "-c", WRITE_AND_WAIT, files.__file__, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def write_text(path, text):
    with write_atomically(path) as partial:
        partial.write_text(text)


def test_a_failure_keeps_the_previous_file(tmp_path):
    write_text(path := tmp_path / ("a" * 250 + ".txt"), "old")
    with pytest.raises(ZeroDivisionError), write_atomically(path) as partial:
        partial.write_text("new")
        1 / 0  # noqa: B018
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_the_partial_file_of_a_killed_writer_is_removed(tmp_path):
    (tmp_path / ".notes.partial.txt").touch()
    with start_writer(tmp_path / "a.txt") as process:
        process.send_signal(signal.SIGKILL)
    assert len(list(tmp_path.iterdir())) == 2
    write_text(tmp_path / "b.txt", "new")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.partial.txt", "b.txt"]


def test_the_partial_file_of_a_live_writer_is_kept(tmp_path):
    with start_writer(tmp_path / "a.txt") as process:
        write_text(tmp_path / "b.txt", "new")
        process.communicate()
    assert (tmp_path / "a.txt").read_text() == "other"
