"""`tune`, and `hypermodel` for other tuners."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, get_args

from tfbach.commands.planning import make_plan, read_for_training
from tfbach.commands.settings import checked_sources, with_cohort
from tfbach.config import lists_settings
from tfbach.errors import wrong_call
from tfbach.models.heads.catalogue import HEADS
from tfbach.runs.folder import TRACKING, UNFINISHED
from tfbach.runs.run import Run
from tfbach.runs.tracking import Tracker
from tfbach.setting_groups import TrainSettings
from tfbach.training.plan import Plan
from tfbach.training.search import distributed
from tfbach.training.search.space import Space, listed_values, read_space

if TYPE_CHECKING:
    from tfbach.training.search.hypermodel import HyperModel

Algorithm = Literal["grid", "random", "bayesian", "hyperband"]
SpaceSource = str | Path | Mapping[str, Any] | None


@lists_settings
def tune(
    data: str | Path,
    out: str | Path,
    *,
    space: SpaceSource = None,
    search: Algorithm = "grid",
    trials: int | None = None,
    **settings: Unpack[TrainSettings],
) -> Run | None:
    """Ranks settings on validation data, and leaves the winner, tested once, as an ordinary run.

    Under keras-tuner's environment variables it is a chief or a worker. A worker returns None.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: The run's folder. An unfinished search in it goes on.
        space: A TOML file or a mapping, from settings to lists or ranges. By default the head's
            own, such as the paper's grid, less any setting that is given as an option.
        search: The keras-tuner algorithm.
        trials: The most trainings: 20 by default for random and Bayesian search.

    Example:
        >>> space = {"penalty": [0.01, 0.1]}
        >>> len(tfbach.tune("cohort.csv", "runs/search", space=space, head="linear").trials)
        2
    """
    if search not in get_args(Algorithm):
        raise wrong_call(
            f"Unknown search {search!r}. Choose from {', '.join(get_args(Algorithm))}."
        )
    if trials is not None and (trials < 1 or search == "hyperband"):
        raise wrong_call("--trials must be 1 or more, and Hyperband's budget is set by --epochs.")
    is_worker = distributed.role() == "worker"
    plan, varied = _plan("tune", data, None if is_worker else out, space, settings)
    from tfbach.extraction.encoding import Encoding
    from tfbach.training.folds import refit
    from tfbach.training.pipeline import finish_run, open_run
    from tfbach.training.search.tuner import Search

    names = listed_values(varied, "encoder", plan.settings.encoder)
    encoders = [key for n in names for key in Encoding(plan.settings.replace(encoder=n)).identity]
    job = plan.job(encoders) | {"its space": repr(varied), "search": search, "trials": trials}
    if is_worker:
        if joined := distributed.join_chief(replace(plan, out=Path(out)), job):
            work = joined.out / UNFINISHED
            tracker = Tracker(joined.out, work / TRACKING, enabled=plan.settings.track)
            Search(joined, varied, work, tracker).run(search, trials)
        return None
    with open_run(plan.out, job, plan.cohort, plan.settings) as (work, tracker):
        searching = Search(plan, varied, work, tracker)
        searching.run(search, trials)
        model, note = searching.winner()
        finish_run([refit(model)], [note])
    return Run(plan.out)


@lists_settings
def hypermodel(
    data: str | Path, space: SpaceSource = None, **settings: Unpack[TrainSettings]
) -> HyperModel:
    """Encodes and splits a cohort as `tune` does, and returns a HyperModel for any keras-tuner.

    Example:
        >>> import keras_tuner
        >>> model = tfbach.hypermodel("cohort.csv", {"dropout": [0.4, 0.6]}, units=4, epochs=1)
        >>> tuner = keras_tuner.GridSearch(model, "val_loss", directory="tuner")
        >>> [each.name for each in tuner.oracle.get_space().space]
        ['dropout']
    """
    plan, varied = _plan("hypermodel", data, None, space, settings)
    from tfbach.training.search.hypermodel import HyperModel

    return HyperModel(plan, varied)


def _plan(
    call: str,
    data: str | Path,
    out: str | Path | None,
    space: SpaceSource,
    given: Mapping[str, Any],
) -> tuple[Plan, Space]:
    sources = checked_sources(call, given, list(HEADS))
    if "head" in sources.options:  # Otherwise the head, and so its space, depends on the cohort.
        read_space(space, sources.options, sources.settings())
    cohort = read_for_training(data, out, sources)
    varied = read_space(space, sources.options, settings := with_cohort(sources, cohort).settings())
    heads = listed_values(varied, "head", settings.head)
    return make_plan("tune", cohort, out, sources, heads=heads), varied
