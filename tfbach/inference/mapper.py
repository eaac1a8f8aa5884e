"""Maps slides, one after another, with one loaded model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tfbach.cohort.kinds.slide import SlideSample
from tfbach.cohort.labels import label_key
from tfbach.cohort.reading.annotation_files import AnnotationFinder
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.pairing import with_annotations
from tfbach.cohort.reading.samples import regions_of
from tfbach.evaluation.patch_map import PatchMap
from tfbach.evaluation.predictions import Answers
from tfbach.imaging.regions import Region
from tfbach.imaging.shapes import Size
from tfbach.inference.mapping import map_by_patches, map_by_windows
from tfbach.inference.predictor import Predictor
from tfbach.inference.slide_map import write_map
from tfbach.models.review import Reviewer

NO_NORMAL = "The model has no Normal class, so healthy tissue too is given one of its classes."
_NORMAL = {label_key(name) for name in ("Normal", "Healthy")}


@dataclass(frozen=True)
class Mapper:
    """A model, and how its maps are made.

    Attributes:
        window: The rows and columns of patches that a model of photos or regions classifies.
        patch_reviewer: For a model of whole slides, what flags single patches.
        measurements: Whether the GeoJSON has each patch's probabilities.
    """

    predictor: Predictor
    window: Size
    patch_reviewer: Reviewer | None
    measurements: bool

    @property
    def warnings(self) -> list[str]:
        """What holds for every map of this model."""
        lacks_normal = _NORMAL.isdisjoint(map(label_key, self.predictor.classes))
        return [NO_NORMAL] * lacks_normal

    def write(self, slide: SlideSample, out: Path, work: Path) -> tuple[list[str], dict[str, Any]]:
        """Writes a slide's map, and returns its notes and its row of the summary."""
        answer = None
        with self.predictor.feature_folder(work) as folder:
            if self.patch_reviewer:
                mapped, answer = map_by_patches(slide, self.predictor, self.patch_reviewer, folder)
            else:
                mapped = map_by_windows(slide, self.predictor, self.window, folder)
        if point := self.predictor.point:
            calls = point.calls(mapped.probabilities, mapped.classes)
            mapped = replace(mapped, positive=calls & (mapped.labels >= 0))
        row, notes = _summary_row(mapped, answer), self.warnings
        if point and mapped.positive is not None:
            row["positive_share"] = share = float(mapped.positive[mapped.tissue].mean())
            notes.append(f"{share:.0%} of the tissue is positive at the operating point.")
            if answer:
                row["positive"] = point.calls(answer.probabilities, mapped.classes).item()
        if answer:
            doubt = f", for review as {row['reason']}" * row["review"]
            doubt += {True: ", positive", False: ", negative", None: ""}[row.get("positive")]
            probability = answer.probabilities.max()
            notes.insert(0, f"The slide's answer is {row['prediction']}, {probability:.2f}{doubt}.")
        if percent := round(100 * row["unfamiliar_share"]):
            notes.append(f"{percent}% of the tissue is unlike the training data, and has no class.")
        known, problems = _known_regions(slide)
        with slide.open() as opened:
            write_map(out, opened, mapped, notes, known, measurements=self.measurements)
        return notes + problems, row


def _summary_row(mapped: PatchMap, answer: Answers | None) -> dict[str, Any]:
    tissue, row = mapped.tissue, {}
    if answer:
        row = {"prediction": mapped.classes[answer.probabilities.argmax()]}
        row |= zip(
            (f"p_{n}" for n in mapped.classes), answer.probabilities[0].tolist(), strict=True
        )
        row |= {"review": answer.review.item(), "reason": answer.reasons.item()}
    area = mapped.outline(tissue).area
    shares = {
        f"share_{n}": o.area / area for n, o in zip(mapped.classes, mapped.outlines, strict=True)
    }
    return row | {
        "patches": int(tissue.sum()),
        "area_mm2": area * (mapped.mpp / 1000) ** 2,
        **shares,
        "unfamiliar_share": mapped.outline(mapped.unfamiliar).area / area,
        "review_share": float(mapped.review[tissue].mean()),
    }


def _known_regions(slide: SlideSample) -> tuple[list[Region], list[str]]:
    """Returns the regions of the slide's annotation file, and why any of it cannot be shown."""
    findings, listed = Findings(), [Entry(slide.id, slide.path)]
    entries = with_annotations(listed, AnnotationFinder(), findings, name_orphans=False)
    regions = [r for entry in entries if entry.annotations for r in regions_of(entry, "", findings)]
    return regions, [f"Outline not shown: {each}" for each in findings.problems if each.blocking]
