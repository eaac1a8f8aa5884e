"""Completes and checks the samples that are whole slides or feature files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np

from tfbach import progress
from tfbach.cohort.kinds.patient import PatientSample
from tfbach.cohort.kinds.slide import SlideSample
from tfbach.cohort.names import folded, gathered
from tfbach.cohort.reading.entries import Findings
from tfbach.cohort.reading.probes import THREADS
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.groups import in_order
from tfbach.errors import TfbachError
from tfbach.files import aside, cache_folder, digest_of
from tfbach.imaging.feature_files import FeatureSource
from tfbach.imaging.tissue import tissue_mask
from tfbach.phrases import counted, some

# Raise this after any change to how tissue is found.
MASK_VERSION = 1
LONGEST_SLIDE_MM = 250


def masks_folder() -> Path:
    """Returns the part of the cache that holds slides' tissue masks."""
    return cache_folder() / "tissue"


def with_tissue(samples: Sequence[Sample], findings: Findings) -> list[Sample]:
    """Gives each whole slide its tissue mask. A slide with no tissue is a fault."""
    slides = [sample for sample in samples if isinstance(sample, SlideSample)]
    if not slides:
        return list(samples)
    found: dict[int, Sample | None] = {}
    pool = ThreadPoolExecutor(max(1, THREADS // 2))
    try:
        with progress.task("Finding tissue", len(slides)) as advance:
            for slide, future in [(slide, pool.submit(_mask, slide)) for slide in slides]:
                try:
                    found[id(slide)] = replace(slide, mask=future.result())
                except TfbachError as error:
                    found[id(slide)] = None
                    findings.fault(slide.id, str(error))
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return [done for sample in samples if (done := found.get(id(sample), sample))]


def _mask(slide: SlideSample) -> bytes:
    if (length := max(slide.size) * (slide.mpp or 0) / 1000) > LONGEST_SLIDE_MM:
        raise TfbachError(
            f"{slide.path}: is {length:,.0f} mm long at {slide.mpp:g} µm/px, and a slide may be "
            f"{LONGEST_SLIDE_MM} mm. Check its pixel size and --mpp."
        )
    path = masks_folder() / f"{digest_of([MASK_VERSION, slide.digest, slide.mpp])}.png"
    try:
        mask = imagecodecs.png_decode(file := path.read_bytes())
    except (OSError, ValueError, imagecodecs.PngError):
        check = slide.watch()
        with slide.open() as opened:
            mask = tissue_mask(opened, slide.mpp)[0].astype(np.uint8)
        check()
        file = bytes(imagecodecs.png_encode(mask))
        with suppress(TfbachError), aside(path) as partial:  # The cache only saves time.
            partial.write_bytes(file)
    if not mask.any():
        raise TfbachError(
            f"{slide.path}: no tissue was found. Check that the slide is a brightfield scan with "
            "H&E stain, or leave it out."
        )
    return file


def common_source(samples: Sequence[Sample]) -> FeatureSource | None:
    """Returns what made a cohort's feature files, as the file that says most names it."""
    sources = {s.feature_source for sample in samples for s in sample.members if s.feature_source}
    return max(sources, key=lambda each: (len(each.extractor or ""), str(each)), default=None)


def report_mixed_features(samples: Sequence[Sample], source: Path, findings: Findings) -> None:
    """Reports feature files that cannot be used together, or that stand among pixels."""
    by_source = gathered(samples, lambda sample: sample.feature_source)
    stated = [each for each in by_source if each]
    mixed = any(not a.matches(b) for a in stated for b in stated)
    if mixed or (stated and None in by_source):
        kinds = (
            f"{each or 'pixels'} in {counted(len(held), 'file')} ({some((s.id for s in held), 3)})"
            for each, held in sorted(by_source.items(), key=lambda item: -len(item[1]))[:5]
        )
        findings.fault(
            source,
            f"has files of different widths or extractors: {'; '.join(kinds)}. One model cannot "
            "compare them. Give files of one extractor and one patch size.",
        )


def by_patient(samples: Sequence[Sample], findings: Findings) -> list[Sample]:
    """Joins each patient's slides or feature files. Those of unknown patients stay apart."""
    if others := [sample for sample in samples if not sample.is_bag]:
        findings.fault(
            others[0].id,
            f"is {'an' if others[0].kind == 'image' else 'a'} {others[0].kind}, and --per-patient "
            "joins only whole slides and feature files. Drop the option.",
        )
        return list(samples)
    joined: list[Sample] = [sample for sample in samples if not sample.patient]
    known = gathered((s for s in in_order(samples) if s.patient), lambda s: folded(s.patient or ""))
    for slides in known.values():
        for field, plural in (("label", "labels"), ("part", "parts of the given split")):
            if len({getattr(slide, field) for slide in slides}) > 1:
                stated = some(f"{slide.id}: {getattr(slide, field) or 'none'}" for slide in slides)
                findings.fault(
                    f"patient {slides[0].patient}",
                    f"has slides with different {plural} ({stated}), so they cannot be one sample. "
                    "Give them the same, or drop --per-patient.",
                )
                break
        else:
            joined.append(PatientSample.of(slides))
    return joined
