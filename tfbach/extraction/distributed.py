"""Encodes samples in this process or, given a scheduler, on Dask's workers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tfbach import progress
from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import TfbachError
from tfbach.extraction.cache import CacheFile, features_folder
from tfbach.extraction.cluster import run_on_workers
from tfbach.extraction.encoding import Encoding
from tfbach.extraction.extract import Extracted, extract
from tfbach.imaging.grids import Tiling

TASK_PATCHES = 1024
LEAST_TASKS = 16


def encode_samples(
    samples: Sequence[Sample], encoding: Encoding, copies: bool = False
) -> Extracted:
    """Extracts the samples' features, on the Dask scheduler if the settings name one."""
    if (address := encoding.settings.scheduler) and not encoding.settings.feature_width:
        _on_workers(address, [m for s in samples for m in s.members], encoding, copies)
    # After the workers, this finds every readable sample cached, and lists the others' problems.
    return extract(samples, encoding.views(copies))


def _on_workers(address: str, samples: Sequence[Sample], encoding: Encoding, copies: bool) -> None:
    settings, views, folder = encoding.settings, encoding.views(copies), features_folder()

    def is_cached(sample: Sample) -> bool:
        return all(f.is_intact() for v in views for f in CacheFile.all_of(sample, v, folder))

    lacking = [replace(s, path=s.path.absolute()) for s in samples if not is_cached(s)]
    if not lacking:
        return
    names = [str(Path(n).absolute()) if Path(n).exists() else n for n in settings.encoders]
    shared = (settings.replace(encoder=names).model_dump_json(), tuple(encoding.quantized), copies)
    keys, batches = [view.key for view in views], list(_batches(lacking, views[0].tiling))
    with progress.task("Encoding on the workers", len(lacking)) as advance:
        tasks = [(*shared, keys, batch, folder) for batch in batches]
        for position, failed in run_on_workers(address, _encode, tasks):
            if not all(is_cached(s) for s in batches[position] if s.id not in failed):
                raise TfbachError(
                    f"{folder}: does not show what a worker wrote to it. Set TFBACH_CACHE to a "
                    "folder that all the machines share."
                )
            advance(len(batches[position]))


def _batches(samples: Sequence[Sample], tiling: Tiling) -> Iterator[list[Sample]]:
    sizes = [len(sample.grid(tiling)) for sample in samples]
    most, batch, patches = min(TASK_PATCHES, sum(sizes) / LEAST_TASKS), [], 0
    for sample, size in zip(samples, sizes, strict=True):
        batch.append(sample)
        if (patches := patches + size) >= most:
            yield batch
            batch, patches = [], 0
    if batch:
        yield batch


def _encode(
    settings: str, quantized: tuple, copies: bool, keys: list, samples: list[Sample], folder: Path
) -> set[str]:
    """A worker's task. Returns the ids of the samples that cannot be read."""
    if absent := [s.path for s in samples if not s.path.exists()]:
        raise TfbachError(f"{absent[0]}: a worker cannot see it. Put the data in a shared folder.")
    encoding = _encoding(settings, quantized)
    views = encoding.views(copies)
    if [view.key for view in views] != keys:
        _encoding.cache_clear()
        raise TfbachError(
            f"{encoding.settings.encoder}: a worker has other weights for it. Give every machine "
            "the same files, then give the same command again."
        )
    return {each.path for each in extract(samples, views, folder).problems}


@lru_cache(maxsize=1)
def _encoding(settings: str, quantized: tuple[Path, ...]) -> Encoding:
    return Encoding(Settings.model_validate_json(settings), quantized=quantized)
