"""Runs the benchmarks: `python -m benchmarks [WORK...]`, or `make bench`. Run nothing beside it."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.works import (
    agreement,
    bags,
    encoding,
    interfaces,
    scaling,
    tiles,
    training,
    workflows,
)

MODULES = (training, encoding, bags, interfaces, scaling, tiles, workflows, agreement)
WORKS = {work.__name__: work for module in MODULES for work in module.WORKS}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of: {', '.join(WORKS)}")
parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' Python")
parser.add_argument("--run", type=Path, help="a run on the patient split, to save training one")
parser.add_argument("--cache", help="a cache that holds BACH, to save encoding it again")
arguments = parser.parse_args()
if unknown := set(arguments.works) - set(WORKS):
    parser.error(f"unknown work: {', '.join(unknown)}")
if not (data := os.environ.get("TFBACH_TEST_DATA")):
    sys.exit("Set TFBACH_TEST_DATA to the folder with data/bach, data/annotations and weights.")

with tempfile.TemporaryDirectory() as scratch:
    os.environ["TFBACH_WEIGHTS"] = str(Path(data, "weights"))
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
    os.environ["TFBACH_CACHE"] = arguments.cache or f"{scratch}/cache"
    bench = Bench(Path(data, "data").resolve(), Path(scratch), arguments.peers, arguments.run)
    for name in arguments.works or WORKS:
        WORKS[name](bench)
