"""The samples of one DATA, with everything that was wrong or passed over in reading them."""

from __future__ import annotations

import hashlib
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tfbach.cohort.sample import Sample
from tfbach.errors import Problem

if TYPE_CHECKING:
    import pandas as pd

FINEST_SLIDE_SCALE = 0.5


@dataclass(frozen=True)
class Cohort:
    """Samples that are read, trained on or predicted together.

    Attributes:
        source: The folder or manifest.
        samples: The samples that could be read.
        problems: What is wrong with single files or rows.
        passed_over: How many things of each kind were found and are not samples.
    """

    source: Path
    samples: tuple[Sample, ...]
    problems: tuple[Problem, ...] = ()
    passed_over: dict[str, int] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        """The labels, sorted."""
        return sorted({sample.label for sample in self.samples if sample.label})

    @property
    def has_regions(self) -> bool:
        """Whether any sample is a region of a slide."""
        return any(sample.region is not None for sample in self.samples)

    def scale(self, chosen: float | None = None) -> float | None:
        """Returns the model's pixel size in µm: the chosen one, or the cohort's default."""
        return chosen or default_scale(self.samples)

    def failures(self) -> list[Problem]:
        """Returns the problems that would stop training."""
        return [problem for problem in self.problems if problem.blocking]

    def notes(self) -> list[str]:
        """Returns sentences on what was passed over, and on problems that block nothing."""
        notes = [str(problem) for problem in self.problems if not problem.blocking]
        if self.passed_over:
            kinds = "; ".join(f"{kind}: {count:,}" for kind, count in self.passed_over.items())
            notes.append(f"Passed over: {kinds}.")
        return notes

    def _repr_html_(self) -> str:
        from tfbach.cohort.display import cohort_html

        return cohort_html(self)

    def __repr__(self) -> str:
        return f"<Cohort of {len(self.samples):,} samples from {self.source}: {self.classes}>"

    def summary(self, scale: float | None = None) -> pd.DataFrame:
        """Returns the numbers of samples, known patients and patches in each class."""
        table = self.table(scale).eval("patches = rows * cols").replace({"patient": {"": None}})
        return table.groupby("label", as_index=False).agg(
            samples=("id", "size"), patients=("patient", "nunique"), patches=("patches", "sum")
        )

    def fingerprint(self) -> str:
        """Returns a digest of the data that does not depend on its order, names or location."""
        rows = sorted(
            json.dumps([s.content, s.mpp, s.label, s.patient, s.site, s.part]) for s in self.samples
        )
        return hashlib.sha256("\n".join(rows).encode()).hexdigest()

    def table(self, scale: float | None = None) -> pd.DataFrame:
        """Returns one row a sample, with its grid at `scale`. Unknown text is empty."""
        import pandas as pd

        scale = self.scale(scale)
        rows = [
            (
                s.id,
                s.label or "",
                s.patient or "",
                s.site or "",
                s.part or "",
                s.mpp,
                *s.grid(scale),
            )
            for s in self.samples
        ]
        columns = ["id", "label", "patient", "site", "split", "mpp", "rows", "cols"]
        return pd.DataFrame(rows, columns=columns)


def default_scale(samples: Sequence[Sample]) -> float | None:
    """Returns the files' median pixel size, for slides 0.5 µm or more; None if none is known."""
    by_file = {(sample.digest, sample.mpp): sample.mpp for sample in samples if sample.mpp}
    if not by_file:
        return None
    median = statistics.median(by_file.values())
    has_regions = any(sample.region is not None for sample in samples)
    return max(median, FINEST_SLIDE_SCALE) if has_regions else median
