"""The samples whose answers say nothing about new patients."""

from collections.abc import Iterable

from tfbach.cohort.names import folded
from tfbach.cohort.sample import Sample
from tfbach.formats import was_file_seen
from tfbach.runs.record import RunRecord


def seen_ids(record: RunRecord, samples: Iterable[Sample]) -> list[str]:
    """Returns the ids of the samples whose file or patient helped to make a run's model."""
    patients = set(map(folded, record.seen_patients))
    files = {content.partition("-")[0] for content in record.seen_contents}
    return [
        sample.id
        for sample in samples
        if any(was_file_seen(member.digest, files) for member in sample.members)
        or folded(sample.patient or "") in patients
    ]
