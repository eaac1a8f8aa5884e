"""Fits a run's reviewers, which mark the answers that a person should check."""

from collections.abc import Sequence

import keras
import numpy as np

from tfbach.cohort.splits.folds import Fold
from tfbach.inference.patch_answers import patch_scorer
from tfbach.models.review import PATCH_RULE, Reviewer, thinned
from tfbach.training.encoded_cohort import EncodedCohort

_SLIDES_OF_PATCHES = 128


def fit_reviewer(encoded: EncodedCohort, folds: Sequence[Fold], least: float) -> Reviewer:
    """Returns the reviewer of a model that was trained and validated on these folds."""
    seen = thinned(list({s.id: s for f in folds for s in f.train + f.validation}.values()))
    units = encoded.plan.split.units
    reviewer = Reviewer.fit(encoded.means(seen), [units[s.id] for s in seen], least)
    # A region's box also holds the tissue around its outline. Without the boxes' centres, a map
    # would find the inside of a large lesion unfamiliar, and give it no class.
    regions = [s for s in seen if s.on_slide and not s.is_bag]
    centres = np.array([encoded.grids[s.id].central_mean() for s in regions])
    return reviewer.extended(centres, [units[s.id] for s in regions], least)


def fit_patch_reviewer(
    encoded: EncodedCohort, folds: Sequence[Fold], head: keras.Model, least: float
) -> Reviewer:
    """Returns the reviewer of single patches, for the maps of a model of whole slides.

    Half of its references are the patches that the head attends to most. A rare lesion would
    otherwise be unfamiliar, and so get no diagnosis.
    """
    rng, answer = np.random.default_rng(encoded.plan.settings.seed), patch_scorer(head)
    seen = list({s.id: s for fold in folds for s in fold.train + fold.validation}.values())
    slides = [seen[n] for n in rng.permutation(len(seen))[:_SLIDES_OF_PATCHES]]
    each, patches, units, rare = PATCH_RULE.references // 2 // len(slides), [], [], []
    for slide in slides:
        features = encoded.grids[slide.id].under().read()
        telling = np.argsort(-answer(features).salience)[:each]
        chosen = np.union1d(telling, rng.permutation(len(features))[:each])
        patches.append(features[chosen])
        units += [encoded.plan.split.units[slide.id]] * len(chosen)
        rare.append(np.isin(chosen, telling[: 1 + len(features) // 200]))
    return Reviewer.fit(np.concatenate(patches), units, least, PATCH_RULE, np.concatenate(rare))
