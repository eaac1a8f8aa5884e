"""What `predict` returns."""

import html
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from tfbach.cohort.names import folded, one_spelling
from tfbach.cohort.sample import Sample
from tfbach.errors import Problem
from tfbach.evaluation.severity import by_patient, is_ordered
from tfbach.phrases import some


@dataclass(frozen=True, repr=False)
class Predictions:
    """The answers for the inputs that could be read, and the reasons for the others.

    Attributes:
        table: `id,prediction,p_<class>...,review,reason`. A manifest adds its `patient` and
            `label`, and an operating point adds `positive`.
        problems: The inputs that failed.
        notes: What was assumed about the inputs, or passed over.
    """

    table: pd.DataFrame
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()

    def with_facts(self, samples: Sequence[Sample]) -> Self:
        """Adds the columns `patient` and `label`, if any of the rows' samples has one."""
        table = self.table.copy()
        for name in ("patient", "label"):
            if any(values := [getattr(sample, name) or "" for sample in samples]):
                table.insert(len(table.columns) - ("positive" in table), name, values)
        return replace(self, table=table)

    def by_patient(self, ranks: Mapping[str, int], unread: Collection[str] = ()) -> Self:
        """Returns a row for each patient, with the deciding `sample` and the number of `samples`.

        Args:
            ranks: The severity of each class.
            unread: The patients with a sample that failed, which could be their worst finding.
        """
        table, notes = self.table, list(self.notes)
        patients = table.get("patient", pd.Series("", table.index))
        spelling = one_spelling(patients)
        table = by_patient(table.assign(patient=patients.map(spelling)), ranks)
        if unknown := table["id"][table.pop("patient") == ""].tolist():
            notes.append(f"No patient is known for {some(unknown)}, so each has its own row.")
        if not is_ordered(ranks):
            notes.append(
                "The classes have no known order of severity, so among equals a patient's surest "
                "answer counts. Give --class-order to `train` or `calibrate`."
            )
        if unread:
            is_open = table["prediction"].map(ranks) < max(ranks.values())
            lacking = is_open & table["id"].map(folded).isin(list(map(folded, unread)))
            table.loc[lacking, ["review", "reason"]] = True, "incomplete"
        return replace(self, table=table, notes=tuple(notes))

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return "\n".join([repr(self.table), *self._remarks()])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{html.escape(remark)}</p>" for remark in self._remarks())
        return self.table.to_html(max_rows=20, float_format="{:.3f}".format) + remarks

    def _remarks(self) -> list[str]:
        return [*self.notes, *(f"Failed: {problem}" for problem in self.problems)]
