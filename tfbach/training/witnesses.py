"""Starts an attention head on bags in which few patches show the class.

Such patches are called witnesses. With 1% of them, a slide's gradient is nearly all noise, and
attention learns to recognise the training slides instead. So likely witnesses are first found
without gradients, and the head is warmed up on small bags in which they are common.
"""

from collections.abc import Iterator, Sequence

import keras
import numpy as np

from tfbach.config import Settings
from tfbach.extraction.pipelines import generator_errors, pipeline
from tfbach.extraction.sequences import ragged, ragged_spec
from tfbach.models.graph import attention_of
from tfbach.training.batches import Examples

# The patches that are searched: up to so many slides, and so many feature values in all.
MOST_SLIDES, MOST_VALUES = 128, 2**26
WITNESS_SHARE, FEWEST_WITNESSES = 0.01, 4
ROUNDS = 4
REFERENCES = 2048
WARM_UP_STEPS, WARM_UP_BAGS, OTHER_PATCHES = 200, 8, 56


def warm_up(head: keras.Model, train: Examples, settings: Settings) -> None:
    """Adapts a compiled attention head to the training bags, and trains it on their witnesses.

    Any other head, or one for images or regions, is left as it is.
    """
    layers = [layer for layer in attention_of(head) if layer.by_feature]
    if not layers:
        return
    rng = np.random.default_rng([settings.seed, 4])
    bags, labels = _sampled(train, rng)
    count = sum(map(len, bags))
    centre = (np.sum([bag.sum(axis=0, dtype=float) for bag in bags], 0) / count).astype("f")
    spread = np.sqrt(np.sum([np.square(bag - centre).sum(axis=0) for bag in bags], 0) / count)
    spread += spread.mean() / 10 + 1e-6  # Keeps a nearly constant feature from being blown up.
    layers[0].adapt(centre, spread)
    shortlists = likely_witnesses([(bag - centre) / spread for bag in bags], labels, rng)

    def small_bag(number: int) -> np.ndarray:
        others = rng.integers(len(bags[number]), size=OTHER_PATCHES)
        return bags[number][np.concatenate([shortlists[number], others])]

    def batches() -> Iterator[tuple]:
        for _ in range(WARM_UP_STEPS):
            chosen = rng.integers(len(bags), size=WARM_UP_BAGS)
            yield ragged(list(map(small_bag, chosen))), labels[chosen]

    with generator_errors():
        head.fit(
            pipeline(batches, ragged_spec(train.width), WARM_UP_STEPS), shuffle=False, verbose=0
        )


def likely_witnesses(
    bags: Sequence[np.ndarray], labels: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Returns, for each bag of standardised features, its likeliest witnesses of every class.

    A class's first candidates are the patches that are least like any patch of the other classes.
    A linear discriminant of those candidates then picks better ones, for some rounds. A bag's own
    candidates never enter its discriminant, so a stain or an artefact of one slide is not kept.
    """
    covariance = sum(bag.T @ bag for bag in bags) / sum(map(len, bags))
    whitening = np.linalg.inv(covariance + np.eye(bags[0].shape[1])).astype(np.float32)
    found: list[list[np.ndarray]] = [[] for _ in bags]
    for label in np.unique(labels):
        own: list[int] = np.flatnonzero(labels == label).tolist()
        others = [bag for bag, other in zip(bags, labels, strict=True) if other != label]
        if len(own) < 2 or not others:
            continue
        each = REFERENCES // len(others) + 1
        references = _unit(np.concatenate([o[rng.integers(len(o), size=each)] for o in others]))
        background = np.mean([bag.mean(axis=0) for bag in others], axis=0)
        best = {n: _highest(-(_unit(bags[n]) @ references.T).max(axis=1)) for n in own}
        for _ in range(ROUNDS):
            means = np.stack([bags[n][best[n]].mean(axis=0) for n in own]) - background
            directions = (means.sum(axis=0) - means) @ whitening
            best = {n: _highest(bags[n] @ way) for n, way in zip(own, directions, strict=True)}
        # The other bags give their closest look-alikes, which the head must learn to pass over.
        for n, bag in enumerate(bags):
            found[n].append(best[n] if n in best else _highest(bag @ directions.sum(axis=0)))
    return [np.concatenate([np.zeros(0, int), *each]) for each in found]


def _sampled(train: Examples, rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns random patches of random bags, with as many bags of each class as can be."""
    order = rng.permutation(len(train.grids))
    labels = np.asarray(train.labels)[order]
    turns = np.cumsum(labels[:, None] == np.arange(train.classes), 0)[range(len(order)), labels]
    chosen = np.argsort(turns, kind="stable")[:MOST_SLIDES]
    most, bags = MOST_VALUES // train.width // len(chosen), []
    for grid in (train.grids[n].under() for n in order[chosen]):
        bags.append(grid.read(np.sort(rng.permutation(len(grid))[:most])))
    return bags, labels[chosen]


def _highest(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores)[: max(FEWEST_WITNESSES, round(WITNESS_SHARE * len(scores)))]


def _unit(patches: np.ndarray) -> np.ndarray:
    return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6)
