"""From a plan to a finished run. `train_run` and `finish_run` read as the steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfbach.cache_lock import cache_in_use
from tfbach.cohort.cohort import Cohort
from tfbach.config import Settings
from tfbach.evaluation.calibration import calibration_for
from tfbach.extraction.encoding import Encoding
from tfbach.runs.folder import TRACKING, claim
from tfbach.runs.run import Run
from tfbach.runs.tracking import Tracker
from tfbach.runs.used_settings import used_settings
from tfbach.training.encoded_cohort import FoldModel, encode_cohort
from tfbach.training.fine_tuning import trains_encoder
from tfbach.training.folds import fine_tune_folds, fit_folds, refit
from tfbach.training.plan import Plan
from tfbach.training.run_writer import write_model, write_tables
from tfbach.training.scoring import answer_test_part, calibration_answers, score_folds


@contextmanager
def open_run(
    out: Path, job: Mapping[str, Any], cohort: Cohort, settings: Settings
) -> Iterator[tuple[Path, Tracker]]:
    """Yields a folder for work that a restart can use, and the MLflow run, which ends with it.

    Args:
        out: The run's folder.
        job: Everything that decides the result.
        cohort: The data.
        settings: `track` is used.
    """
    with claim(out, job) as work, cache_in_use():
        tracker = Tracker(out, work / TRACKING, enabled=settings.track)
        with tracker.running(cohort):
            yield work, tracker
            tracker.log_run(Run(out))


def train_run(plan: Plan, encoding: Encoding, work: Path, tracker: Tracker) -> None:
    """Trains the folds of a plan in the folder `work`, and writes the run."""
    tracker.log_settings(used_settings(plan.command, plan.settings))
    if trains_encoder(plan.settings):
        models = fine_tune_folds(plan, work, tracker.log_epoch)
    else:
        encoded = encode_cohort(plan, encoding)
        models = map(refit, fit_folds(encoded, work, tracker.log_epoch))
    finish_run(models)


def finish_run(models: Iterable[FoldModel], notes: Sequence[str] = ()) -> None:
    """Calibrates and tests each fold's trained model, and writes the run's files.

    Args:
        models: From `train_run`, a search or a user.
        notes: Sentences for the run's summary.
    """
    results = list(map(answer_test_part, models))
    plan = results[0].encoded.plan
    held_out = calibration_answers(results)
    calibration = calibration_for(held_out, plan.settings, plan.classes)
    scored = score_folds(results, calibration)
    write_model(results, calibration)
    write_tables(plan, results, held_out, calibration, scored, notes)
