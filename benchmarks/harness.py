"""What the benchmarks share: their inputs, timing, memory and the record of where they ran."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

DCF = [sys.executable, "-m", "dcf"]


def parser(description: str | None) -> argparse.ArgumentParser:
    """Print the header of a run, and give a parser that takes the folder of inputs."""
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], capture_output=True)
    memory = psutil.virtual_memory().total / 1e9
    print(
        f"# commit {commit.stdout.decode().strip()}, {os.cpu_count()} {platform.machine()} cores, "
        f"{memory:.0f} GB, Python {platform.python_version()}"
    )
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("inputs", type=Path, help="has NAME/train.txt and NAME/test.txt")
    return arguments


def public_data() -> Path:
    if not os.environ.get("DCF_DATA"):
        sys.exit("set DCF_DATA to the folder of public data sets")
    return Path(os.environ["DCF_DATA"])


def best_time(function: Callable[[], Any], repeats: int = 3) -> float:
    """Seconds of the quickest call. The first may compile, so it does not count."""
    function()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def sweep_seconds(history: list[dict[str, float]]) -> float:
    """The mean time of a sweep after the first two, which load data and code."""
    skipped = min(2, len(history) - 1)
    return (history[-1]["seconds"] - history[skipped - 1]["seconds"]) / (len(history) - skipped)


class Run(NamedTuple):
    seconds: float
    peak_mb: float  # resident, of the largest process
    total_mb: float  # the sum of all processes' peaks
    output: str


def run(*command: Any) -> Run:
    """Time a whole process and watch its memory and that of its children."""
    peaks: dict[int, int] = {}
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for member in [process, *process.children(recursive=True)]:
                    status = Path(f"/proc/{member.pid}/status").read_text()
                    peaks[member.pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - began
        if process.returncode:
            sys.exit(f"failed: {' '.join(map(str, command))}")
        output.seek(0)
        return Run(seconds, max(peaks.values()) / 1e6, sum(peaks.values()) / 1e6, output.read())


def row(*cells: Any) -> None:
    """Print a row of a Markdown table."""
    texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))
