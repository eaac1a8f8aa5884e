"""The deep check: every pixel that training would read is decoded once."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tfbach import progress
from tfbach.cohort.names import gathered
from tfbach.cohort.reading.blank_tiles import is_blank
from tfbach.cohort.reading.entries import Findings
from tfbach.cohort.reading.probes import THREADS
from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError
from tfbach.imaging.grids import Tiling
from tfbach.phrases import some


def decodable(samples: Sequence[Sample], tiling: Tiling, findings: Findings) -> list[Sample]:
    """Returns the samples that decode. Reports the rest, and equal pixels in unequal files."""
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

    decoded = [sample for sample in samples if sample.id in pixels]
    for first, *others in gathered(decoded, lambda sample: pixels[sample.id]).values():
        resaved = [sample.id for sample in others if sample.digest != first.digest]
        if resaved and not is_blank(first):
            findings.fault(
                first.id,
                f"has the same pixels as {some(resaved)}. The files differ, so a split could put "
                "these duplicates in both the training and the test data. Keep one.",
            )
    return decoded


def _pixel_digest(sample: Sample, tiling: Tiling) -> str:
    digest = hashlib.sha256(sample.content.removeprefix(sample.digest).encode())
    for pixels in sample.decoded(tiling):
        digest.update(repr(pixels.shape).encode() + pixels.tobytes())
    return digest.hexdigest()
