"""Scores logistic regression on each sample's mean features, on the folds of an earlier run.

python examples/linear_control.py RUN DATA
"""

import sys

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tfbach

run = tfbach.Run.open(sys.argv[1])
features = tfbach.features(sys.argv[2], config=run.folder / "config.toml")
means = pd.DataFrame({name: grid.mean(axis=(0, 1)) for name, grid in features.items()}).T
labels = features.cohort.table().set_index("id")["label"]

right = {"validation": [], "test": []}
for _, fold in run.splits.groupby("fold"):
    ids = fold.groupby("part")["id"].agg(list)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    model.fit(means.loc[ids["train"]], labels[ids["train"]])
    for part, results in right.items():
        results += list(model.predict(means.loc[ids[part]]) == labels[ids[part]])
for part, results in right.items():
    print(f"{part} accuracy {sum(results) / len(results):.3f}")
