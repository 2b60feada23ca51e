"""Time calib and its peers in turn, as whole processes, and print the ratios of their medians.

This process stays small, because a child's peak memory starts from its parent's.
"""

import argparse
import compileall
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.workloads import SECTIONS

ROOT = Path(__file__).parent.parent
DATA_FILE = re.compile(r"[\w-]+\.(parquet|csv|csv\.gz)|small-files")
LONG_SECONDS = 8
"""A command that takes longer than this is run only once."""


class Bench:
    def __init__(self, arguments, scratch):
        self._arguments, self._scratch = arguments, Path(scratch)
        self._data = arguments.data / f"scale-{arguments.scale:g}-seed-{arguments.seed}"
        self._data.mkdir(parents=True, exist_ok=True)

    def _path(self, word):
        if not DATA_FILE.fullmatch(word):
            return word.replace("OUT/", f"{self._scratch}/")
        if not (self._data / word).exists():
            settings = self._data, self._arguments.scale, self._arguments.seed, word
            subprocess.run([sys.executable, "-m", "bench.data", *map(str, settings)], check=True)
        return str(self._data / word)

    def run(self, command, stdin=""):
        """Seconds and peak megabytes."""
        program, *words = map(self._path, command.split())
        launch = ["calib_cli"] if program == "calib" else ["bench.peers", program]
        (self._scratch / "fresh-state").unlink(missing_ok=True)
        with (
            open(self._path(stdin) if stdin else os.devnull) as given,
            tempfile.TemporaryFile() as errors,
        ):
            began = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", *launch, *words],
                stdin=given,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            if os.waitstatus_to_exitcode(status) not in ((0, 1) if program == "calib" else (0,)):
                errors.seek(0)
                sys.exit(f"{command} failed:\n{errors.read().decode()}")
        return seconds, usage.ru_maxrss / 1024

    def measure(self, workload):
        """For calib and each peer: the median seconds and megabytes, after a run to warm up."""
        if workload.setup:
            self.run(f"calib {workload.setup}")
        commands = [
            (f"calib {workload.command}", workload.stdin),
            *((peer, "") for peer in workload.peers),
        ]
        first = [self.run(*command) for command in commands]
        found = [[cold] if cold[0] > LONG_SECONDS else [] for cold in first]
        for _ in range(self._arguments.runs):
            for command, cold, runs in zip(commands, first, found, strict=True):
                if cold[0] <= LONG_SECONDS:
                    runs.append(self.run(*command))
        return [tuple(map(statistics.median, zip(*runs, strict=True))) for runs in found]


def report(workload, ours, *theirs):
    """Prints a row for each peer. Returns whether every goal was met."""
    met = workload.most_mb is None or ours[1] <= workload.most_mb
    met &= not workload.memory_growth or ours[1] <= workload.memory_growth * theirs[0][1]
    cells = [workload.name, f"{ours[0]:.2f}", f"{ours[1]:,.0f}" + ("" if met else " (over)")]
    for (peer, goal), (seconds, megabytes) in zip(workload.peers.items(), theirs, strict=True):
        ratio = seconds / ours[0]
        verdict = "" if goal is None else f"{goal:.2g}×, {'met' if ratio >= goal else 'MISSED'}"
        met &= goal is None or ratio >= goal
        name = "plain audit" if peer.startswith("calib") else f"`{peer.split()[0]}`"
        row = [
            *cells,
            name,
            f"{seconds:.2f}",
            f"{megabytes:,.0f}",
            f"{ratio:#.2g}×".replace(".×", "×"),
            verdict,
        ]
        print(f"| {' | '.join(row)} |", flush=True)
        cells = [""] * 3
    if not theirs:
        print(f"| {' | '.join(cells)} |", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "filter", nargs="*", help=f"{', '.join(SECTIONS)}, python, or part of a workload's name"
    )
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--data", type=Path, default=ROOT / "bench" / "files", help="where the files are kept"
    )
    arguments = parser.parse_args()
    # Installed packages come with their bytecode; an editable checkout may not.
    compileall.compile_dir(ROOT / "calib_cli", quiet=1)
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, scratch)
        for section, workloads in SECTIONS.items():
            words = arguments.filter or [section]
            if chosen := [
                w for w in workloads if any(word == section or word in w.name for word in words)
            ]:
                header = [section, "seconds", "MB"] + [
                    "peer",
                    "seconds",
                    "MB",
                    "peer ÷ calib",
                    "goal",
                ] * bool(chosen[0].peers)
                print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
                met &= all([report(workload, *bench.measure(workload)) for workload in chosen])  # noqa: C419
        if not arguments.filter or "python" in arguments.filter:
            subprocess.run([sys.executable, "-m", "bench.in_process"], check=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
