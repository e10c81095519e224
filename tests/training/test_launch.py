import signal
import socket

import psutil
import pytest

from gluonseg import train
from gluonseg.cli import main
from tests.backends.support import compute_relative_error
from tests.training.support import (
    NO_DROPOUT,
    compute_distance,
    get_run,
    get_untimed_rows,
    read_weights,
    start_command,
    wait_for_exit,
    wait_until,
)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def create_machine_options(options):
    head = f"127.0.0.1:{find_free_port()}"
    return [options | {"machines": 2, "machine_rank": rank, "head": head} for rank in range(2)]


def find_worker(launcher, rank):
    def has_rank(process):
        return str(rank) in map(process.environ().get, ("GLUONSEG_RANK", "RANK"))

    return next(filter(has_rank, launcher.children()))


def have_exited(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


@pytest.mark.parametrize("backend", ["mxnet", "torch"])
def test_two_workers_on_loopback_match_one_process_across_a_stop_and_a_death(options, backend):
    options |= NO_DROPOUT | {"val_every": 1, "batch_size": 5}
    if backend == "mxnet":
        command, job_options, reference_options = "launch", {}, {"devices": "cpu:0,cpu:1"}
    else:
        command, reference_options = "train", {}
        job_options = {"backend": "torch", "devices": "cpu:0,cpu:1", "syncbn": True}
    run = get_run(options)

    with start_command(command, options | job_options) as launcher:
        wait_until(run.metrics.exists, launcher)
        children = launcher.children()
        sockets = [each for child in children for each in child.net_connections()]
        assert len(children) == (4 if backend == "mxnet" else 2)
        assert any(each.status == psutil.CONN_LISTEN for each in sockets)
        assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}
        launcher.terminate()
        status, stderr = wait_for_exit(launcher)
    assert status == 128 + signal.SIGTERM and stderr.count("Continue with --resume") == 1, stderr
    assert have_exited(children)

    # Each of two launchers sees only its own processes, as on two machines.
    resume_options = {"resume": run.checkpoint, "backend": backend, "cuda": False}
    first, second = create_machine_options(resume_options)
    with start_command("launch", first) as head, start_command("launch", second) as other:
        modified_time = run.checkpoint.stat().st_mtime_ns
        wait_until(lambda: run.checkpoint.stat().st_mtime_ns > modified_time, head)
        children = head.children()
        find_worker(other, 1).kill()
        (status, stderr), (other_status, other_stderr) = wait_for_exit(head), wait_for_exit(other)
    assert status == 2 and "another worker has stopped" in stderr and have_exited(children)
    assert other_status == 2 and "worker 1 died" in other_stderr and "--resume" in other_stderr

    if backend == "mxnet":
        final_job = start_command("launch", resume_options)
    else:
        torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-port {find_free_port()}"
        final_job = start_command("train", resume_options, torchrun.split())
    with final_job as launcher:
        status, stderr = wait_for_exit(launcher)
    assert status == 0 and stderr.count("Continuing the run") == 1, stderr

    reference = train(**options, **reference_options, checkname="reference")
    # A running statistic of 20 values magnifies the rounding differences between backends.
    names = [name for name in read_weights(run.checkpoint) if backend == "mxnet" or "running" not in name]
    assert compute_distance(run.checkpoint, reference.checkpoint, names) < 1e-4
    assert compute_distance(run.checkpoint, reference.checkpoint) < 2e-3
    assert len(run.history) == 5
    for row, expected in zip(get_untimed_rows(run), get_untimed_rows(reference), strict=True):
        assert row == pytest.approx(expected, rel=1e-3, abs=1e-3 * (backend == "torch"))


def test_workers_that_differ_are_refused(options):
    first, second = create_machine_options(options)
    with start_command("launch", first) as head, start_command("launch", second | {"epochs": 3}) as other:
        for status, stderr in (wait_for_exit(head), wait_for_exit(other)):
            assert status == 2 and "The workers differ in their --epochs." in stderr, stderr


def test_syncbn_on_two_mxnet_devices_matches_one_after_ten_steps(options):
    variants = [{}, {"devices": "cpu:0,cpu:1", "syncbn": True}, {"devices": "cpu:0,cpu:1"}]
    single, synchronized, separate = (
        read_weights(train(**options | NO_DROPOUT, checkname=str(index), **extra).checkpoint)
        for index, extra in enumerate(variants)
    )
    statistics = [name for name in single if "running" in name]

    def compute_differences(actual):
        # Statistics are compared by layer: one channel's, from 16 values, can magnify rounding thirtyfold.
        return (
            max(abs(actual[name] - single[name]).max() for name in single.keys() - statistics),
            max(compute_relative_error(actual[name], single[name]) for name in statistics),
        )

    assert max(compute_differences(synchronized)) < 1e-4 < min(compute_differences(separate))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--machines 2", "need --head"),
        ("--machine-rank 1", "below --machines"),
        ("--processes 0", "above 0"),
        ("--head 127.0.0.1", "ADDRESS:PORT"),
        ("--kvstore local --no-cuda", "always uses dist_sync"),
        ("--epochs 0", "--epochs must be above 0"),
    ],
)
def test_invalid_flags_start_nothing(flags, message, capsys):
    assert main(["launch", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_port_in_use_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert main(["launch", "--head", f"127.0.0.1:{server.getsockname()[1]}"]) == 2
    assert "must be a free port" in capsys.readouterr().err
