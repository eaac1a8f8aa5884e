"""The files that a folder or manifest names, before any of them is opened."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tfbach.cohort.reading.layouts.vocabulary import part_named as part_named
from tfbach.cohort.sample import Part
from tfbach.errors import Problem


@dataclass(frozen=True)
class Entry:
    """A file, with at most one annotation file, and what the listing says about it.

    Attributes:
        label: The class of the whole file. It replaces the labels of the file's regions.
        slide: The slide that a manifest says the image was cut from.
        fallback_label: The class of those regions that have no label of their own.
        patient_is_guess: Whether `patient` is only an id that the file's name shares with others.
        published_mpp: The pixel size that a public cohort's authors give. `mpp` is a manifest's.
        whole_slide: Whether the file is a slide that has no annotation file.
        as_tissue: Whether the file is a slide whose tissue is one sample.
    """

    id: str
    path: Path
    annotations: Path | None = None
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    part: Part | None = None
    mpp: float | None = None
    slide: str | None = None
    fallback_label: str | None = None
    patient_is_guess: bool = False
    published_mpp: float | None = None
    whole_slide: bool = False
    as_tissue: bool = False


@dataclass
class Findings:
    """Collects what each step of reading finds wrong, passes over or works out.

    Attributes:
        origins: Phrases that say where the `layout`, `classes` and `patients` came from.
    """

    problems: list[Problem] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    origins: dict[str, list[str]] = field(default_factory=dict)

    def fault(self, path: str | Path, message: str) -> None:
        """Records something that must stop training."""
        self.problems.append(Problem(str(path), message))

    def note(self, path: str | Path, message: str) -> None:
        """Records something that was handled safely."""
        self.problems.append(Problem(str(path), message, blocking=False))

    def origin(self, topic: str, phrase: str) -> None:
        """Records where something came from, such as the patients from the manifest."""
        self.origins.setdefault(topic, []).append(phrase)
