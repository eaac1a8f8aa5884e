"""Opens the listed files, and makes a sample of each image, region, slide and feature file."""

from collections.abc import Sequence
from dataclasses import replace

from tfbach import progress
from tfbach.cohort.kinds.features import FeatureSample, grid_of
from tfbach.cohort.kinds.image import ImageSample
from tfbach.cohort.kinds.region import RegionSample
from tfbach.cohort.kinds.slide import SlideSample
from tfbach.cohort.names import gathered
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.probes import File, Probe, probe_files
from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError
from tfbach.imaging.annotations.reader import read_annotations
from tfbach.imaging.feature_files import has_feature_suffix, read_header
from tfbach.imaging.regions import Region, place
from tfbach.imaging.slides import open_slide

NO_ANNOTATIONS = (
    "is a slide with no annotations, and samples here are images or outlined regions. Put an .xml "
    "or .geojson file of the same name beside it, or name one in the manifest's annotations "
    "column. `tfbach map` needs none, and neither does training with --whole-slides."
)


def open_entries(entries: Sequence[Entry], findings: Findings) -> list[Sample]:
    """Returns the samples in the entries' order, with labels and pixel sizes as stated."""
    probes = probe_files(_file(entry) for entry in entries if not _lacks_outlines(entry))
    slides = gathered((entry for entry in entries if entry.annotations), lambda entry: entry.id)
    samples: list[Sample] = []
    with progress.task("Listing samples", len(entries)) as advance:
        for entry in entries:
            advance(1)
            if _lacks_outlines(entry):
                findings.fault(entry.id, NO_ANNOTATIONS)
            elif isinstance(probe := probes[_file(entry)], TfbachError):
                findings.fault(entry.id, str(probe))
            elif entry.as_tissue:
                samples.append(SlideSample.on(_sample(entry, probe)))
            elif has_feature_suffix(entry.path):
                samples += _feature_sample(_sample(entry, probe), findings)
            elif entry.annotations is None:
                samples.append(_sample(entry, probe))
            else:
                whole = _sample(entry, probe)
                for region in regions_of(entry, _prefix(entry, slides[entry.id]), findings):
                    label = entry.label or region.label or entry.fallback_label
                    samples.append(region_sample(whole, region, label))
    return samples


def region_sample(sibling: Sample, region: Region, label: str | None) -> Sample:
    """Returns the sample of a region on the same slide as `sibling`."""
    return RegionSample.on(sibling, id=f"{sibling.file_id}#{region.id}", label=label, region=region)


def _file(entry: Entry) -> File:
    return File(entry.path, entry.as_tissue or entry.annotations is not None)


def _lacks_outlines(entry: Entry) -> bool:
    return entry.whole_slide and not entry.as_tissue


def _feature_sample(file: Sample, findings: Findings) -> list[Sample]:
    try:
        header = read_header(file.path)
    except TfbachError as error:
        findings.fault(file.id, str(error))
        return []
    return [FeatureSample.on(file, source=header.source, patches=grid_of(header))]


def _sample(entry: Entry, probe: Probe) -> Sample:
    return ImageSample(
        id=entry.id,
        path=entry.path,
        digest=probe.digest,
        size=(probe.height, probe.width),
        mpp=entry.mpp or probe.mpp,
        label=entry.label,
        patient=entry.patient,
        site=entry.site,
        part=entry.part,
        stamp=probe.stamp,
        patient_is_guess=entry.patient_is_guess,
    )


def _prefix(entry: Entry, same_slide: Sequence[Entry]) -> str:
    """Returns the prefix of a region's id, needed when its slide has several annotation files."""
    files = {other.annotations for other in same_slide if other.annotations}
    if len(files) == 1 or entry.annotations is None:
        return ""
    for depth in range(1, max(len(file.parts) for file in files)):
        if len({file.parts[-depth:] for file in files}) == len(files):
            return "/".join(entry.annotations.parts[-depth:]) + ":"
    return f"{entry.annotations}:"


def regions_of(entry: Entry, prefix: str, findings: Findings) -> list[Region]:
    """Returns the outlines of an entry's annotation file, placed on its slide."""
    assert entry.annotations is not None
    regions = []
    try:
        with open_slide(entry.path) as slide:
            annotations = read_annotations(entry.annotations, slide)
            for region in annotations.regions:
                try:
                    regions.append(replace(place(region, slide), id=prefix + region.id))
                except TfbachError as error:
                    findings.fault(entry.id, str(error))
    except TfbachError as error:
        findings.fault(entry.annotations.name, str(error))
        return []
    findings.passed_over.update(annotations.passed_over)
    if not annotations.regions:
        findings.note(
            entry.id,
            f"gives no sample, since {entry.annotations.name} outlines no region. Draw polygons, "
            "rectangles or ellipses.",
        )
    return regions
