"""`train` and `crossval`."""

from functools import partial
from pathlib import Path
from typing import Any

from tfbach.cohort.splits import cross_validation, holdout
from tfbach.config import resolve
from tfbach.runs.folder import claim
from tfbach.runs.run import Run
from tfbach.training.plan import Plan, make_plan
from tfbach.training.tracking import Tracker


def train(data: str | Path, out: str | Path, *, final: bool = False, **options: Any) -> Run:
    """Trains one model, and tests it on samples that it never saw.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: The run's folder. An unfinished run in it goes on.
        final: Keep back validation data only, and claim no test figure.
        **options: Settings, a `config` file and a `preset`.
    """
    return _carry_out(
        make_plan("train", data, out, resolve(**options), partial(holdout, final=final))
    )


def crossval(data: str | Path, out: str | Path, **options: Any) -> Run:
    """Cross-validates. The run's model averages the folds' heads on one encoder.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: The run's folder. An unfinished run in it goes on from its last finished fold.
        **options: Settings such as `folds`, `repeats` and `group`, a `config` file and a `preset`.
    """
    return _carry_out(make_plan("crossval", data, out, resolve(**options), cross_validation))


def _carry_out(plan: Plan) -> Run:
    from tfbach.training.folds import train_folds
    from tfbach.training.outcome import write_run
    from tfbach.training.study import encode_plan, with_precision

    plan = with_precision(plan)
    with claim(plan.out, plan.job()) as work:
        write_run(plan, *train_folds(encode_plan(plan), work))
    run = Run(plan.out)
    Tracker(plan.out).log_run(run)
    return run
