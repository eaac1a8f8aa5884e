"""`inspect`, and `preview` for a picture of one sample."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tfbach import progress
from tfbach.cohort.cohort import Cohort, fitting_tiling
from tfbach.cohort.reading.reader import read_cohort
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.checks import training_problems
from tfbach.commands.settings import resolve
from tfbach.config import Settings, lists_settings
from tfbach.errors import Problem, TfbachError
from tfbach.files import aside, picture_name
from tfbach.imaging.grids import Tiling
from tfbach.setting_groups import InspectSettings, PreviewSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@lists_settings
def inspect(
    data: str | Path,
    *,
    deep: bool = False,
    preview: str | Path | None = None,
    **settings: Unpack[InspectSettings],
) -> Cohort:
    """Lists the readable samples and every problem, without decoding them.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        deep: Decode every sample too.
        preview: A new or empty folder for a picture of each sample's outline, grid and scan, or
            of a whole slide's tissue mask.

    Example:
        >>> list(tfbach.inspect("cohort.csv").table().columns[:3])
        ['id', 'label', 'patient']
    """
    chosen = resolve("inspect", settings)
    cohort = read_cohort(data, chosen, deep=deep)
    # With fewer than two classes, the cohort is meant for `features` or `predict`.
    checks = training_problems(cohort, chosen) if len(cohort.classes) > 1 else []
    problems = [_as_warning(problem) for problem in checks]
    if preview is not None:
        problems += _write_previews(cohort, Path(preview), chosen)
    return replace(cohort, problems=(*cohort.problems, *problems))


@lists_settings
def preview(sample: Sample, **settings: Unpack[PreviewSettings]) -> Figure:
    """Draws a sample's outline on its slide, its upright crop, its grid and the scan's path.

    Example:
        >>> region = tfbach.inspect("slides").samples[0]
        >>> tfbach.preview(region, scan=3).savefig("preview.png")
    """
    chosen = resolve("preview", settings)
    return _figure(sample, fitting_tiling([sample], chosen), chosen)


def _figure(sample: Sample, tiling: Tiling, settings: Settings) -> Figure:
    from tfbach.models.preprocessing.scan import Scan
    from tfbach.pictures.preview import preview_figure

    return preview_figure(sample, tiling, Scan.of(settings).sequence(sample.grid(tiling))[0])


def _as_warning(problem: Problem) -> Problem:
    """Turns an obstacle to training into a warning, since other commands can use the files."""
    ending = " Training will not start until then." if problem.blocking else ""
    return Problem(problem.path, problem.message + ending, blocking=False)


def _write_previews(cohort: Cohort, folder: Path, settings: Settings) -> list[Problem]:
    from tfbach.runs.folder import check_free

    check_free(folder, "--preview")
    problems = []
    with aside(folder) as partial, progress.task("Drawing", len(cohort.samples)) as advance:
        partial.mkdir()
        for number, sample in enumerate(cohort.samples, start=1):
            try:
                figure = _figure(sample, cohort.tiling, settings)
            except TfbachError as error:
                problems.append(Problem(sample.id, str(error)))
            else:
                figure.savefig(partial / picture_name(number, sample.id))
            advance(1)
    return problems
