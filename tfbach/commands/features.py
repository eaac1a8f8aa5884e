"""`features`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfbach.cohort.reading import read_cohort
from tfbach.config import resolve
from tfbach.errors import wrong_call

if TYPE_CHECKING:
    from tfbach.extraction.features import Features


def features(data: str | Path, out: str | Path | None = None, **options: Any) -> Features:
    """Fills the cache with a cohort's features. Samples that fail are listed in the result.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: A new HDF5 file to write the features to as well.
        **options: Settings, a `config` file and a `preset`.
    """
    settings = resolve(**options)
    if out is not None and Path(out).exists():
        raise wrong_call(f"{out}: exists, and tfbach overwrites nothing. Choose another --out.")
    cohort = read_cohort(data, settings)

    from tfbach.extraction.engine import keras_engine
    from tfbach.extraction.extract import extract
    from tfbach.extraction.features import Features
    from tfbach.models.encoders.catalogue import build_encoder
    from tfbach.models.hardware import resolve_precision

    precision = resolve_precision(settings.precision)
    settings = settings.replace(scale=cohort.scale(settings.scale), precision=precision)
    engine = keras_engine(build_encoder(settings), precision)
    grids, problems = extract(cohort.samples, settings.scale, engine)
    failed = cohort.failures() + problems
    result = Features(cohort, settings, {s.id: grid for s, grid in grids}, tuple(failed))
    if out is not None:
        result.save(Path(out))
    return result
