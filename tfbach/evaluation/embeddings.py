"""What the samples' embeddings, the means of their patches' features, are arranged by."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from tfbach.cohort.sample import Sample
from tfbach.evaluation.colours import GREY, class_colours
from tfbach.evaluation.inline import ShownFigure
from tfbach.evaluation.plots import short_names

MOST_SAMPLES = 1500
_COMPONENTS = 50
_FOLDS = 5
_MOST_IN_LEGEND = 10
# Strong colours, then pale ones. Grey, the eighth of each, is left for what is unknown.
_HUES = [colormaps["tab20"](2 * n + pale) for pale in (0, 1) for n in range(10) if n != 7]


class Embeddings(NamedTuple):
    """Some samples' `label`, `patient`, `site` and `unit`, and their principal components."""

    facts: pd.DataFrame
    components: np.ndarray

    @classmethod
    def of(
        cls,
        samples: Sequence[Sample],
        units: Mapping[str, str],
        means: Callable[[Sequence[Sample]], np.ndarray],
    ) -> Self | None:
        """Returns those of up to `MOST_SAMPLES` samples, or None if there are too few to draw."""
        from sklearn.utils.extmath import randomized_svd

        chosen = sorted(samples, key=lambda sample: sample.content)[:MOST_SAMPLES]
        if len(chosen) < 3 or (rows := means(chosen)).shape[1] < 2:
            return None
        spread = rows.std(axis=0)
        rows = (rows - rows.mean(axis=0)) / (spread + spread.mean() / 10 + 1e-6)
        left, sizes, _ = randomized_svd(rows, min(_COMPONENTS, *rows.shape), random_state=0)
        facts = [(s.label or "", s.patient or "", s.site or "", units[s.id]) for s in chosen]
        return cls(pd.DataFrame(facts, columns=["label", "patient", "site", "unit"]), left * sizes)

    def site_prediction(self) -> dict[str, Any] | None:
        """Scores logistic regression that tells a sample's site, in folds that keep units apart."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import balanced_accuracy_score
        from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

        units = self.facts[self.facts["site"] != ""].groupby("site")["unit"].nunique()
        if len(units := units[units > 1]) < 2:
            return None
        known = self.facts["site"].isin(units.index).to_numpy()
        sites, groups = (self.facts[name].to_numpy(str)[known] for name in ("site", "unit"))
        folds = StratifiedGroupKFold(min(_FOLDS, int(units.max())))
        parts = [
            (a, b) for a, b in _quietly(lambda: [*folds.split(sites, sites, groups)]) if len(b)
        ]
        if any(len(set(sites[rest])) < 2 for rest, _ in parts):
            return None
        model = LogisticRegression(class_weight="balanced", max_iter=300)
        told = _quietly(lambda: cross_val_predict(model, self.components[known], sites, cv=parts))
        score = float(balanced_accuracy_score(sites, told))
        return {"n": len(sites), "sites": len(units), "balanced_accuracy": score}

    def figure(self, classes: Sequence[str]) -> Figure:
        """Draws the first two components, coloured by class and by any known patient and site."""
        shown = [n for n in ("label", "patient", "site") if self.facts[n].nunique() > 1] or [
            "label"
        ]
        figure = ShownFigure(figsize=(3.4 * len(shown), 4.2))
        figure.subplots_adjust(0.02, 0.24, 0.98, 0.92, 0.08)
        for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
            values = self.facts[name]
            keys = list(classes) if name == "label" else sorted(set(values) - {""})
            spare = [_HUES[n % len(_HUES)] for n in range(len(keys))]
            colours = dict(
                zip(keys, class_colours(keys) if name == "label" else spare, strict=True)
            )
            points = [colours.get(value, GREY) for value in values]
            axes.scatter(*self.components[:, :2].T, 14, points, alpha=0.85, lw=0)
            axes.set(xticks=[], yticks=[], title=f"By {'class' if name == 'label' else name}")
            axes.spines[:].set_color(GREY)
            if name != "patient" and len(keys) <= _MOST_IN_LEGEND:
                dots = [axes.scatter([], [], 20, [colour]) for colour in colours.values()]
                place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 2}
                legend = axes.legend(dots, short_names(keys), fontsize=8, frameon=False, **place)
                for text in legend.get_texts():
                    text.set_parse_math(False)
        return figure


def _quietly(work: Callable[[], Any]) -> Any:
    """scikit-learn warns of small classes and slow convergence, which change nothing here."""
    with warnings.catch_warnings(action="ignore"):
        return work()
