"""`evaluate`: scores a run on another labelled cohort."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np

from tfbach.commands.new_samples import read_new_samples
from tfbach.commands.settings import resolve
from tfbach.config import lists_settings
from tfbach.errors import refuse, wrong_call
from tfbach.imaging.grids import Tiling
from tfbach.phrases import some
from tfbach.runs.folder import check_free, claim
from tfbach.runs.results import Results, scored_table, write_predictions, write_results
from tfbach.runs.run import Run
from tfbach.setting_groups import EvaluateSettings


@lists_settings
def evaluate(
    run: str | Path | Run, data: str | Path, out: str | Path, **settings: Unpack[EvaluateSettings]
) -> Results:
    """Scores a run on another cohort, and writes predictions, metrics and a report.

    Samples that the model was trained on are left out, and those of patients or slides that it
    has seen are reported apart. Samples that cannot be read are listed in the result. The run's
    `label_map`, `patient_pattern` and columns apply unless others are given.

    Args:
        run: A run's folder.
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: A new folder for the results.

    Example:
        >>> tfbach.evaluate("runs/bach", "other.csv", "scores").metrics["split_kind"]
        'external'
    """
    run, out, chosen = Run.open(run), Path(out), resolve("evaluate", settings)
    check_free(out)
    cohort, samples, of_seen_patients, units, notes = read_new_samples(run, data, chosen)
    if chosen.robustness and run.settings.feature_width:
        raise wrong_call("--robustness needs pixels, and this run is of feature files. Drop it.")
    from tfbach.evaluation.embeddings import Embeddings
    from tfbach.evaluation.metrics import compute_metrics
    from tfbach.extraction.extract import extract
    from tfbach.inference.predictor import run_predictor
    from tfbach.inference.robustness import changed_answers
    from tfbach.models.graph import head_of

    with claim(out, {"run": run.record.model_sha256, "its data": cohort.fingerprint()}):
        predictor = run_predictor(run, chosen)
        with predictor.feature_folder() as folder:
            found, problems = extract(samples, predictor.views, folder)
            samples, answers = [s for s, _ in found], predictor.classify([g for _, g in found])
            grids, changed = {sample.id: grid for sample, grid in found}, {}
            embeddings = Embeddings.of(
                samples, units, lambda some: np.stack([grids[s.id].mean() for s in some])
            )
            if chosen.robustness and samples:
                head = head_of(predictor.model)
                changed = changed_answers(
                    samples, predictor.views, head, predictor.settings, folder
                )
        problems = [*cohort.failures(), *problems]
        if not samples:
            refuse(problems, "No sample can be read")
        point = run.record.operating_point
        extras = Tiling.of(run.settings), point, run.record.colour_baseline
        scored = scored_table(samples, answers, run.classes, units, *extras).assign(**changed)
        scored["least"] = predictor.reviewer and predictor.reviewer.least
        notes += predictor.notes(samples)
        if problems:
            notes.append(f"Not scored, as they cannot be read: {some(p.path for p in problems)}.")
        facts: dict[str, Any] = {
            "split": f"Tested on the samples of {cohort.source.name} that are new to the model.",
            "split_kind": "external",
            "data": cohort.name,
            "settings": run.used_settings,
            "temperatures": run.metrics.get("temperatures"),
            "notes": [*notes, *cohort.notes()],
        }
        if (seen := scored["id"].isin(of_seen_patients)).any():
            facts["seen_patients"] = compute_metrics(scored[seen], run.classes)
            write_predictions(scored[seen], run.classes, out / "predictions_seen_patients.csv")
        new = scored[~seen].reset_index(drop=True)
        write_results(
            out,
            new,
            run.classes,
            samples,
            run.used_settings,
            facts,
            point=point,
            embeddings=embeddings,
        )
    return Results(out, tuple(problems))
