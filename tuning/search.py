"""Runs a search from Python.

python tuning/search.py DATA OUT
"""

import sys
from pathlib import Path

import tfbach

data, out = sys.argv[1:]
tfbach.show_progress()
run = tfbach.tune(data, out, space=Path(__file__).with_name("ranges.toml"), search="bayesian")
print(run.trials.sort_values("val_accuracy", ascending=False).to_string(index=False))
print(run)
