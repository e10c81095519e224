"""Times whole commands on small and large inputs, with peak memory. Part of ``make bench``."""

import os
import shlex
import subprocess
import sys
import tempfile
import time

from benchmarks.results import write_table

COMMANDS = {
    "`--help`": "--help",
    "`predict`, one photo, from a cold start": "predict one.jpg -o out --overwrite",
    "the same with `fcn_resnet50_voc`": "predict one.jpg -o out --overwrite --weights fcn_resnet50_voc",
    "`predict`, 48 megapixels": "predict 48.jpg -o out --overwrite",
    **{
        f"`predict`, {size} megapixels at full scale, FCN-ResNet-18 of 150 classes": (
            f"predict {size}.jpg -o out --overwrite --tile --weights fcn.params"
        )
        for size in (12, 48)
    },
    **{
        f"`predict`, {count} photos of mixed sizes, `fcn_resnet18_camvid`": (
            f"predict mixed{count} -o out --overwrite --weights fcn_resnet18_camvid"
        )
        for count in (50, 500)
    },
    "`predict`, 500 images of 352x448, `deconv` on ResNet-18": (
        "predict uniform -o out --overwrite --weights deconv.params"
    ),
    **{f"`check`, {count:,} pairs of 500x375": f"check pairs{count}" for count in (1000, 10000)},
    **{
        f"`{command.split()[0]}`, {count:,} of those pairs, `realtime`": command
        for count in (10, 1000)
        for command in (
            f"predict pairs{count}/images -o labels{count} --weights realtime.params",
            f"eval --dataset pairs{count} --split train --val-fraction 0 --weights realtime.params",
            f"score -g pairs{count}/masks -p labels{count}",
        )
    },
    "`export` to ONNX, with its check, `realtime`": "export --weights realtime.params -o realtime.onnx",
    "`export` to ONNX, with its check, `fcn_resnet50_voc`": "export --weights fcn_resnet50_voc -o fcn.onnx",
}


def measure_command(arguments, directory):
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "gluonseg", *shlex.split(arguments)]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"gluonseg {arguments} failed")
    return [f"{time.perf_counter() - start_time:.2f}", f"{usage.ru_maxrss / 2**20:.2f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        # In a subprocess, because a child's peak memory starts at its parent's.
        subprocess.run([sys.executable, "-m", "benchmarks.inputs", directory], check=True)
        rows = [[label, *measure_command(arguments, directory)] for label, arguments in COMMANDS.items()]
    write_table("commands", ["`gluonseg`", "seconds", "peak GiB"], rows)
