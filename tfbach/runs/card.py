"""A run's model card, which its exports carry."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfbach.config import Settings
from tfbach.models.heads.catalogue import head_named
from tfbach.runs.record import ModelCard
from tfbach.runs.run import Run

_FIGURES = (
    "n",
    "accuracy",
    "balanced_accuracy",
    "auc",
    "intervals",
    "per_class",
    "split",
    "review",
    "operating_point",
)


def model_card(run: Run, precision: str, limits: Sequence[str] = ()) -> ModelCard:
    """Returns the card of a run, with `limits` of the export's format after the general ones."""
    scale, record = run.settings.scale, run.record
    names = [Path(n).name if Path(n).is_absolute() else n for n in run.settings.encoders]
    settings = run.used_settings | {"encoder": run.settings.replace(encoder=names).encoder}
    settings.pop("patient_pattern", None)  # The pattern may contain a patient's id.
    if run.settings.feature_width:
        del settings["encoder"]
    return ModelCard(
        classes=run.classes,
        scale=scale,
        width=record.width * run.settings.orientations,
        grid=record.grid,
        calibration=record.calibration,
        operating_point=record.operating_point,
        precision=precision,
        settings=settings,
        data={"fingerprint": record.data, "samples": record.samples, "model": record.model_sha256},
        metrics={name: run.metrics.get(name) for name in _FIGURES},
        limits=[
            "Research software, not a medical device.",
            "Every image is given one of the classes. Do not use an answer whose `review` is true.",
            *record.calibration.warnings(),
            "Accuracy on other patients, stains and scanners may be far below these figures.",
            *_input_limits(run.settings),
            *limits,
        ],
    )


def _input_limits(settings: Settings) -> Iterator[str]:
    if settings.feature_width:
        extractor = (settings.extractor or "the same extractor as in training").strip()
        yield f"There is no encoder. A patch has {settings.feature_width} features, by {extractor}."
    elif settings.scale:
        yield f"Images must be at {settings.scale:g} µm/px, or be resampled to it."
    else:
        yield "The training images had no pixel size. Images must have their magnification."
    if settings.on_bags:
        order = f", in the order of scan {settings.scan}" * bool(head_named(settings.head).passes)
        yield f"Give `classify` a slide's n patches of tissue{order}, with a grid_shape of [1, n]."
