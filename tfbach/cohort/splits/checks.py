"""Checks that a cohort can be split and trained on without a leak or a missing class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import sqrt
from typing import TYPE_CHECKING

from tfbach.cohort.names import folded, gathered
from tfbach.cohort.sample import PARTS, Sample
from tfbach.cohort.splits.groups import Group, by_file, copies, in_order, related
from tfbach.errors import Problem
from tfbach.phrases import counted, some

if TYPE_CHECKING:
    from tfbach.cohort.cohort import Cohort
    from tfbach.config import Settings

NO_TEST_ROWS = (
    "the given split marks no sample as test. Mark some, remove the split column, or use "
    "`train --final` or `crossval`."
)
_STRONG_ASSOCIATION = 0.5


def training_problems(cohort: Cohort, settings: Settings) -> list[Problem]:
    """Returns the problems that stop training, and the warnings about its results."""
    source = str(cohort.source)
    return [
        *split_problems(cohort.samples, settings, source),
        *_site_predicts_label(cohort.samples, source),
        *_bags_among_regions(cohort.samples, source),
    ]


def _bags_among_regions(samples: Sequence[Sample], source: str) -> Iterator[Problem]:
    bags = [sample.id for sample in samples if sample.is_bag]
    regions = [sample.id for sample in samples if sample.on_slide and not sample.is_bag]
    if bags and regions:
        yield Problem(
            source,
            f"has whole slides ({some(bags, 3)}) and outlined regions ({some(regions, 3)}), so a "
            "model could learn the kind of sample and not the disease. Give --whole-slides to use "
            "every slide whole, or remove the slides that have no outlines.",
        )


def split_problems(
    samples: Sequence[Sample], settings: Settings, source: str = "DATA"
) -> list[Problem]:
    """Returns the problems with splitting these samples. `source` names their DATA in messages."""
    labelled = [sample for sample in samples if sample.label]
    problems = [*_unlabelled(samples), *_too_few_classes(labelled, source)]
    if settings.group == "site":
        problems += _unfit_sites(training_side(samples, settings), source)
    if obeys_column(samples, settings):
        return [*problems, *_leaks(samples), *_unfit_parts(labelled, source)]
    if settings.split == "random":
        groups, noun = copies(labelled), "distinct sample"
    else:
        groups, noun = related(labelled), _noun(labelled)
    return [*problems, *small_classes(groups, noun, 3, blocking_below=2)]


def obeys_column(samples: Sequence[Sample], settings: Settings) -> bool:
    """Tells whether the data gives its own split, and that is not overridden."""
    return settings.split != "random" and any(sample.part for sample in samples)


def training_side(samples: Sequence[Sample], settings: Settings) -> list[Sample]:
    """Returns the samples that a given split does not reserve for testing."""
    obeyed = obeys_column(samples, settings)
    return [sample for sample in samples if not (obeyed and sample.part == "test")]


def small_classes(
    groups: Sequence[Group], noun: str, parts: int, blocking_below: int | None = None
) -> Iterator[Problem]:
    """Yields a problem for each class with fewer groups than `parts`, since each part needs one."""
    holders = Counter(label for group in groups for label in {s.label or "" for s in group})
    needs = "training, validation and test" if parts == 3 else "training and validation"
    for label, count in sorted(holders.items()):
        if count < parts:
            other = " `crossval` and `train --final` can do with 2." if count == 2 else ""
            if any(sample.patient_is_guess for group in groups for sample in group):
                other += " If the id in the names is not the patient, give --patient-pattern none."
            yield Problem(
                label,
                f"class {label} is too small to split: it has {counted(count, noun)}, and {needs} "
                f"need one each. Add more, or merge or drop the class with label_map.{other}",
                blocking=count < (blocking_below or parts),
            )


def _noun(samples: Sequence[Sample]) -> str:
    if all(sample.patient for sample in samples):
        return "patient"
    return "slide" if all(sample.on_slide for sample in samples) else "independent sample"


def _unlabelled(samples: Sequence[Sample]) -> Iterator[Problem]:
    unlabelled = in_order(sample for sample in samples if not sample.label)
    drop = 'or leave unlabelled samples out with "" = "" under [label_map] in the config.'
    files = [sample for sample in unlabelled if sample.is_bag or not sample.on_slide]
    for kind, held in gathered(files, lambda sample: sample.kind).items():
        yield Problem(
            held[0].id,
            f"no label for {counted(len(held), kind)} ({some(s.id for s in held)}). Put each in "
            f"its class's folder, fill the manifest's label column, give --clinical, {drop}",
        )
    regions = (sample for sample in unlabelled if sample.on_slide and not sample.is_bag)
    for slide, held in gathered(regions, lambda sample: sample.file_id).items():
        yield Problem(
            slide,
            f"no label for {counted(len(held), 'region')} ({some(s.id for s in held)}), which can "
            f"be predicted but not trained on. Label them, {drop}",
        )


def _too_few_classes(labelled: Sequence[Sample], source: str) -> Iterator[Problem]:
    classes = {sample.label for sample in labelled}
    if len(classes) < 2:
        found = f"only one class, {classes.pop()}" if classes else "no labelled sample"
        yield Problem(
            source,
            f"has {found}, and training needs at least two classes. Give the folder that holds "
            "the class folders, or a manifest with a label column.",
        )


def _unfit_sites(samples: Sequence[Sample], source: str) -> Iterator[Problem]:
    if missing := [sample.id for sample in in_order(samples) if not sample.site]:
        yield Problem(
            source,
            f"--group site needs every sample's site, and there is none for {some(missing)}. "
            "Fill a site column in the manifest.",
        )
    elif len({sample.site for sample in samples}) < 2:
        yield Problem(source, "--group site needs at least two sites. Leave the option out.")


def _leaks(samples: Sequence[Sample]) -> Iterator[Problem]:
    placed = in_order(sample for sample in samples if sample.part)
    identified = (sample for sample in placed if sample.patient)
    patients = gathered(identified, lambda sample: folded(sample.patient or "")).values()
    guessed = [held for held in patients if all(sample.patient_is_guess for sample in held)]
    if cut := [held[0] for held in guessed if len({sample.part for sample in held}) > 1]:
        yield Problem(
            cut[0].id,
            f"files that share an id are in different parts of the given split: "
            f"{some((sample.patient or '' for sample in cut), 20)}. If that id is the patient or "
            "the slide, this leakage overstates the results. Move each id's files to one part.",
            blocking=False,
        )
    shared = [
        (f"patient {held[0].patient}", held)
        for held in patients
        if not all(sample.patient_is_guess for sample in held)
    ] + [
        ("the same slide" if held[0].on_slide else "the same image content", held)
        for held in by_file(placed)
    ]
    for what, held in shared:
        sides = gathered(held, lambda sample: sample.part)
        if len(sides) > 1:
            where = "; ".join(f"{part}: {some(s.id for s in sides[part])}" for part in sides)
            yield Problem(
                held[0].id,
                f"{what} is in different parts of the given split ({where}). This leakage would "
                "overstate the results. Move those samples to one part, or remove the split's "
                "column or folders.",
            )


def _unfit_parts(labelled: Sequence[Sample], source: str) -> Iterator[Problem]:
    if blank := [sample.id for sample in in_order(labelled) if not sample.part]:
        yield Problem(
            source,
            f"the given split has no part for {some(blank)}. Write train, validation or test for "
            "every sample, or for none.",
        )
    classes = {sample.label or "" for sample in labelled}
    parts = {part: [sample for sample in labelled if sample.part == part] for part in PARTS}
    for part, held in parts.items():
        missing = sorted(classes - {sample.label for sample in held})
        if missing and (held or part == "train"):
            yield Problem(
                source,
                f"the given split has no {some(missing)} in its {part} part. Move some there, or "
                "drop the class with label_map.",
                blocking=part == "train",
            )
    if not parts["test"]:
        yield Problem(source, NO_TEST_ROWS, blocking=False)
    if not parts["validation"]:
        yield from small_classes(related(parts["train"]), f"training {_noun(parts['train'])}", 2)


def _site_predicts_label(samples: Sequence[Sample], source: str) -> Iterator[Problem]:
    pairs = Counter((s.site, s.label) for s in samples if s.site and s.label)
    if _association(pairs) < _STRONG_ASSOCIATION:
        return
    commonest: dict[str, str] = {}
    for (site, label), _ in sorted(pairs.items(), key=lambda item: (-item[1], item[0])):
        commonest.setdefault(site, label)
    right = sum(pairs[pair] for pair in commonest.items()) / pairs.total()
    examples = some(f"{site}: {label}" for site, label in commonest.items())
    yield Problem(
        source,
        f"the site alone predicts the label: each site's commonest class ({examples}) is right "
        f"for {right:.0%} of the samples, so a model may learn the site and not the disease. Add "
        "each class from each site, and check with `crossval --group site`.",
        blocking=False,
    )


def _association(pairs: Counter[tuple[str, str]]) -> float:
    """Returns Cramér's V, with Bergsma's correction for sites that have few samples."""
    sites = Counter(site for site, _ in pairs.elements())
    labels = Counter(label for _, label in pairs.elements())
    n, fewer = pairs.total(), min(len(sites), len(labels))
    if fewer < 2 or fewer == n:
        return 0.0
    phi2 = sum(count**2 / (sites[s] * labels[c]) for (s, c), count in pairs.items()) - 1
    phi2 -= (len(sites) - 1) * (len(labels) - 1) / (n - 1)
    return sqrt(max(phi2, 0) / (fewer - 1 - (fewer - 1) ** 2 / (n - 1)))
