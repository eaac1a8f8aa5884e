"""Fills in the pixel sizes that files do not state, and reports those that stay unknown."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.pairing import is_slide_file
from tfbach.cohort.sample import Sample
from tfbach.phrases import counted, some


def with_pixel_sizes(
    samples: Sequence[Sample], entries: Sequence[Entry], given: float | None, findings: Findings
) -> list[Sample]:
    """Fills each missing pixel size with `given`, or else with the published one.

    A slide left with none is a fault, and is left out. A plain image may have none.
    """
    published = {entry.path: entry.published_mpp for entry in entries if entry.published_mpp}
    slide = cache(is_slide_file)
    kept = []
    for sample in samples:
        if not sample.mpp and (mpp := given or published.get(sample.path)):
            sample = replace(sample, mpp=mpp)
        if sample.mpp or not _needs_pixel_size(sample, slide):
            kept.append(sample)
        else:
            findings.fault(
                sample.file_id,
                "states no believable pixel size. Give it in µm with --mpp (about 0.5 at 20×, 0.25 "
                "at 40×), or in the manifest's mpp column.",
            )
    return kept


def _needs_pixel_size(sample: Sample, is_slide: Callable[[Path], bool]) -> bool:
    if sample.is_bag:
        return not sample.feature_source
    return sample.on_slide and is_slide(sample.path)


def report_missing_pixel_sizes(samples: Sequence[Sample], source: Path, findings: Findings) -> None:
    """Reports the images with no pixel size, if others have one."""
    missing = [sample.id for sample in samples if not sample.mpp]
    if 0 < len(missing) < len(samples):
        findings.note(
            source,
            f"no pixel size is known for {counted(len(missing), 'image')} ({some(missing)}), "
            "which will be taken to be at the model's scale. If that is wrong, give --mpp.",
        )
