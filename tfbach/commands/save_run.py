"""`save_run`: makes a run of a Keras model that the user trained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.reading.reader import read_cohort
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.folds import Split
from tfbach.cohort.splits.holdout import holdout, split_around
from tfbach.commands.settings import checked_sources, completed, for_this_machine
from tfbach.config import Settings, lists_settings
from tfbach.errors import refuse, wrong_call
from tfbach.runs.folder import check_free
from tfbach.runs.run import Run
from tfbach.setting_groups import SaveRunSettings, keywords_of
from tfbach.training.plan import Plan
from tfbach.training.provenance import datasets_with, origin_of

if TYPE_CHECKING:
    import keras

# The settings with which a data set turns samples into a model's input.
_OF_INPUT = ("scale", "patch_size", "downsamples", "scan", "shuffle_patches")


@lists_settings
def save_run(
    model: keras.Model,
    data: str | Path | Cohort,
    out: str | Path,
    *,
    trained_on: Sequence[Sample] | None = None,
    **settings: Unpack[SaveRunSettings],
) -> Run:
    """Makes an ordinary run of a model that you trained, to predict, evaluate and export with.

    The run is calibrated and tested on samples that the model has not seen, and is checked to
    answer as the model does. The model itself is not changed. Settings that `build_model`,
    `dataset` or `hypermodel` got in this process need not be given again.

    Args:
        model: A whole graph from `build_model`; a head from ragged features to probabilities; or
            what a tuner's `get_best_models` returns for a `hypermodel`.
        data: The cohort, or its folder or manifest.
        out: A new folder for the run.
        trained_on: Every sample that the model was trained or validated on. By default, the
            training and validation parts of `tfbach.split`.

    Example:
        >>> cohort = tfbach.inspect("cohort.csv")
        >>> model = tfbach.build_model(len(cohort.classes), head="mean")
        >>> model.compile("adam", "sparse_categorical_crossentropy")
        >>> samples = tfbach.split(cohort).train
        >>> batches = tfbach.dataset(cohort, samples, shuffle=True)
        >>> history = model.fit(batches, verbose=0, shuffle=False)
        >>> tfbach.save_run(model, cohort, "runs/own", trained_on=samples).settings.head
        'mean'
    """
    check_free(Path(out))
    origin, accepted = origin_of(model), keywords_of("save_run")
    known = {name: value for name, value in origin.settings.items() if name in accepted}
    sources = checked_sources(
        "save_run", settings, [settings.get("head") or known.get("head", "bilstm")]
    )
    sources = sources._replace(file=known | sources.preset | sources.file)
    cohort = data if isinstance(data, Cohort) else read_cohort(data, sources.settings())
    refuse(cohort.problems, "The run has not been saved. Mend or remove these")
    if origin.fold and trained_on is None:
        trained_on = origin.fold.train + origin.fold.validation
    split = _split(cohort, sources.settings(), trained_on)
    if not origin.fold:
        sources = sources._replace(file=sources.file | _input_settings(split))
    chosen = for_this_machine(completed(sources, cohort))
    from tfbach.training.pipeline import finish_run, open_run
    from tfbach.training.user_model import adopt, check_answers

    plan = Plan("save_run", Path(out), cohort, chosen, split, validation_chooses=True)
    with open_run(plan.out, plan.job([]), cohort, chosen) as (work, _):
        adopted = adopt(model, plan, work)
        check_answers(model, adopted)
        finish_run([adopted])
    return Run(plan.out)


def _split(cohort: Cohort, settings: Settings, trained_on: Sequence[Sample] | None) -> Split:
    """Returns the usual split if the model saw just its training side, and else one around it."""
    usual = holdout(cohort.samples, settings, calibration=settings.split != "random")
    (fold,) = usual.folds
    side = {sample.content for sample in fold.train + fold.validation}
    if trained_on is not None:
        seen = {sample.content for sample in trained_on}
        return usual if seen == side else split_around(cohort.samples, trained_on, settings)
    if any(not contents <= side for contents, _ in datasets_with(fold.train)):
        raise wrong_call(
            "A `tfbach.dataset` in this process has mixed training samples with those that the run "
            "would be tested or calibrated on, so the model may have seen them. Give the samples "
            "that it was trained and validated on as trained_on, or the seed of your split."
        )
    method = (
        f"{usual.method} The model is taken to have seen only the training and validation parts."
    )
    return replace(usual, method=method)


def _input_settings(split: Split) -> dict[str, Any]:
    """Returns how the latest data set of training samples cut and ordered their patches."""
    found = datasets_with(split.folds[0].train)
    return {name: value for _, s in found[-1:] for name, value in s.items() if name in _OF_INPUT}
