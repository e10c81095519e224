"""Times every model family against other libraries. Run it on an idle machine: ``make bench``.

Arguments select tables: ``python -m benchmarks.speed predict train new_sizes``.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from subprocess import PIPE
from typing import NamedTuple

import numpy as np

from benchmarks.results import write_table

# The optimiser's thresholds were never tuned on the last shape of each list. Training crops are square.
SHAPES = {
    "predict": [(1, 480, 480), (1, 360, 480), (1, 192, 256), (1, 371, 305)],
    "train": [(4, 240, 240), (2, 251, 251), (3, 214, 214)],
}
NEW_SHAPES = [(1, height, 500) for height in range(450, 350, -15)]
ROUND_COUNTS = {"predict": 5, "train": 6}
PHASES = ("predict", "train")


class Library(NamedTuple):
    module: str
    arguments: tuple[str, ...] = ()
    """Further arguments of the module's ``create_predictor``."""
    model: str | None = None
    """Its own model, if it does not run ours."""
    variables: tuple[tuple[str, str], ...] = ()


LIBRARIES = {
    "gluonseg": Library("ours"),
    "int8": Library("ours", ("int8",)),
    "int8, merged tokens": Library("ours", ("int8", "merge_tokens")),
    **dict.fromkeys(["torchvision", "PyTorch", "smp", "transformers"], Library("pytorch")),
    "ONNX Runtime": Library("exported", ("onnxruntime",)),
    "OpenVINO": Library("exported", ("openvino",)),
    "OpenVINO, int8": Library("exported", ("openvino", "int8")),
    "YOLO26n-sem in PyTorch": Library("yolo"),
    "YOLO26n-sem in ONNX Runtime": Library("exported", ("onnxruntime",), "yolo"),
    "YOLO26n-sem in OpenVINO": Library("exported", ("openvino",), "yolo"),
    "GluonCV as installed": Library("gluon_cv"),
    "GluonCV, tuned": Library(
        "gluon_cv", variables=(("HYBRIDIZE", "1"), ("OMP_NUM_THREADS", str(os.cpu_count())))
    ),
}
RUNTIMES = ["ONNX Runtime", "OpenVINO"]
# Each case is a model, a phase, the library that runs our side, and its peers.
CASES = [
    *(
        ("detail_dinov2_small", "predict", name, RUNTIMES)
        for name in ("gluonseg", "int8", "int8, merged tokens")
    ),
    ("realtime_mobilenetv4_small", "predict", "gluonseg", ["YOLO26n-sem in PyTorch"]),
    *(("realtime_mobilenetv4_small", "predict", name, [f"YOLO26n-sem in {name}"]) for name in RUNTIMES),
    ("fcn_resnet50", "predict", "gluonseg", ["torchvision", *RUNTIMES, "GluonCV as installed"]),
    ("fcn_resnet50", "predict", "int8", ["torchvision", "OpenVINO, int8"]),
    ("fcn_resnet50", "train", "gluonseg", ["torchvision", "GluonCV as installed", "GluonCV, tuned"]),
    *(
        (model, phase, "gluonseg", [peer])
        for model, peer in {
            "psp_resnet50_v1s": "GluonCV, tuned",
            "deeplab_resnet50": "torchvision",
            "fcn8s_vgg16": "PyTorch",
            "unet_resnet18": "smp",
            "segformer_mit_b0": "transformers",
        }.items()
        for phase in PHASES
    ),
]


def start_worker(name, model, phase):
    library = LIBRARIES[name]
    arguments = [library.module, phase, library.model or model, *library.arguments]
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.worker", *arguments]
    return subprocess.Popen(
        command, env=os.environ | dict(library.variables), stdin=PIPE, stdout=PIPE, text=True
    )


def format_title(model, library_name):
    name = model.removesuffix("_mobilenetv4_small")
    return f"`{name}`" + f", {library_name}" * (library_name != "gluonseg")


def run_round(worker, shape):
    print(json.dumps(shape), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f"{' '.join(worker.args)} failed."))


def run_rounds(workers, shapes):
    """Return a (shapes, workers, 3) array. Workers alternate, because a shared machine's speed drifts."""
    with ExitStack() as stack:
        for worker in workers:
            stack.enter_context(worker)
        return np.array([[run_round(worker, shape) for worker in workers] for shape in shapes])


def measure_steady_state(workers, phase):
    """Return each worker's median seconds per shape after a warm-up round, and its peak GiB at the first."""
    shapes = [shape for shape in SHAPES[phase] for _ in range(ROUND_COUNTS[phase])]
    results = run_rounds(workers, shapes).reshape(len(SHAPES[phase]), -1, len(workers), 3)
    return list(zip(np.median(results[:, 1:, :, 1], axis=1).T, results[0, -1, :, 2], strict=True))


def format_comparison(our_seconds, peer_seconds):
    return f"{our_seconds:.3g} / {peer_seconds:.3g}: **{peer_seconds / our_seconds:.2f}x**"


def compare_steady_state(phase):
    rows = []
    for model, _, ours, peers in (case for case in CASES if case[1] == phase):
        workers = [start_worker(name, model, phase) for name in (ours, *peers)]
        (our_seconds, our_peak), *peer_results = measure_steady_state(workers, phase)
        for peer, (peer_seconds, peer_peak) in zip(peers, peer_results, strict=True):
            cells = map(format_comparison, our_seconds, peer_seconds, strict=True)
            rows.append([format_title(model, ours), peer, *cells, f"{our_peak:.1f} / {peer_peak:.1f}"])
            print(*rows[-1], flush=True)
    sizes = ["x".join(map(str, shape)) for shape in SHAPES[phase]]
    write_table(phase, ["model", "peer", *sizes, "peak GiB"], rows)


def compare_first_calls():
    rows = []
    for model, phase, ours, (peer, *_) in CASES:
        if phase == "predict" and LIBRARIES[peer].module == "pytorch":  # the others have a fixed size
            workers = [start_worker(name, model, phase) for name in (ours, peer)]
            mean_seconds = run_rounds(workers, NEW_SHAPES)[1:, :, 0].mean(axis=0)
            rows.append([format_title(model, ours), peer, format_comparison(*mean_seconds)])
            print(*rows[-1], flush=True)
    write_table("new_sizes", ["model", "peer", "a new size"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.environ["EXPORT_DIRECTORY"] = directory  # the runtimes' workers share each export
        for table in sys.argv[1:] or (*PHASES, "new_sizes"):
            compare_steady_state(table) if table in PHASES else compare_first_calls()
