"""A threshold on the probability of some classes, set for a sensitivity or a specificity."""

from collections.abc import Sequence
from math import floor
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from tfbach.config import Settings
from tfbach.errors import wrong_call
from tfbach.evaluation.contrasts import carcinoma_classes
from tfbach.evaluation.severity import is_ordered, named_classes, severities
from tfbach.phrases import counted, some


class OperatingPoint(BaseModel):
    """An answer is positive if the probabilities of `classes` add up to `threshold` or more.

    Attributes:
        aim: The figure that the threshold is set for.
        stated: The value that the user asked of it.
        samples: The held-out samples, positive or negative as `aim` needs, that set the threshold.
    """

    model_config = ConfigDict(frozen=True)

    classes: list[str]
    aim: Literal["sensitivity", "specificity"]
    stated: float
    threshold: float = 0.5
    samples: int = 0

    @classmethod
    def asked(cls, settings: Settings, classes: Sequence[str]) -> Self | None:
        """Returns the operating point that the settings ask for, with no threshold yet."""
        aims = {n: v for n in ("sensitivity", "specificity") if (v := getattr(settings, n))}
        if not (aims or settings.positive):
            return None
        if len(aims) != 1:
            raise wrong_call("An operating point needs one of --sensitivity and --specificity.")
        named = named_classes(settings.classes_in("positive", classes), classes, "--positive")
        ranks = severities(classes, settings.classes_in("class_order", classes))
        worse = [max(ranks, key=ranks.__getitem__)] if len(ranks) == 2 and is_ordered(ranks) else []
        positive = named or carcinoma_classes(classes) or worse
        if not 0 < len(positive) < len(classes):
            raise wrong_call(f"Give --positive some, and not all, of {some(classes, 30)}.")
        ((aim, stated),) = aims.items()
        return cls.model_validate({"classes": positive, "aim": aim, "stated": stated})

    def fitted(self, probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Self:
        """Returns the point with the threshold that held-out answers give.

        A new sample falls below the k-th lowest of n others with a chance of k / (n + 1), so the
        threshold is the strictest at which the expected figure is at least the stated one.
        """
        scores, mask = self.scores(probabilities, classes), self.mask(classes)
        sign = 1 if self.aim == "sensitivity" else -1
        own = np.sort(sign * scores[mask[labels] == (sign > 0)])
        if not len(own):  # With nothing to go by, every answer is on the safe side.
            return self.model_copy(update={"threshold": 0.0 if sign > 0 else 2.0, "samples": 0})
        spared = floor(round((len(own) + 1) * (1 - self.stated), 9))
        edge = float(sign * own[max(spared, 1) - 1])
        threshold = edge if sign > 0 else float(np.nextafter(np.float32(edge), np.float32(2)))
        return self.model_copy(update={"threshold": threshold, "samples": len(own)})

    def mask(self, classes: Sequence[str]) -> np.ndarray:
        """Returns 1 for each positive class, and 0 for the others."""
        return np.isin(classes, self.classes).astype(np.float32)

    def scores(self, probabilities: Any, classes: Sequence[str]) -> np.ndarray:
        """Returns the probability of the positive classes, along the last axis."""
        return (np.asarray(probabilities, np.float32) * self.mask(classes)).sum(axis=-1)

    def calls(self, probabilities: Any, classes: Sequence[str]) -> np.ndarray:
        """Tells which answers are positive."""
        return self.scores(probabilities, classes) >= np.float32(self.threshold)

    def note(self) -> str:
        """Says what the threshold is, and what it rests on."""
        side = "positive" if self.aim == "sensitivity" else "negative"
        is_few = round((self.samples + 1) * (1 - self.stated), 9) < 1
        return (
            f"An answer is positive if its probability of {' or '.join(self.classes)} is at least "
            f"{self.threshold:.3g}. That was set for a {self.aim} of {self.stated:g} on "
            f"{counted(self.samples, f'held-out {side} sample')}"
            + (", which are too few to reach it. Use `crossval` or `calibrate`." if is_few else ".")
        )
