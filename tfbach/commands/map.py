"""`map`: classifies all the tissue on a slide."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from tfbach.cohort.kinds.slide import SlideSample
from tfbach.cohort.reading.reader import read_slides
from tfbach.commands.predict import card_of, load_predictor
from tfbach.commands.settings import resolve
from tfbach.config import lists_settings
from tfbach.errors import Problem, TfbachError, refuse, wrong_call
from tfbach.files import remove, write_text
from tfbach.runs.exports import find_export
from tfbach.runs.folder import check_free, claim
from tfbach.runs.run import PATCH_REVIEWER, Run
from tfbach.setting_groups import PredictSettings
from tfbach.tables import write_csv

if TYPE_CHECKING:
    from tfbach.inference.mapper import Mapper
    from tfbach.inference.slide_map import SlideMap, SlideMaps

LONGEST_SIDE = 16


@lists_settings
def map(
    run: str | Path | Run,
    slide: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    side: int | None = None,
    measurements: bool = False,
    **settings: Unpack[PredictSettings],
) -> SlideMap | SlideMaps:
    """Classifies all the tissue on slides, which need no annotations.

    One slide's map is written into `out`. Several slides, a folder or a manifest give a folder for
    each slide and `summary.csv`, and slides that fail are listed in the result.

    Args:
        run: A run's folder, or an export's.
        slide: A slide, a folder or a manifest, or a list of them.
        out: A new folder. An unfinished map in it goes on.
        side: The patches on each side of a window. By default, as in the usual training sample.
        measurements: Put each patch into the GeoJSON too, with its probabilities.

    Example:
        >>> list(tfbach.map("runs/bach", "slide.svs", "maps/slide").areas.columns[:3])
        ['class', 'patches', 'area_mm2']
    """
    chosen, card, out = resolve("map", settings), card_of(run), Path(out)
    by_patch = _maps_by_patch(run, card.settings, side)
    check_free(out)
    inputs = [slide] if isinstance(slide, str | os.PathLike) else list(slide)
    slides, problems, is_one = read_slides(inputs, chosen)
    if is_one and problems:
        raise TfbachError(str(problems[0]), 1 if Path(inputs[0]).exists() else 2)
    if not slides:
        refuse(problems or [Problem("SLIDE", "give one or more slides.")], "Nothing can be mapped")

    from tfbach.inference.mapper import Mapper
    from tfbach.inference.slide_map import SlideMap, SlideMaps
    from tfbach.runs.model_file import load_reviewer

    predictor = load_predictor(run, chosen)
    rows, cols = (side or min(length, LONGEST_SIDE) for length in card.grid)
    reviewer = load_reviewer(Run.open(run), PATCH_REVIEWER) if by_patch else None
    mapper = Mapper(predictor, (rows, cols), reviewer, measurements)
    job = {"its model": card.data["model"], "precision": card.precision, "side": side}
    job |= {"measurements": measurements, "its slide": is_one and [slides[0].digest, slides[0].mpp]}
    with claim(out, job) as work:
        if is_one:
            notes, _ = mapper.write(slides[0], out, work)
            return SlideMap(out, (*notes, *predictor.notes(slides)))
        problems += _map_each(mapper, slides, out, work)
    return SlideMaps(out, (*mapper.warnings, *predictor.notes(slides)), tuple(problems))


def _maps_by_patch(run: str | Path | Run, trained: dict[str, Any], side: int | None) -> bool:
    """Tells whether the model is one of whole slides, and refuses what cannot make a map."""
    if side is not None and not 1 <= side <= LONGEST_SIDE:
        raise wrong_call(f"--side cannot be {side}. Choose from 1 to {LONGEST_SIDE}.")
    if "feature_width" in trained:
        raise wrong_call(
            f"{os.fspath(run)}: was trained on feature files, and has no encoder to read a slide. "
            "Use `predict --explain` on the slide's feature file."
        )
    by_patch = "whole_slides" in trained
    if by_patch and (side or find_export(Path(run))):
        raise wrong_call(
            "A model of whole slides is mapped patch by patch, from its run. Give the run's folder "
            "and no --side."
        )
    return by_patch


def _map_each(
    mapper: Mapper, slides: Sequence[SlideSample], out: Path, work: Path
) -> list[Problem]:
    """Writes each slide's folder and the summary. A restart skips the slides that are done."""
    from tfbach.inference.slide_map import SUMMARY

    rows, problems = [], []
    for slide, name in zip(slides, _folder_names(slides), strict=True):
        done, identity = work / f"{name}.json", [slide.digest, slide.mpp]
        try:
            if not done.exists() or json.loads(done.read_bytes())[0] != identity:
                write_text(done, json.dumps([identity, mapper.write(slide, out / name, work)[1]]))
            rows.append({"slide": slide.id, "folder": name} | json.loads(done.read_bytes())[1])
        except TfbachError as error:
            if isinstance(error.__cause__, OSError) and str(out) in str(error):
                raise  # A full disk is no fault of the slide's, and a restart should go on from it.
            remove(out / name)
            problems.append(Problem(slide.id, str(error)))
    if not rows:
        refuse(problems, "Nothing can be mapped")
    write_csv(pd.DataFrame(rows), out / SUMMARY)
    return problems


def _folder_names(slides: Sequence[SlideSample]) -> list[str]:
    """Returns each file's stem, with a number if an earlier slide has it too."""
    names, taken = [], Counter(["summary.csv"])
    for slide in slides:
        stem = re.sub(r"^\.|[\ud800-\udfff]", "_", slide.path.stem)
        taken[stem.casefold()] += 1
        names.append(f"{stem}~{count}" if (count := taken[stem.casefold()]) > 1 else stem)
    return names
