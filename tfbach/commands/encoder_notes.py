"""What a command says about its encoders before it downloads or runs them."""

import logging
from collections.abc import Sequence

import psutil

from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.downloads import UnavailableError, only_looking
from tfbach.imaging.grids import tilings_of
from tfbach.models.encoders import costs
from tfbach.models.encoders.catalogue import catalogued, find_entry, is_folder
from tfbach.models.encoders.on_hub import OnHub, VitSize
from tfbach.models.hardware import grow_gpu_memory
from tfbach.models.heads.catalogue import head_named

log = logging.getLogger(__name__)


def announce_encoders(settings: Settings, samples: Sequence[Sample] = ()) -> None:
    """Logs which folders are copies of known encoders, and what large encoders will take.

    Args:
        settings: If there are samples, complete and with this machine's precision.
        samples: Those that will be encoded.
    """
    if settings.feature_width:
        return
    for name in settings.encoders:
        if isinstance(known := catalogued(name), OnHub) and is_folder(name):
            log.warning(
                "%s: taken for a copy of %s, whose input, tokens and licence (%s) apply. If it is "
                "another model, copy its files to a folder with another name.",
                *(name, known.repository, known.licence),
            )
    sizes = {name: size for name in settings.encoders if (size := costs.vit_size(name))}
    weights = sum(4 * size.parameters for size in sizes.values())
    if not costs.is_large(weights):
        return
    sides = {name: _side_if_here(name, settings) for name in sizes}
    absent = sum(4 * sizes[name].parameters for name in sizes if not sides[name])
    needed, total = costs.memory_bytes(weights), psutil.virtual_memory().total
    sentences = [
        f"{', '.join(sizes)}: {_gigabytes(weights)} of weights, which each run and export holds.",
        f"{_gigabytes(absent)} will be downloaded." if absent else "",
        f"`train`, `predict` and `export` need about {_gigabytes(needed)} of memory, and "
        f"this machine has {_gigabytes(total)}.",
        "Choose a smaller encoder, such as hibou-b or phikon." if needed > total else "",
        _time_sentence(settings, samples, sizes, sides) if samples else "",
        "Training the encoder itself takes more memory, and longer than that in each epoch."
        if settings.fine_tune or head_named(settings.head).fitting == "patches"
        else "",
    ]
    log.warning("%s", " ".join(filter(None, sentences)))


def _side_if_here(name: str, settings: Settings) -> int | None:
    """Returns the side of an encoder's input, or None if its weights are yet to be downloaded."""
    try:
        with only_looking():
            entry = find_entry(name, settings)
            return entry.size if entry.fetch and entry.fetch() else None
    except UnavailableError:
        return None


def _time_sentence(
    settings: Settings,
    samples: Sequence[Sample],
    sizes: dict[str, VitSize],
    sides: dict[str, int | None],
) -> str:
    grow_gpu_memory()
    patches = sum(len(s.grid(tiling)) for tiling in tilings_of(settings) for s in samples)
    patches *= settings.orientations + settings.stain_copies
    usual = settings.encoder_size or 224  # The side of every large encoder in the catalogue.
    seconds = patches * sum(
        costs.patch_seconds(size, sides[name] or usual, settings.precision)
        for name, size in sizes.items()
    )
    minutes = round(seconds / 60)
    duration = f"{minutes / 60:,.0f} hours" if minutes >= 120 else f"{minutes} minutes"
    return (
        f"Encoding {patches:,} patches will take about {duration if minutes > 1 else 'a minute'} "
        "here, less for any that are in the cache."
    )


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"
