"""Temperature scaling and conformal sets, fitted on answers for held-out patients.

Each patient counts once, however many samples they have, because one patient's samples tend to be
right or wrong together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.calibration_part import patients_needed
from tfbach.config import Settings
from tfbach.evaluation.operating_point import OperatingPoint

TEMPERATURES = (0.05, 20.0)
TINY = 1e-38

# What the review flag was validated on: held-out patients, a random split's samples, or nothing.
Basis = Literal["patients", "random", "none"]


class HeldOut(NamedTuple):
    """A model's answers for samples that it was not trained on, before calibration.

    Attributes:
        probabilities: `(members, samples, classes)`. The members are orientations, or the heads of
            an ensemble, and the model's answer is their mean.
        labels: Each sample's class, as a position.
        vouchers: The patient for whom each sample vouches. It is empty text if the patient is
            unknown, or if the sample helped to choose the epoch or the settings.
    """

    samples: Sequence[Sample]
    probabilities: np.ndarray
    labels: np.ndarray
    vouchers: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the answers of several folds as one set."""
        samples, probabilities, labels, vouchers = zip(*parts, strict=True)
        every = [sample for some in samples for sample in some]
        return cls(every, np.hstack(probabilities), np.hstack(labels), np.hstack(vouchers))

    def where(self, kept: np.ndarray) -> Self:
        """Returns the answers for the samples that a boolean mask keeps."""
        samples = [sample for sample, keep in zip(self.samples, kept, strict=True) if keep]
        return type(self)(
            samples, self.probabilities[:, kept], self.labels[kept], self.vouchers[kept]
        )


@dataclass(frozen=True)
class Calibration:
    """What a model's probabilities and review flag are set by.

    Attributes:
        temperature: What the logits are divided by.
        least: The lowest probability at which a class is in the conformal set. It is 0 if the
            patients are too few to vouch for the coverage, or lack a class.
        patients: The number of patients who could vouch.
        samples: The number of their samples.
        lacking: The positions of the classes that none of them has.
        point: The operating point, if one was asked for.
    """

    temperature: float
    least: float
    patients: int
    samples: int
    lacking: tuple[int, ...]
    point: OperatingPoint | None = None


def calibration_for(answers: HeldOut, settings: Settings, classes: Sequence[str]) -> Calibration:
    """Returns the calibration, with any operating point that the settings ask for."""
    calibration = fit_calibration(answers, settings.coverage)
    if not (point := OperatingPoint.asked(settings, classes)):
        return calibration
    used = answers.where(answers.vouchers != "") if calibration.least else answers
    probabilities = tempered(used.probabilities, calibration.temperature)
    return replace(calibration, point=point.fitted(probabilities, used.labels, classes))


def fit_calibration(answers: HeldOut, coverage: float) -> Calibration:
    """Returns the temperature and the conformal threshold that held-out answers give.

    If too few patients vouch, there is no threshold, and the temperature comes from all answers.
    """
    vouching = answers.where(answers.vouchers != "")
    patients, samples = len(set(vouching.vouchers)), len(vouching.labels)
    lacking = tuple(sorted(set(range(answers.probabilities.shape[-1])) - set(vouching.labels)))
    if lacking or patients < patients_needed(coverage):
        temperature = fit_temperature(answers.probabilities, answers.labels)
        return Calibration(temperature, 0.0, patients, samples, lacking)
    temperature = fit_temperature(vouching.probabilities, vouching.labels, vouching.vouchers)
    of_labels = tempered(vouching.probabilities, temperature)[range(samples), vouching.labels]
    least = conformal_threshold(of_labels, vouching.vouchers, coverage)
    return Calibration(temperature, max(least, TINY), patients, samples, lacking)


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Divides the logits of `(members, samples, classes)`, and averages the members."""
    logits = np.log(np.maximum(probabilities, TINY, dtype=float))
    return softmax(logits / temperature, axis=-1).mean(axis=0)


def fit_temperature(
    probabilities: np.ndarray, labels: np.ndarray, patients: np.ndarray | None = None
) -> float:
    """Returns the temperature at which `tempered` has the least log loss.

    Its logarithm has a standard normal prior. Otherwise a few samples with no mistake would drive
    every probability to 0 or 1.
    """
    if not len(labels):
        return 1.0
    weights = 1 if patients is None else _patient_weights(patients)

    def loss(logarithm: float) -> float:
        of_labels = tempered(probabilities, np.exp(logarithm))[np.arange(len(labels)), labels]
        return logarithm**2 / 2 - np.sum(weights * np.log(of_labels + TINY))

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x))


def conformal_threshold(of_labels: np.ndarray, patients: np.ndarray, coverage: float) -> float:
    """Returns the lowest probability at which a class is in a sample's conformal set.

    This is split conformal prediction for grouped data. Each of the n patients weighs 1 / (n + 1),
    shared among their samples, and the remaining weight stands for the new patient. The same
    total must also be covered with every sample weighing the same, or hard patients with many
    samples would make too many of all answers wrong and unmarked.

    Args:
        of_labels: The probability that each held-out sample gave to its own label.
        patients: Each sample's patient.
        coverage: The chance that the set of a new patient's sample holds its label. With too few
            patients to show that, the threshold is 0 and every set holds every class.
    """
    falling = np.argsort(-of_labels)
    count = len(set(patients))
    by_patient = np.cumsum(_patient_weights(patients)[falling])
    by_sample = np.linspace(0, count, len(patients) + 1)[1:]
    enough = np.minimum(by_patient, by_sample) >= coverage * (count + 1) - 1e-6
    return float(of_labels[falling][enough][0]) if enough.any() else 0.0


def _patient_weights(patients: np.ndarray) -> np.ndarray:
    _, own, counts = np.unique(patients, return_inverse=True, return_counts=True)
    return 1 / counts[own]
