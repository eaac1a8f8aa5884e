"""A cohort's features, as `features` returns and saves them."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import Problem
from tfbach.extraction.grids import JoinedGrid
from tfbach.files import aside
from tfbach.formats import FORMAT_VERSION
from tfbach.imaging.grids import tilings_of
from tfbach.setting_groups import settings_under

# From this version of HDF5's format on, an attribute may be larger than 64 kB.
_LIBVER = ("v108", "v110")


@dataclass(frozen=True, repr=False, eq=False)
class Features(Mapping[str, np.ndarray]):
    """Maps each sample's id to its `(rows, cols, width)` features, read from the cache on demand.

    A whole slide has no features for glass, so it has `(patches, width)`.

    Attributes:
        problems: The samples that could not be read.
    """

    cohort: Cohort
    settings: Settings
    grids: dict[str, JoinedGrid]
    problems: tuple[Problem, ...]

    def __getitem__(self, sample_id: str) -> np.ndarray:
        grid = self.grids[sample_id]
        is_full = grid.patches.occupied is None
        return grid.read().reshape(*grid.patches.shape, -1) if is_full else grid.read()

    def __iter__(self) -> Iterator[str]:
        return iter(self.grids)

    def __len__(self) -> int:
        return len(self.grids)

    def __repr__(self) -> str:
        patches = sum(map(len, self.grids.values()))
        return f"Features of {len(self):,} samples ({patches:,} patches) by {self.settings.encoder}"

    def _repr_html_(self) -> str:
        lines = [repr(self), *(f"Failed: {problem}" for problem in self.problems)]
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines)

    def coordinates(self, sample_id: str) -> np.ndarray:
        """Returns the top left corner of each of a sample's patches, as (x, y) in its file."""
        return self._samples[sample_id].coordinates(tilings_of(self.settings)[0])

    def embeddings(self) -> pd.DataFrame:
        """Returns `id,label,patient,site`, and each sample's mean features as `f0`, `f1`..."""
        names = ("id", "label", "patient", "site")
        facts = [[getattr(sample, n) or "" for n in names] for sample in self._samples.values()]
        means = pd.DataFrame([self.grids[name].mean() for name in self._samples]).add_prefix("f")
        return pd.DataFrame(facts, columns=names).join(means)

    @cached_property
    def _samples(self) -> dict[str, Sample]:
        return {sample.id: sample for sample in self.cohort.samples if sample.id in self.grids}

    def save(self, path: Path) -> None:
        """Writes an HDF5 file with one data set for each sample, named by its position.

        Each has the attribute `coords`, with an x and a y in place of each patch's features.
        """
        names = set(settings_under("Features", "Compute"))
        view = self.settings.model_dump(include=names, exclude_none=True)
        with (
            aside(path) as partial,
            partial.open("w+b") as raw,
            h5py.File(raw, "w", libver=_LIBVER) as file,
        ):
            file.attrs.update(view, format=FORMAT_VERSION)
            for number, sample in enumerate(self._samples.values()):
                data = file.create_dataset(f"{number:06}", data=self[sample.id])
                data.attrs.update(
                    id=sample.id, label=sample.label or "", patient=sample.patient or ""
                )
                corners = self.coordinates(sample.id).reshape(*data.shape[:-1], 2)
                data.attrs["coords"] = corners
