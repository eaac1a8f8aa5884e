"""A finished run."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tfbach.config import Settings, read_config
from tfbach.errors import wrong_call
from tfbach.runs.folder import UNFINISHED
from tfbach.runs.record import RunRecord
from tfbach.runs.results import Results
from tfbach.runs.used_settings import used_settings
from tfbach.tables import read_csv

RECORD = "run.json"
MODEL = "model.keras"
REVIEWER = "review.npz"
PATCH_REVIEWER = "patch_review.npz"
CONFIG = "config.toml"
CALIBRATION = "calibration.csv"
TRIALS = "trials.csv"
TRIALS_TABLE = "trials_table.csv"


class Run(Results):
    """A run's folder. In a notebook it shows its report."""

    @classmethod
    def open(cls, folder: str | PathLike) -> Self:
        """Returns the run in a folder, or says why it holds none.

        Example:
            >>> tfbach.Run.open("runs/bach").settings.head
            'bilstm'
        """
        folder = Path(folder)
        if not folder.exists():
            raise wrong_call(f"{folder}: no such folder. Give the --out of an earlier training.")
        if (folder / UNFINISHED).exists():
            raise wrong_call(f"{folder}: is unfinished. Give its command again to finish it.")
        if not (folder / RECORD).exists():
            raise wrong_call(
                f"{folder}: is not a run, as it has no {RECORD}. Give the --out of an earlier "
                "training."
            )
        return cls(folder)

    @cached_property
    def record(self) -> RunRecord:
        """The contents of `run.json`."""
        return RunRecord.read(self.folder / RECORD)

    @cached_property
    def settings(self) -> Settings:
        """Every setting. One that the run did not use has its default."""
        return read_config(self.folder / CONFIG).settings()

    @property
    def used_settings(self) -> dict[str, Any]:
        """The settings that had an effect on this run."""
        return used_settings(self.record.command, self.settings)

    @property
    def classes(self) -> list[str]:
        """The classes in the model's order."""
        return self.record.classes

    @property
    def history(self) -> pd.DataFrame:
        """Loss and accuracy for each fold and epoch."""
        return read_csv(self.folder / "history.csv")

    @property
    def splits(self) -> pd.DataFrame:
        """The part that each sample had in each fold."""
        return read_csv(self.folder / "splits.csv", text=("id", "patient", "part"))

    @property
    def trials(self) -> pd.DataFrame:
        """After `tune`, one row for each result of the search."""
        return pd.read_csv(self._of_search(TRIALS))

    @property
    def trials_table(self) -> pd.DataFrame:
        """After `tune`, validation accuracy in the shape of the paper's Tables 4 and 5."""
        return pd.read_csv(self._of_search(TRIALS_TABLE), dtype=str, keep_default_na=False)

    def _of_search(self, name: str) -> Path:
        if not (self.folder / name).exists():
            raise wrong_call(f"{self.folder}: has no {name}, as it was not made by `tune`.")
        return self.folder / name
