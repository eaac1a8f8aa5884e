"""Groups of samples that must stay in one part of a split, so that no patient leaks."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from operator import itemgetter
from typing import Literal

from tfbach.cohort.names import folded, gathered, natural
from tfbach.cohort.sample import Sample
from tfbach.config import Settings

Group = tuple[Sample, ...]
Kind = Literal["given", "patients", "slides", "neighbours", "sites", "random"]

# With this many known patients, and three in each class, only known patients are held out.
ENOUGH_PATIENTS = 10
# One run of neighbours can be a class's whole test part, and a bootstrap needs several units.
_UNITS_IN_A_RUN = 3
_UNITS_IN_A_CLASS = 20


@dataclass(frozen=True)
class Grouping:
    """Groups of samples that no split may divide.

    Attributes:
        groups: The groups that may go to any part.
        noun: What one group is called in a message.
        runs: The runs of neighbouring file names among the groups.
        train_only: Samples of unknown patients, which are never held out.
    """

    groups: list[Group]
    kind: Kind
    noun: str
    description: str
    runs: Sequence[Group] = ()
    train_only: Group = ()


def grouping_of(
    samples: Sequence[Sample], settings: Settings, runs: int, *, within_sites: bool = False
) -> Grouping:
    """Groups by patient or, where too few patients are known, also by neighbouring file names.

    Args:
        samples: The samples to be split.
        settings: With `split` random, only copies are kept together.
        runs: About how many runs of neighbours to cut each class into.
        within_sites: Whether no run may reach from one site into another.
    """
    if settings.split == "random":
        description = (
            "Samples are drawn at random, as in the paper: a patient can be in both the training "
            "and the test data (leakage), which overstates accuracy on new patients. Copies of an "
            "image stay together."
        )
        return Grouping(copies(samples), "random", "distinct sample", description)
    unknown = [sample for sample in samples if not sample.patient]
    if not unknown:
        return Grouping(related(samples), "patients", "patient", "The split is by patient.")

    groups = related(samples)
    known = [group for group in groups if has_patient(group)]
    holders = Counter(label for group in known for label in classes_of(group))
    every_class = all(holders[label] >= 3 for label in classes_of(samples))
    if len(known) >= ENOUGH_PATIENTS and every_class and not within_sites:
        rest = in_order(sample for group in groups if not has_patient(group) for sample in group)
        description = (
            f"The split is by patient. The {len(rest):,} samples whose patient is unknown "
            "are only trained on, and are taken to come from other patients."
        )
        return Grouping(known, "patients", "patient", description, train_only=rest)
    pools = gathered(samples, lambda sample: sample.site if within_sites else None)
    cut = [run for pool in pools.values() for run in neighbours(pool, runs)]
    slides = all(sample.on_slide for sample in unknown)
    description = "Patients were unknown"
    if len(unknown) < len(samples):
        description = (
            f"Each known patient is in one part only, but patients were unknown for "
            f"{len(unknown):,} of {len(samples):,} samples"
        )
    description += (
        f", so {'slides are kept whole, and' if slides else 'files'} go in runs of neighbouring "
        "names. A patient may still be in both the training and the test data (leakage)."
    )
    kind: Kind = "slides" if slides else "neighbours"
    return Grouping(related(samples, cut), kind, "independent group", description, cut)


def resampling_units(samples: Sequence[Sample], grouping: Grouping) -> dict[str, str]:
    """Returns the unit in which each sample id is resampled for an interval.

    That is the sample's patient or, failing that, its slide or a few files with neighbouring names.
    """
    placed = {sample.id for run in grouping.runs for sample in run}
    others = gathered((s for s in samples if s.id not in placed), lambda s: (s.part, s.site))
    stretches = [
        *(stretch for run in grouping.runs for stretch in neighbours(run, _UNITS_IN_A_RUN)),
        *(stretch for pool in others.values() for stretch in neighbours(pool, _UNITS_IN_A_CLASS)),
    ]
    units: dict[str, str] = {}
    for group in related(samples, stretches):
        name = min((s.patient for s in group if s.patient), default=f"from {group[0].file_id}")
        units.update((sample.id, name) for sample in group)
    return units


def has_patient(group: Group) -> bool:
    """Tells whether the patient of a group is known."""
    return any(sample.patient for sample in group)


def classes_of(samples: Iterable[Sample]) -> set[str]:
    """Returns the labels among some samples."""
    return {sample.label or "" for sample in samples}


def in_order(samples: Iterable[Sample]) -> Group:
    """Returns samples in the natural order of their ids."""
    return tuple(sorted(samples, key=lambda sample: natural(sample.id)))


def copies(samples: Iterable[Sample]) -> list[Group]:
    """Groups samples that have the same content."""
    return [tuple(same) for same in gathered(in_order(samples), lambda s: s.content).values()]


def by_file(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Groups samples that come from files with the same content."""
    pairs = ((member.digest, sample) for sample in samples for member in sample.members)
    return [[sample for _, sample in same] for same in gathered(pairs, itemgetter(0)).values()]


def related(samples: Iterable[Sample], runs: Iterable[Sequence[Sample]] = ()) -> list[Group]:
    """Groups samples that a chain of shared patients, files or runs connects."""
    from scipy.cluster.hierarchy import DisjointSet

    ordered = in_order(samples)
    linked = DisjointSet(sample.id for sample in ordered)
    identified = (sample for sample in ordered if sample.patient)
    for first, *others in (
        *gathered(identified, lambda sample: folded(sample.patient or "")).values(),
        *by_file(ordered),
        *runs,
    ):
        for other in others:
            linked.merge(first.id, other.id)
    return [tuple(group) for group in gathered(ordered, lambda s: linked[s.id]).values()]


def neighbours(samples: Sequence[Sample], count: int) -> list[Group]:
    """Cuts the files of unknown patients, in order of name, into runs.

    A run holds about one `count`th of a class. It ends a little earlier or later where the names
    change more, so that `case7_a` and `case7_b` tend to stay together.
    """
    files = gathered(in_order(samples), lambda sample: sample.file_id)
    labels = {name: {sample.label for sample in held} for name, held in files.items()}
    totals = Counter(label for held in labels.values() for label in held)
    names = [name for name, held in files.items() if not held[0].patient]

    runs, start = [], 0
    while start < len(names):
        taken: Counter[str | None] = Counter()
        ends = []
        for end in range(start + 1, len(names) + 1):
            taken.update(labels[names[end - 1]])
            length = max(taken[label] * count / totals[label] for label in taken)
            if length > 1.5 and end > start + 1:
                break
            likeness = _likeness(names[end - 1], names[end]) if end < len(names) else 0
            ends.append((length < 0.5, likeness, abs(length - 1), end))
        end = min(ends)[-1]
        runs.append(tuple(sample for name in names[start:end] for sample in files[name]))
        start = end
    return runs


def _likeness(first: str, second: str) -> int:
    """Counts the leading words and numbers that two names share."""
    pairs = zip(_pieces(first), _pieces(second), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _pieces(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", name.casefold())


def joined(groups: Iterable[Group]) -> Group:
    """Returns the samples of several groups as one, in order."""
    return in_order(chain.from_iterable(groups))
