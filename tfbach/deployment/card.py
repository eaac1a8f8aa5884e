"""An export's model card."""

from tfbach.runs.record import ModelCard
from tfbach.runs.run import Run

_FIGURES = ("n", "accuracy", "balanced_accuracy", "auc", "intervals", "per_class", "split")


def model_card(run: Run, precision: str, limits: list[str]) -> ModelCard:
    """Returns the card of a run, with the limits of its format after those of every model."""
    scale, record = run.settings.scale, run.record
    return ModelCard(
        classes=run.classes,
        scale=scale,
        width=record.width,
        precision=precision,
        settings=run.settings.model_dump(exclude_none=True, exclude={"patient_pattern"}),
        data={"fingerprint": record.data, "samples": record.samples, "model": record.model_sha256},
        metrics={name: run.metrics[name] for name in _FIGURES},
        limits=[
            "Research software, not a medical device.",
            "Every image is given one of the classes, even if it shows no tissue.",
            "Accuracy on other patients, stains and scanners may be far below these figures.",
            f"Images must be at {scale:g} µm/px, or be resampled to it."
            if scale
            else "The training images had no pixel size. Images must have their magnification.",
            *limits,
        ],
    )
