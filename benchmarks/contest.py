"""Times contestants in turns, each in a process of its own, since a machine's speed drifts."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import Any, NamedTuple

_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Contestant(NamedTuple):
    """A function of `benchmarks.contestants`, as `module.function`, and the Python that runs it."""

    function: str
    arguments: dict[str, Any]
    python: str = sys.executable


def race(contestants: dict[str, Contestant], rounds: int) -> dict[str, list[float]]:
    """Returns each contestant's seconds in each round. Setting up and warming up are not timed."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    with ExitStack() as stack:
        workers = {}
        for name, (function, arguments, python) in contestants.items():
            command = [python, "-m", "benchmarks.contest", function, json.dumps(arguments)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            workers[name] = stack.enter_context(subprocess.Popen(command, bufsize=1, **pipes))
            if not workers[name].stdout.readline():
                sys.exit(f"{name} did not start.")
        for turn in range(rounds):
            for name, worker in workers.items():
                print(turn, file=worker.stdin)
                seconds[name].append(float(worker.stdout.readline()))
    return seconds


def show(title: str, seconds: dict[str, list[float]], summary: Any = statistics.median) -> None:
    """Prints each contestant's time, and its ratio to the first's."""
    first = summary(next(iter(seconds.values())))
    print(f"\n{title}")
    for name, times in seconds.items():
        spread = f"rounds from {min(times):.3f} to {max(times):.3f} s"
        ratio = summary(times) / first
        print(f"  {name:<32} {summary(times):9.3f} s {ratio:6.2f}×   {spread}", flush=True)


def report(title: str, seconds: float, gigabytes: float) -> None:
    """Prints what `measure` returned."""
    print(f"{title}: {seconds:.2f} s, peak memory {gigabytes:.2f} GB", flush=True)


def measure(*command: object) -> tuple[float, float]:
    """Runs a command, and returns its seconds and its peak resident memory in GB."""
    # Through a small process, as a child's peak counts that of the process it was forked from.
    seconds, kilobytes = subprocess.check_output(
        [sys.executable, "-c", _WATCH, *map(str, command)]
    ).split()
    return float(seconds), int(kilobytes) * 1024 / 1e9


def _serve(function: str, arguments: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a contestant prints stays out of the answers.
    module, name = function.split(".")
    setup = getattr(importlib.import_module(f"benchmarks.contestants.{module}"), name)
    work = setup(**json.loads(arguments))
    print("ready", file=answers)
    for turn in sys.stdin:
        start = time.perf_counter()
        work(int(turn))
        print(time.perf_counter() - start, file=answers)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
