"""The one place where a command's settings are resolved. Code below a command fills no gap."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.reading.bags import common_source
from tfbach.cohort.sample import BAG_DEFAULTS
from tfbach.config import Settings, Sources, sources_of
from tfbach.errors import wrong_call
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.extraction.engines.catalogue import runtime_named
from tfbach.imaging.feature_files import FeatureSource
from tfbach.models.heads.catalogue import HEADS, head_named, unused_by
from tfbach.runs.results import ranks_of
from tfbach.setting_groups import OF_PIXELS

# The learning rate makes one cycle over all the epochs, so stopping early would cut it short.
_FINE_TUNING: dict[str, Any] = {
    "augment": True,
    "epochs": 20,
    "patience": 0,
    "keep": "last",
    "window": 128,
}
_NEW_LINEAR_HEAD = {"learning_rate": 1e-3}
# A tile has nothing to show at a coarser scale, and no detail for a larger input.
_NOT_FOR_TILES = ("downsamples", "encoder_size")
# A whole view is read larger than the encoder's input, so that random crops of it stay sharp.
_ROOM_FOR_CROPS = 1.4
_PRESET_FOR_BAGS = ("encoder", "split", "folds")

log = logging.getLogger(__name__)


def resolve(call: str, keywords: Mapping[str, Any]) -> Settings:
    """Returns the settings of a call that reads no cohort, or that has not read it yet."""
    return only_used(checked_sources(call, keywords)).settings()


def checked_sources(call: str, keywords: Mapping[str, Any], heads: Sequence[str] = ()) -> Sources:
    """Returns what a call was given. Refuses an option that it would ignore, whatever the cohort.

    Args:
        call: The name of the public call.
        keywords: Its `**settings`.
        heads: The heads that it will train, if they are not the setting `head`.
    """
    sources = sources_of(call, keywords)
    if "encoder" in sources.options:
        sources.options["encoder"] = _stored(sources.options["encoder"])
    settings = sources.settings()
    runtime_named(settings.engine)
    is_settled = heads or "head" in sources.file | sources.options
    heads = heads or [settings.head]
    unused = unused_by(*heads, fine_tune=settings.fine_tune)
    if not is_settled:
        unused &= unused_by(str(BAG_DEFAULTS["head"]))
    _refuse_unused([name for name in sources.options if name in unused], heads, settings.fine_tune)
    return sources


def only_used(sources: Sources, heads: Sequence[str] = ()) -> Sources:
    """Drops the settings that the head does not use, and refuses any that was given as an option.

    A preset or a config file may hold such settings, as every stored run's does.
    """
    settings = sources.settings()
    heads = heads or [settings.head]
    unused = unused_by(*heads, fine_tune=settings.fine_tune)
    if idle := [name for name in sources.options if name in unused]:
        _refuse_unused(idle, heads, settings.fine_tune)
        log.warning("%s %s.", _not_using(heads, settings.fine_tune), ", ".join(idle))
    return Sources._make({n: v for n, v in each.items() if n not in unused} for each in sources)


def with_cohort(sources: Sources, cohort: Cohort) -> Sources:
    """Returns a call's sources with the defaults that depend on its cohort filled in."""
    # Where kinds are mixed, the slides' defaults win, since their long sequences dominate.
    kind = max(cohort.samples, key=lambda sample: (sample.is_bag, sample.on_slide), default=None)
    defaults = {"scale": cohort.tiling.scale, "patch_size": cohort.tiling.patch}
    defaults |= kind.defaults if kind else {}
    preset, source = dict(sources.preset), common_source(cohort.samples)
    if kind and kind.is_bag:  # The rest of a preset's recipe is made for photos.
        preset = {name: value for name, value in preset.items() if name in _PRESET_FOR_BAGS}
    elif _has_single_patches(cohort):
        preset = {name: value for name, value in preset.items() if name not in _NOT_FOR_TILES}
    if (stated := sources._replace(preset=defaults | preset).settings()).fine_tune:
        defaults |= _FINE_TUNING | (
            _NEW_LINEAR_HEAD if head_named(stated.head).fitting == "solver" else {}
        )
        if stated.factors == ("whole",) and stated.encoder_size:
            defaults["patch_size"] = round(_ROOM_FOR_CROPS * stated.encoder_size)
    defaults |= {"patience": 0} if stated.refit else {}
    sources = sources._replace(preset=defaults | preset)
    if source:
        return _for_feature_files(sources, source)
    found = {"whole_slides": bool(kind and kind.is_bag), "feature_width": None, "extractor": None}
    return sources._replace(options=sources.options | found)


def completed(sources: Sources, cohort: Cohort, heads: Sequence[str] = ()) -> Settings:
    """Returns a call's complete settings for its cohort. `heads` is as in `checked_sources`."""
    settings = only_used(with_cohort(sources, cohort), heads).settings()
    # Wrong class names are refused now, and not when training has ended.
    ranks_of(settings, cohort.classes, OperatingPoint.asked(settings, cohort.classes))
    if settings.whole_slides and "whole" in settings.factors:
        raise wrong_call(
            "The view `whole` would shrink a whole slide, with its glass, to one patch. Drop it "
            "from --downsamples."
        )
    return settings


def _for_feature_files(sources: Sources, source: FeatureSource) -> Sources:
    if given := [name for name in sources.options if name in OF_PIXELS]:
        raise wrong_call(
            f"Feature files are encoded already, so {given[0]} has no effect. Drop it."
        )
    stated = sources.settings()
    if not source.matches(FeatureSource(stated.feature_width or source.width, stated.extractor)):
        raise wrong_call(
            f"The feature files have {source}, which is not what the settings feature_width and "
            "extractor state. Correct or drop those."
        )
    found = {"feature_width": source.width, "extractor": stated.extractor or source.extractor}
    kept = Sources._make({n: v for n, v in each.items() if n not in OF_PIXELS} for each in sources)
    return kept._replace(options=kept.options | found)


def for_this_machine(settings: Settings) -> Settings:
    """Resolves a precision of "auto". This imports TensorFlow, so cheaper checks come first."""
    from tfbach.models.hardware import resolve_precision

    return settings.replace(precision=resolve_precision(settings.precision))


def _has_single_patches(cohort: Cohort) -> bool:
    """Tells whether most samples are one patch."""
    single = sum(len(sample.grid(cohort.tiling)) == 1 for sample in cohort.samples)
    return 2 * single > len(cohort.samples)


def _refuse_unused(names: Sequence[str], heads: Sequence[str], fine_tune: bool) -> None:
    compared_with = [other for head in heads if (other := head_named(head).control_of)]
    for name in names:
        if name in unused_by(*compared_with, fine_tune=fine_tune):
            users = [other for other, head in HEADS.items() if name in head.settings(fine_tune)]
            other = f"choose a head that does: {', '.join(users)}"
            if not users:
                other = "drop fine_tune" if fine_tune else "add fine_tune"
            subject = _not_using(heads, fine_tune)
            raise wrong_call(f"{subject} the setting {name}. Drop it, or {other}.")


def _not_using(heads: Sequence[str], fine_tune: bool) -> str:
    return f"The head {' or '.join(heads)}{' with fine_tune' * fine_tune} does not use"


def _stored(encoder: Any) -> Any:
    """Settings are plain data, so a Keras model is saved to a file and named by that."""
    if isinstance(encoder, list | tuple):
        return list(map(_stored, encoder))
    if not hasattr(encoder, "save"):
        return encoder
    from tfbach.models.encoders.keras_file import store_encoder

    return store_encoder(encoder)
