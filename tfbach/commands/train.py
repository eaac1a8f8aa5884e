"""`train` and `crossval`."""

from pathlib import Path
from typing import Unpack

from tfbach.commands.planning import make_plan, read_for_training
from tfbach.commands.settings import checked_sources
from tfbach.config import lists_settings
from tfbach.runs.run import Run
from tfbach.setting_groups import CrossvalSettings, TrainSettings
from tfbach.training.plan import Plan


@lists_settings
def train(
    data: str | Path, out: str | Path, *, final: bool = False, **settings: Unpack[TrainSettings]
) -> Run:
    """Trains one model, and tests it on samples that it never saw.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: The run's folder. An unfinished run in it goes on.
        final: Keep back no test samples, and claim no test figure.

    Example:
        >>> run = tfbach.train("cohort.csv", "runs/linear", head="linear", penalty=0.03)
        >>> run.metrics["split_kind"]
        'patients'
    """
    sources = checked_sources("train", settings)
    cohort = read_for_training(data, out, sources)
    return run_plan(make_plan("train", cohort, out, sources, final=final))


@lists_settings
def crossval(data: str | Path, out: str | Path, **settings: Unpack[CrossvalSettings]) -> Run:
    """Cross-validates, keeping patients apart. The run's model averages the folds' heads.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: The run's folder. An unfinished run in it goes on from its last finished fold.

    Example:
        >>> tfbach.crossval("cohort.csv", "runs/cv", head="linear", folds=3).metrics["folds"]
        3
    """
    sources = checked_sources("crossval", settings)
    return run_plan(make_plan("crossval", read_for_training(data, out, sources), out, sources))


def run_plan(plan: Plan) -> Run:
    """Trains a plan's folds, and returns the finished run."""
    from tfbach.extraction.encoding import Encoding
    from tfbach.training.pipeline import open_run, train_run

    encoding = Encoding(plan.settings)
    with open_run(plan.out, plan.job(encoding.identity), plan.cohort, plan.settings) as opened:
        train_run(plan, encoding, *opened)
    return Run(plan.out)
