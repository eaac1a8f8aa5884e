"""`features`: encodes a cohort's patches into the cache, and optionally a file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from tfbach.cache_lock import cache_in_use
from tfbach.cohort.cohort import Cohort
from tfbach.cohort.reading.reader import read_cohort
from tfbach.cohort.sample import Sample
from tfbach.commands.planning import holdout_split
from tfbach.commands.settings import checked_sources, completed, for_this_machine
from tfbach.config import Settings, lists_settings
from tfbach.errors import TfbachError, refuse, wrong_call
from tfbach.extraction.engines.catalogue import runtime_named
from tfbach.files import check_new
from tfbach.setting_groups import FeaturesSettings
from tfbach.tables import write_csv

if TYPE_CHECKING:
    from tfbach.extraction.features import Features


@lists_settings
def features(
    data: str | Path,
    out: str | Path | None = None,
    *,
    layout: Literal["trident", "clam", "stamp"] | None = None,
    embeddings: str | Path | None = None,
    **settings: Unpack[FeaturesSettings],
) -> Features:
    """Fills the cache with a cohort's features. Samples that fail are listed in the result.

    Copies with altered stain are cached for training, and are not part of the result.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: A new HDF5 file to write the features to as well.
        layout: Make `out` a folder with a file for each sample, which this tool reads.
        embeddings: A new CSV file with a row for each sample: the mean of its patches' features.

    Example:
        >>> features = tfbach.features("cohort.csv")
        >>> features[features.cohort.samples[0].id].ndim  # Rows, columns and width.
        3
    """
    sources = checked_sources("features", settings)
    check_new(out)
    check_new(embeddings, "--embeddings")
    if layout not in (None, "trident", "clam", "stamp") or (layout and out is None):
        raise wrong_call("--layout is trident, clam or stamp, and needs a new folder as --out.")
    cohort = read_cohort(data, sources.settings().replace(per_patient=False))
    if any(sample.feature_source for sample in cohort.samples):
        raise wrong_call(f"{data}: lists feature files, which are encoded already. Train on it.")
    from tfbach.commands.encoder_notes import announce_encoders
    from tfbach.extraction.distributed import encode_samples
    from tfbach.extraction.encoding import Encoding
    from tfbach.extraction.features import Features
    from tfbach.extraction.grids import JoinedGrid
    from tfbach.extraction.slide_files import write_slide_files

    chosen = for_this_machine(completed(sources, cohort))
    if layout == "stamp" and not chosen.scale:
        raise wrong_call("STAMP's coordinates are in µm, and no pixel size is known. Give --mpp.")
    announce_encoders(chosen, cohort.samples)
    encoding = Encoding(chosen)
    with cache_in_use():
        if runtime_named(chosen.engine).quantize:
            refuse([] if cohort.samples else cohort.problems, "No sample can be read")
            encoding.quantize(_training_samples(cohort, chosen))
        found, problems = encode_samples(cohort.samples, encoding, copies=True)
        grids = {
            s.id: JoinedGrid(tuple(p for p in grid.parts if not p[0].copy)) for s, grid in found
        }
        result = Features(cohort, chosen, grids, tuple(cohort.failures() + problems))
        if out is not None and layout:
            write_slide_files(result, Path(out), layout)
        elif out is not None:
            result.save(Path(out))
        if embeddings is not None:
            write_csv(result.embeddings(), Path(embeddings))
    return result


def _training_samples(cohort: Cohort, settings: Settings) -> Sequence[Sample]:
    """Returns the samples on which `train` would quantise an encoder, so both share features."""
    try:
        return holdout_split(cohort.samples, settings).folds[0].train
    except TfbachError:
        return [sample for sample in cohort.samples if sample.part != "test"] or cohort.samples
