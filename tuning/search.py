"""Runs a search from Python.

python tuning/search.py DATA OUT TRAININGS
"""

import sys
from pathlib import Path

import tfbach

data, out, trainings = sys.argv[1:]
tfbach.show_progress()
space = Path(__file__).with_name("ranges.toml")
run = tfbach.tune(data, out, space=space, search="bayesian", trials=int(trainings))
print(run.trials.sort_values("val_accuracy", ascending=False).to_string(index=False))
print(run)
