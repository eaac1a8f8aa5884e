"""The samples of one DATA, with everything that was wrong or passed over in reading them."""

from __future__ import annotations

import hashlib
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from tfbach.cohort.overview import overview
from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import Problem
from tfbach.files import printable
from tfbach.imaging.grids import Tiling
from tfbach.imaging.shapes import PATCH
from tfbach.setting_groups import SMALLEST_PATCH

if TYPE_CHECKING:
    import pandas as pd

FINEST_SLIDE_SCALE = 0.5
FROM_MANIFEST = "the manifest"
_MOST_PICTURES = 8


@dataclass(frozen=True)
class Cohort:
    """Samples that are read, trained on or predicted together.

    Attributes:
        source: The folder or manifest.
        samples: The samples that could be read.
        problems: What is wrong with single files or rows.
        passed_over: How many things of each kind were found and are not samples.
        tiling: The scale and the patch size that a model of this cohort would have.
        origins: Phrases that say where the `layout`, `classes` and `patients` came from.
        listed_patients: For prediction, the patient of each listed id, even if it cannot be read.
    """

    source: Path
    samples: tuple[Sample, ...]
    problems: tuple[Problem, ...] = ()
    passed_over: dict[str, int] = field(default_factory=dict)
    tiling: Tiling = field(default_factory=Tiling)
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)
    listed_patients: dict[str, str] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        """The labels, sorted."""
        return sorted({sample.label for sample in self.samples if sample.label})

    @property
    def name(self) -> str:
        """DATA's name with that of its folder, such as `bach/patient_split.csv`."""
        return printable("/".join(self.source.resolve().parts[1:][-2:]))

    @property
    def has_slides(self) -> bool:
        """Whether any sample lies on a slide."""
        return any(sample.on_slide for sample in self.samples)

    def scale(self) -> float | None:
        """Returns the pixel size in µm that a model of this cohort would have."""
        return self.tiling.scale

    def failures(self) -> list[Problem]:
        """Returns the problems that would stop training."""
        return [problem for problem in self.problems if problem.blocking]

    def notes(self) -> list[str]:
        """Returns sentences on patients found in names, and then the remarks."""
        found = [phrase for phrase in self.origins.get("patients", ()) if phrase != FROM_MANIFEST]
        return [*(f"Patients are from {phrase}." for phrase in found), *self.remarks()]

    def remarks(self) -> list[str]:
        """Returns sentences on problems that block nothing, and on what was passed over."""
        notes = [str(problem) for problem in self.problems if not problem.blocking]
        if self.passed_over:
            kinds = "; ".join(f"{kind}: {count:,}" for kind, count in self.passed_over.items())
            notes.append(f"Passed over: {kinds}.")
        return notes

    def overview(self) -> dict[str, str]:
        """Returns one sentence each on the samples, classes, patients, scale and split."""
        return overview(self.samples, self.tiling, self.origins)

    def _repr_html_(self) -> str:
        first = {sample.label: sample for sample in reversed(self.samples)}
        shown = sorted(first.values(), key=lambda sample: sample.label or "")[:_MOST_PICTURES]
        remarks = [*map(str, self.failures()), *self.remarks()]
        facts = (f"<br><b>{topic}:</b> {escape(text)}" for topic, text in self.overview().items())
        return (
            f"<p><b>{escape(str(self.source))}</b>{''.join(facts)}</p>"
            + self.summary().to_html(index=False)
            + "".join(sample._repr_html_(192) for sample in shown)
            + "".join(f"<p>{escape(remark)}</p>" for remark in remarks)
        )

    def __repr__(self) -> str:
        return f"<Cohort of {len(self.samples):,} samples from {self.source}: {self.classes}>"

    def summary(self) -> pd.DataFrame:
        """Returns the numbers of samples, known patients and patches in each class."""
        table = self.table().assign(patches=[len(s.grid(self.tiling)) for s in self.samples])
        table = table.replace({"patient": {"": None}})
        return table.groupby("label", as_index=False).agg(
            samples=("id", "size"), patients=("patient", "nunique"), patches=("patches", "sum")
        )

    def fingerprint(self) -> str:
        """Returns a digest of the data that does not depend on its order, names or location."""
        rows = sorted(
            json.dumps([s.content, s.mpp, s.label, s.patient, s.site, s.part]) for s in self.samples
        )
        return hashlib.sha256("\n".join(rows).encode()).hexdigest()

    def table(self) -> pd.DataFrame:
        """Returns one row a sample, with its grid at the cohort's scale. Unknown text is empty."""
        import pandas as pd

        rows = [
            (
                s.id,
                s.label or "",
                s.patient or "",
                s.site or "",
                s.part or "",
                s.mpp,
                *s.grid(self.tiling).shape,
            )
            for s in self.samples
        ]
        columns = ["id", "label", "patient", "site", "split", "mpp", "rows", "cols"]
        return pd.DataFrame(rows, columns=columns)


def fitting_tiling(samples: Sequence[Sample], settings: Settings) -> Tiling:
    """Returns the scale and the patch size that the settings state, or else that suit the samples.

    Where most samples are smaller than 256 pixels, such as IDC's 50 × 50 tiles, the patch is as
    large as the median sample. Mirroring would otherwise fill most of each patch.
    """
    scale = settings.scale or _default_scale(samples)
    if settings.states("patch_size"):
        return Tiling(scale, settings.patch_size)
    sides = [max(sample.view_size(Tiling(scale))) for sample in samples] or [PATCH]
    return Tiling(scale, max(SMALLEST_PATCH, min(PATCH, statistics.median_high(sides))))


def _default_scale(samples: Sequence[Sample]) -> float | None:
    """Returns the files' median pixel size, for slides 0.5 µm or more; None if none is known."""
    by_file = {(sample.digest, sample.mpp): sample.mpp for sample in samples if sample.mpp}
    if not by_file:
        return None
    median = statistics.median(by_file.values())
    return max(median, FINEST_SLIDE_SCALE) if any(s.on_slide for s in samples) else median
