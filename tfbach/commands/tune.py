"""`tune`, and `hypermodel` for other tuners."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from tfbach.cohort.splits import holdout
from tfbach.config import resolve
from tfbach.errors import wrong_call
from tfbach.runs.folder import TRACKING, claim
from tfbach.runs.run import TRIALS, TRIALS_TABLE, Run
from tfbach.tables import write_csv
from tfbach.training.plan import make_plan
from tfbach.training.space import Space, read_space
from tfbach.training.tracking import Tracker
from tfbach.training.trials import paper_table, trials_frame

if TYPE_CHECKING:
    from tfbach.training.hypermodel import HyperModel

Algorithm = Literal["grid", "random", "bayesian", "hyperband"]
SpaceSource = str | Path | Mapping[str, Any] | None


def tune(
    data: str | Path,
    out: str | Path,
    *,
    space: SpaceSource = None,
    search: Algorithm = "grid",
    trials: int | None = None,
    **options: Any,
) -> Run:
    """Ranks settings on validation data, and leaves the winner, tested once, as an ordinary run.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: The run's folder. An unfinished search in it goes on.
        space: A TOML file or a mapping, from settings to lists or ranges. By default the paper's
            grid, less any setting that is given as an option.
        search: The keras-tuner algorithm.
        trials: The most trainings: 20 by default for random and Bayesian search.
        **options: Settings, a `config` file and a `preset`.
    """
    if search not in get_args(Algorithm):
        raise wrong_call(
            f"Unknown search {search!r}. Choose from {', '.join(get_args(Algorithm))}."
        )
    if trials is not None and (trials < 1 or search == "hyperband"):
        raise wrong_call("--trials must be 1 or more, and Hyperband's budget is set by --epochs.")
    varied = _space(space, options)
    plan = make_plan("tune", data, out, resolve(**options), holdout)

    from tfbach.models.graph import assemble
    from tfbach.training.folds import restored_head, tested
    from tfbach.training.outcome import write_run
    from tfbach.training.search import Search
    from tfbach.training.study import encode_plan, with_precision

    plan = with_precision(plan)
    job = plan.job() | {"its space": repr(varied), "search": search, "trials": trials}
    with claim(plan.out, job) as work:
        study, tracker = encode_plan(plan), Tracker(plan.out, work / TRACKING)
        tracker.open()
        searching = Search(study, varied, work, tracker)
        winner, fitted = searching.run(search, trials)
        write_csv(trials_frame(searching.trials), plan.out / TRIALS)
        table = paper_table(searching.trials, list(searching.hypermodel.space))
        write_csv(table, plan.out / TRIALS_TABLE)
        plan = replace(plan, settings=plan.settings.replace(**winner.values))
        head = restored_head(study, plan.settings, fitted)
        outcome = tested(study, plan.split.folds[0], head, fitted, plan.settings)
        chosen = ", ".join(f"{name} {value}" for name, value in winner.values.items())
        note = (
            f"The best of {len(searching.trials)} results on validation data ({chosen}). No other "
            "was scored on the test part."
        )
        write_run(plan, assemble(study.encoder, [head]), [outcome], [note])
    run = Run(plan.out)
    tracker.log_run(run)
    return run


def hypermodel(data: str | Path, space: SpaceSource = None, **options: Any) -> HyperModel:
    """Encodes and splits a cohort as `tune` does, and returns a HyperModel for any keras-tuner."""
    varied = _space(space, options)
    plan = make_plan("tune", data, None, resolve(**options), holdout)

    from tfbach.training.hypermodel import HyperModel
    from tfbach.training.study import encode_plan

    return HyperModel(encode_plan(plan), varied)


def _space(space: SpaceSource, options: Mapping[str, Any]) -> Space:
    return read_space(space, {name: value for name, value in options.items() if value is not None})
