"""Stores results in the directory that the documentation includes them from."""

import json
import os
import re
from pathlib import Path
from statistics import mean

RESULTS_DIRECTORY = Path(__file__).parents[1] / "docs" / "results"
SEEDS = (0, 1)


class ScoreCache:
    """The mIoU of each finished run, so that a long benchmark resumes. A key ends with the run's seed."""

    def __init__(self, name):
        self._path = RESULTS_DIRECTORY / f"{name}.json"
        self.scores = json.loads(self._path.read_text())

    def add(self, key, miou):
        self.scores[key] = round(miou, 4)
        self._path.write_text(json.dumps(self.scores, indent=1, sort_keys=True) + "\n")
        print(f"{key} {100 * miou:.1f}", flush=True)

    def format_mean(self, name):
        """Return the mean percentage over the seeds, with a dagger if one is missing."""
        scores = [self.scores[key] for seed in SEEDS if (key := f"{name} {seed}") in self.scores]
        return f"{100 * mean(scores):.1f}" + "†" * (len(scores) < len(SEEDS)) if scores else ""


def write_table(name, header, rows):
    # Importing gluonseg here would pass its start-up settings on to the peers' processes.
    cpu_info = Path("/proc/cpuinfo").read_text()
    processor = re.search(r"model name\s*: (.*)", cpu_info)
    instruction_set = "AVX-512" if "avx512f" in cpu_info else "no AVX-512"
    hardware = f"{os.cpu_count()} cores of {processor[1] if processor else 'a CPU'}"
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)]
    text = "\n".join([*lines, "", f"Measured on {hardware} ({instruction_set}).", ""])
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    (RESULTS_DIRECTORY / f"{name}.md").write_text(text)
    print(text)
