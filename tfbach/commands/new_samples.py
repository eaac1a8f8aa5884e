"""Reads a labelled cohort for a trained model, and tells what of it the model has seen."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.labels import label_key
from tfbach.cohort.reading.reader import read_cohort
from tfbach.cohort.reading.tables.clinical import with_tables
from tfbach.cohort.reading.tables.manifests import has_heading
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.groups import grouping_of, resampling_units
from tfbach.config import Settings
from tfbach.errors import TfbachError, refuse
from tfbach.phrases import counted, some
from tfbach.runs.run import Run
from tfbach.runs.seen_samples import seen_ids


class NewSamples(NamedTuple):
    """The labelled samples of a cohort that a model has not seen.

    Attributes:
        samples: With labels spelled as the model's classes are.
        of_seen_patients: The ids of those whose patient or slide the model has seen.
        units: Each sample's patient, or what stands in for one.
        notes: Sentences on the samples that were left out.
    """

    cohort: Cohort
    samples: list[Sample]
    of_seen_patients: set[str]
    units: dict[str, str]
    notes: list[str]


def read_new_samples(run: Run, data: str | Path, settings: Settings) -> NewSamples:
    """Reads DATA at the run's scale. Labels and patients are found as in training."""
    cohort = _read_as_trained(run, data, settings)
    names = {label_key(name): name for name in run.classes}
    if unknown := [label for label in cohort.classes if label_key(label) not in names]:
        raise TfbachError(
            f"{cohort.source}: has labels that the model does not know: {some(unknown, 20)}. Its "
            f"classes are {', '.join(run.classes)}. Rename or drop the others with label_map."
        )
    labelled = [replace(s, label=names[label_key(s.label)]) for s in cohort.samples if s.label]
    contents = set(run.record.seen_contents)
    new = [s for s in labelled if any(member.content not in contents for member in s.members)]
    left_out = {
        "with no label": len(cohort.samples) - len(labelled),
        "that the model was trained, validated or calibrated on": len(labelled) - len(new),
    }
    notes = [f"Left out: {counted(n, 'sample')} {why}." for why, n in left_out.items() if n]
    if not new:
        refuse(cohort.problems, "No sample can be scored")
        raise TfbachError(
            f"{cohort.source}: has nothing new to the model. {' '.join(notes)} Give labelled "
            "samples that the model has not seen, or use `predict`."
        )
    seen = set(seen_ids(run.record, new))
    units = resampling_units(new, grouping_of(new, Settings(), runs=1))
    return NewSamples(cohort, new, seen, units, notes)


def _read_as_trained(run: Run, data: str | Path, given: Settings) -> Cohort:
    trained = run.settings
    # A split column means nothing here, and "random" has the reader pass over it.
    fixed = {"scale": trained.scale, "patch_size": trained.patch_size, "split": "random"}
    usual = {"label_map": trained.label_map} | trained.kind_settings()
    settings = Settings.checked(usual | given.stated() | fixed)
    for name in ("label_column", "patient_column"):
        if (heading := getattr(trained, name)) and not settings.states(name):
            table, named = with_tables(Path(data), settings.replace(**{name: heading}))
            if any(has_heading(Path(each), heading) for each in (table, named.clinical or table)):
                settings = settings.replace(**{name: heading})
    if trained.patient_pattern and not settings.patient_pattern:
        cohort = read_cohort(data, settings.replace(patient_pattern=trained.patient_pattern))
        if any(sample.patient for sample in cohort.samples):
            return cohort
    return read_cohort(data, settings)
