"""What the benchmarks share: jobs in processes of their own, rounds, and the table of ratios."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


@dataclass
class Measured:
    wall: float  # seconds from launch to exit
    peak: float  # bytes
    result: dict  # the last line printed, where that is JSON

    @property
    def seconds(self):
        """Of the job alone, without loading."""
        return self.result["seconds"]

    @property
    def rate(self):
        return self.result["n"] / self.seconds


def measure(*command):
    start = time.perf_counter()
    environment = os.environ | {"HF_HUB_VERBOSITY": "error", "TQDM_DISABLE": "1", "PYTHONWARNINGS": "ignore"}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    last = output.strip().rpartition("\n")[2]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(time.perf_counter() - start, peak, json.loads(last) if last.startswith("{") else {})


def job(name, **arguments):
    """One of the functions of jobs.py."""
    return measure(sys.executable, HERE / "jobs.py", name, json.dumps(arguments, default=str))


def maslov(*arguments):
    return measure(sys.executable, "-m", "maslov", *arguments)


def peer_python():
    """One that has TransformerLens, in a virtual environment that is made on first use."""
    home = HERE.parent / ".venv-peer"
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "-q", "torch==2.13.0", "transformer-lens==4.5.*"], check=True)
        (home / "ready").touch()
    return home / "bin/python"


class Ratios:
    """Each round measures both sides of a ratio one after the other; the table gives the median and range."""

    def __init__(self):
        self._rows = {}

    def add(self, what, value, target, basis=""):
        self._rows.setdefault((what, target), []).append((value, basis))
        print(f"{what}: {value:.3g} ({basis})", file=sys.stderr, flush=True)

    def show(self):
        print("| What | Median | Range | Target | Met | The median round |\n|---|---|---|---|---|---|")
        for (what, target), rounds in self._rows.items():
            values = sorted(value for value, _ in rounds)
            median, basis = statistics.median(values), sorted(rounds)[len(rounds) // 2][1]
            bound = float(target.split()[-1])
            met = median <= bound if target.startswith("at most") else median >= bound
            spread = f"{values[0]:.3g} to {values[-1]:.3g}" if len(values) > 1 else "one round"
            print(f"| {what} | {median:.3g} | {spread} | {target} | {'yes' if met else 'NO'} | {basis} |")
