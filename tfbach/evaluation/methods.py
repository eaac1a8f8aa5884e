"""A run's method in words, for the report's header and as a paragraph for a paper."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tfbach.evaluation.uncertainty import RESAMPLES
from tfbach.phrases import counted

Values = Mapping[str, Any]

_HEADS = {
    "bilstm": "a bidirectional LSTM of {units} units each way",
    "lstm": "an LSTM of {units} units",
    "fourway": "two bidirectional LSTMs of {units} units each way, along rows and columns",
    "attention": "gated attention pooling of {attention_units} units",
    "linear": "logistic regression on the mean of the patches",
    "mean": "a softmax layer on the mean of the patches",
    "vote": "the majority vote of a patch classifier",
}
_OPTIMIZERS = {"sgdm": "SGD with momentum", "rmsprop": "RMSprop", "adam": "Adam"}
_SCANS = {1: "row by row", 2: "in serpentine order", 3: "in blocks of 2 × 2"}
_SPLITS = {
    "patients": "Data were split by patient.",
    "sites": "Each site was held out in turn.",
    "given": "The split was the one given with the data.",
    "slides": "Data were split by slide, since patients were not all known.",
    "neighbours": "Patients were not all known, so neighbouring files were kept together.",
    "random": "Samples were split at random, so training and test sets could share patients.",
    "external": "The model had not been trained on these samples.",
}


def model_name(settings: Values) -> str:
    """Returns a few words such as `googlenet with the bilstm head`."""
    tuned = "fine-tuned " * bool(settings.get("fine_tune"))
    return f"{tuned}{_encoder(settings)} with the {settings['head']} head"


def methods_paragraph(settings: Values, metrics: Values, classes: Sequence[str]) -> str:
    """Returns a paragraph of methods. It states only settings that the run used."""
    opening = f"Samples were classified as {_either(classes)} with tfbach {version('tfbach')}."
    return " ".join(
        [opening, *_model(settings), *_training(settings), *_testing(settings, metrics)]
    )


def _encoder(settings: Values) -> str:
    if "feature_width" in settings:
        return f"precomputed features ({settings.get('extractor', 'extractor not stated').strip()})"
    return " and ".join(Path(name).name for name in settings["encoder"].split(","))


def _model(settings: Values) -> Iterator[str]:
    if "feature_width" in settings:
        yield f"Each patch had {settings['feature_width']:,} {_encoder(settings)}."
    else:
        part = "The tissue of each slide" if settings.get("whole_slides") else "Each sample"
        scale = f" at {settings['scale']:g} µm per pixel" if "scale" in settings else ""
        views = settings.get("downsamples", "1").replace("whole", "whole sample").split(",")
        reduced = f" (downsampling: {', '.join(views)})" * (views != ["1"])
        stain = ", normalised by Macenko's method" * (settings.get("stain") == "macenko")
        trains = settings.get("fine_tune") or settings["head"] == "vote"
        yield (
            f"{part} was cut into patches of {settings['patch_size']} pixels{scale}{reduced}{stain}"
            f", which a {'fine-tuned' if trains else 'pretrained'} {_encoder(settings)} encoded."
        )
    head = _HEADS.get(settings["head"], "the head {head}")
    head = head.format_map({"units": "some", "attention_units": "some"} | dict(settings))
    head = head.replace(" of some units", "")  # A user's own model states no width.
    order = f", which read them {_SCANS[settings['scan']]}" if "scan" in settings else ""
    joined = " from all slides of a patient" * bool(settings.get("per_patient"))
    yield f"The patches' features{joined} were classified by {head}{order}."
    if settings.get("orientations", 1) > 1:
        yield f"Predictions were averaged over {settings['orientations']} orientations."


def _training(settings: Values) -> Iterator[str]:
    if "penalty" in settings:
        yield f"It had standardised inputs and an L2 penalty of {settings['penalty']:g}."
    if "epochs" not in settings:
        return
    optimizer = _OPTIMIZERS.get(settings.get("optimizer", ""), "AdamW")
    rates = f"a learning rate of {settings['learning_rate']:g}"
    if "encoder_learning_rate" in settings:
        rates += f" ({settings['encoder_learning_rate']:g} for the encoder)"
    dropout = f", dropout of {settings['dropout']:g}" if "dropout" in settings else ""
    length = counted(settings["epochs"], "epoch")
    if patience := settings["patience"]:
        checks = counted(patience, "validation check")
        length = f"up to {length}, stopping after {checks} with no better loss"
    yield (
        f"The model was trained by {optimizer} with {rates}{dropout} and batches of "
        f"{settings['batch_size']}, for {length}."
    )
    if settings["keep"] == "average":
        yield "The weights were averaged over the epochs, with more weight on later epochs."
    elif settings["keep"] == "best" and patience:
        yield "The weights with the lowest validation loss were kept."
    if settings.get("augment"):
        yield "Training images were cropped, flipped, turned and altered in colour at random."
    if (share := settings.get("token_share", 1)) < 1:
        yield f"Any vision transformer saw a random {share:.0%} of its tokens in each step."


def _testing(settings: Values, metrics: Values) -> Iterator[str]:
    if metrics.get("temperatures") != [1]:
        yield "Probabilities were calibrated by temperature scaling on held-out predictions."
    if point := metrics["operating_point"]:
        yield (
            f"A threshold on the probability of {_either(point['classes'])} was set on held-out "
            f"predictions, for a {point['aim']} of {point['stated']:g}."
        )
    if not metrics["n"]:
        yield "No samples were kept back for testing."
        return
    repeats = f", repeated {metrics['repeats']} times" * (metrics["repeats"] > 1)
    folds = metrics["folds"] // metrics["repeats"]
    how = f" by {folds}-fold cross-validation{repeats}" * (folds > 1)
    known = f" ({counted(metrics['patients'], 'known patient')})" * bool(metrics["patients"])
    yield f"The model was tested on {counted(metrics['n'], 'sample')}{known}{how}."
    yield _SPLITS[metrics["split_kind"]]
    units = "groups of related samples" if metrics["without_patient"] else "patients"
    yield (
        f"The 95% confidence intervals come from {RESAMPLES:,} bootstrap resamples of {units}. The "
        f"random seed was {settings['seed']}."
    )


def _either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
