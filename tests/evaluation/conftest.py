import numpy as np
import pandas as pd
import pytest

from tfbach.evaluation.metrics import compute_metrics
from tfbach.evaluation.predictions import prediction_table
from tfbach.evaluation.report import render_report, report_figures

BACH = ("Benign", "InSitu", "Invasive", "Normal")


@pytest.fixture(scope="session")
def make_scored():
    """Builds a table of noisy predictions, with patients of uneven size and many tied scores."""

    def make(classes=BACH, n=120, folds=1, skill=1.5, seed=0, present=None, **columns):
        random = np.random.default_rng(seed)
        truth = np.arange(n) % (present or len(classes))
        logits = random.normal(size=(n, len(classes))) + skill * np.eye(len(classes))[truth]
        odds = np.exp(logits.round())
        patients = random.integers(max(1, n // 4), size=n)
        table = prediction_table(
            [f"images/{i:03}.png" for i in range(n)],
            odds / odds.sum(axis=1, keepdims=True),
            classes,
            [classes[i] for i in truth],
        )
        names = [f"P{patient:02}" for patient in patients]
        defaults = {"patient": names, "unit": names, "site": "", "fold": patients % folds + 1}
        return table.assign(**defaults | {"repeat": 1, "patches": 48, "region": False} | columns)

    return make


@pytest.fixture(scope="session")
def history():
    epochs = np.arange(1, 9)
    curves = {"loss": 1 / epochs, "accuracy": 1 - 0.6 / epochs}
    validation = {"val_loss": 0.4 + 1 / epochs, "val_accuracy": 0.8 - 0.5 / epochs}
    return pd.DataFrame({"fold": 1, "epoch": epochs} | curves | validation)


@pytest.fixture(scope="session")
def render():
    """Scores a table and renders its report. `extra` is added to the metrics."""

    def page(scored, classes=BACH, extra=None, history=None, point=None, **arguments):
        split = {"split": "Made for a test.", "split_kind": "patients"}
        metrics = compute_metrics(scored, classes, point=point) | split | (extra or {})
        defaults = {
            "title": "A run",
            "metrics": metrics,
            "figures": report_figures(metrics, scored, classes, history),
            "settings": {},
            "thumbnail": lambda sample_id: np.full((30, 40, 3), 200, np.uint8),
        }
        return render_report(scored=scored, classes=classes, **defaults | arguments)

    return page
