"""A fold, which is the samples of one model, and a split, which is one or more folds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tfbach.cohort.splits.groups import Group, Kind

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Fold:
    """The samples of one model.

    Attributes:
        index: From 1, and unique across repeats.
        repeat: From 1.
        validation: The samples that choose the epoch, and in a search the settings.
        calibration: Patients who choose nothing, held out to set the review flag. It is empty where
            out-of-fold answers serve instead, or where too few patients can be spared.
    """

    index: int
    repeat: int
    train: Group
    validation: Group
    test: Group
    calibration: Group = ()

    @property
    def parts(self) -> dict[str, Group]:
        """The samples of each part, under the part's name in `splits.csv`."""
        return {
            name: getattr(self, name) for name in ("train", "validation", "calibration", "test")
        }


@dataclass(frozen=True)
class Split:
    """One or more folds, and how they were made.

    Attributes:
        method: Sentences on how the parts were chosen.
        units: For each sample's id, the patient or its stand-in, by which results are resampled.
    """

    folds: tuple[Fold, ...]
    kind: Kind
    method: str
    units: dict[str, str]

    def description(self, *, refitted: bool = False) -> str:
        """Returns the sizes of the parts and the method, for a model that was refitted or not."""
        refit = " The final head was trained on the validation samples too."
        if len(self.folds) > 1:
            return self.method + refit * refitted
        (fold,) = self.folds
        held = () if refitted else fold.validation
        counts = {"validation": len(held), "calibration": len(fold.calibration)}
        sizes = [f"{len(fold.train + fold.validation) - len(held):,} training"]
        sizes += [f"{count:,} {name}" for name, count in counts.items() if count]
        test = f"{len(fold.test):,}" if fold.test else "no"
        return f"{', '.join(sizes)} and {test} test samples. {self.method}{refit * refitted}"

    def table(self) -> pd.DataFrame:
        """Returns `id,patient,fold,part` for every sample in every fold that uses it."""
        import pandas as pd

        rows = [
            (sample.id, sample.patient or "", fold.index, part)
            for fold in self.folds
            for part, samples in fold.parts.items()
            for sample in samples
        ]
        return pd.DataFrame(rows, columns=["id", "patient", "fold", "part"])
