"""`calibrate`: sets a run's temperature and review flag on other labelled patients."""

from pathlib import Path
from typing import Unpack

from tfbach.commands.new_samples import read_new_samples
from tfbach.commands.settings import resolve
from tfbach.config import lists_settings
from tfbach.errors import TfbachError, refuse
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.phrases import counted
from tfbach.runs.folder import check_free
from tfbach.runs.results import ranks_of
from tfbach.runs.run import Run
from tfbach.setting_groups import CalibrateSettings

_AIMS = ("coverage", "positive", "sensitivity", "specificity", "class_order")


@lists_settings
def calibrate(
    run: str | Path | Run, data: str | Path, out: str | Path, **settings: Unpack[CalibrateSettings]
) -> Run:
    """Sets a run's temperature, review flag and operating point on other labelled patients.

    Nothing is trained. The new run's report scores the model on `data`. Patients whom the model
    has seen are left out. `coverage` and the operating point's aim are the run's own unless
    they are given.

    Args:
        run: A run's folder, which is left as it is.
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: A new folder for the calibrated run.

    Example:
        >>> tfbach.calibrate("runs/bach", "other.csv", "runs/ours").record.calibration.basis
        'patients'
    """
    run, out, chosen = Run.open(run), Path(out), resolve("calibrate", settings)
    check_free(out)
    aims = {name: value for name, value in chosen.stated().items() if name in _AIMS}
    if "sensitivity" in aims or "specificity" in aims:  # Either replaces the run's own aim.
        aims = {"sensitivity": None, "specificity": None} | aims
    wanted = run.settings.replace(**aims)
    ranks_of(wanted, run.classes, OperatingPoint.asked(wanted, run.classes))
    cohort, samples, of_seen_patients, units, notes = read_new_samples(run, data, chosen)
    refuse(cohort.problems, "Calibration has not started. Mend or remove these")
    samples = [sample for sample in samples if sample.id not in of_seen_patients]
    if not samples:
        raise TfbachError(
            f"{cohort.source}: has only patients whom the model has seen, and they cannot show how "
            "it does on new ones. Give other patients. If these are others, give them other ids."
        )
    if of_seen_patients:
        notes.append(
            f"Left out: {counted(len(of_seen_patients), 'sample')} of patients whom the model has "
            "seen."
        )
    from tfbach.inference.predictor import run_predictor
    from tfbach.training.pipeline import open_run
    from tfbach.training.recalibration import recalibrate

    job = {"run": run.record.model_sha256, "its data": cohort.fingerprint()} | aims
    with open_run(out, job, cohort, chosen):
        source, notes = cohort.name, [*notes, *cohort.notes()]
        recalibrate(run, run_predictor(run, chosen), samples, units, wanted, out, source, notes)
    return Run(out)
