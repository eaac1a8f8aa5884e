"""Checks that decode pixels: for damage, and for one picture that was saved in two files."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tfbach import progress
from tfbach.cache_tables import FAULTS, cache_table
from tfbach.cohort.names import gathered
from tfbach.cohort.reading.blank_tiles import is_blank
from tfbach.cohort.reading.entries import Findings
from tfbach.cohort.reading.probes import THREADS
from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError
from tfbach.imaging.grids import Tiling
from tfbach.phrases import some

_REMEMBERED = "pixels-1.sqlite", "pixels (content TEXT PRIMARY KEY, digest TEXT)"


def decodable(samples: Sequence[Sample], tiling: Tiling, findings: Findings) -> list[Sample]:
    """Returns the samples that decode. Reports the rest, and equal pixels in unequal files."""
    pixels = _pixel_digests(samples, tiling, findings)
    _report_equal(samples, pixels, findings)
    return [sample for sample in samples if sample.id in pixels]


def report_converted(samples: Sequence[Sample], tiling: Tiling, findings: Findings) -> None:
    """Reports an image that is there in two formats, such as a TIFF and its copy as PNG.

    Only images of a size that occurs with several suffixes are decoded, and each only once.
    """
    by_size = gathered([s for s in samples if s.kind == "image"], lambda sample: sample.size)
    mixed = (same for same in by_size.values() if len({s.path.suffix.lower() for s in same}) > 1)
    if not (suspects := [sample for same in mixed for sample in same]):
        return
    pixels = {}
    with suppress(*FAULTS), cache_table(*_REMEMBERED) as database:
        known = dict(database.execute("SELECT content, digest FROM pixels"))
        pixels = {s.id: known[s.content] for s in suspects if s.content in known}
    fresh = [sample for sample in suspects if sample.id not in pixels]
    pixels |= _pixel_digests(fresh, tiling, findings)
    with suppress(*FAULTS), cache_table(*_REMEMBERED) as database:
        rows = [(sample.content, pixels[sample.id]) for sample in fresh if sample.id in pixels]
        database.executemany("INSERT OR REPLACE INTO pixels VALUES (?, ?)", rows)
    _report_equal(suspects, pixels, findings)


def _report_equal(samples: Sequence[Sample], pixels: dict[str, str], findings: Findings) -> None:
    decoded = [sample for sample in samples if sample.id in pixels]
    for first, *others in gathered(decoded, lambda sample: pixels[sample.id]).values():
        resaved = [sample.id for sample in others if sample.digest != first.digest]
        if resaved and not is_blank(first):
            findings.fault(
                first.id,
                f"has the same pixels as {some(resaved)}. The files differ, so a split could put "
                "these duplicates in both the training and the test data. Keep one.",
            )


def _pixel_digests(samples: Sequence[Sample], tiling: Tiling, findings: Findings) -> dict[str, str]:
    """Returns the digests by id, and reports the samples that do not decode."""
    pixels = {}
    pool = ThreadPoolExecutor(max(1, THREADS // 2))
    try:
        with progress.task("Decoding samples", len(samples)) as advance:
            futures = [pool.submit(_pixel_digest, sample, tiling) for sample in samples]
            for sample, future in zip(samples, futures, strict=True):
                try:
                    pixels[sample.id] = future.result()
                except TfbachError as error:
                    findings.fault(sample.id, str(error))
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return pixels


def _pixel_digest(sample: Sample, tiling: Tiling) -> str:
    digest = hashlib.sha256(sample.content.removeprefix(sample.digest).encode())
    for pixels in sample.decoded(tiling):
        digest.update(repr(pixels.shape).encode() + pixels.tobytes())
    return digest.hexdigest()
