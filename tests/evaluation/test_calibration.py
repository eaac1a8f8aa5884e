import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

from tfbach.evaluation.calibration import conformal_threshold, fit_temperature, tempered
from tfbach.evaluation.confidence import calibration_figures, confidences, review_figures
from tfbach.evaluation.predictions import prediction_table

CLASSES = ["a", "b", "c"]


def drawn(count, seed=0):
    """Logits, and labels that follow their softmax."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (count, 3))
    return logits, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


@pytest.mark.parametrize("too_sure", [0.5, 3])
def test_a_known_temperature_is_found(too_sure):
    logits, labels = drawn(5000)
    found = fit_temperature(softmax(logits * too_sure, axis=1)[None], labels)
    assert found == pytest.approx(too_sure, rel=0.05)


def test_a_few_right_answers_do_not_make_it_certain():
    probabilities = np.full((1, 8, 3), (0.6, 0.2, 0.2))
    after = tempered(probabilities, fit_temperature(probabilities, [0] * 8))
    assert 0.8 < after[0, 0] < 0.97


def test_conformal_sets_cover_at_their_level_even_from_few_samples():
    scores = np.random.default_rng(0).random((4000, 20))
    covered = [row[0] >= conformal_threshold(row[1:], 0.9) for row in scores]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015)
    assert conformal_threshold(scores[0, :8], 0.9) == 0
    assert conformal_threshold(scores[0, :9], 0.9) == scores[0, :9].min()


def test_the_figures_are_scikit_learns():
    logits, labels = drawn(500)
    probabilities = softmax(2 * logits, axis=1)
    scored = prediction_table(range(500), probabilities, CLASSES, np.take(CLASSES, labels))
    right = probabilities.argmax(1) == labels
    accuracy, confidence = calibration_curve(right, probabilities.max(1), n_bins=10)
    bins = confidences(scored, CLASSES)["after"].reliability()
    np.testing.assert_allclose(bins[["accuracy", "confidence"]].T, [accuracy, confidence])
    after = calibration_figures(scored, CLASSES)["after"]
    assert after["log_loss"] == pytest.approx(log_loss(labels, probabilities))
    assert after["error"] == pytest.approx(bins["n"] @ abs(accuracy - confidence) / 500)


def test_unfamiliar_samples_go_to_review_first_and_then_the_least_sure():
    rows = [[0.99, 0.01, 0], [0.9, 0.1, 0], [0.4, 0.35, 0.25], [0.2, 0.8, 0]]
    flags = {"unfamiliar": [True, False, False, False], "review": [True, False, True, False]}
    scored = prediction_table("wxyz", rows, CLASSES, list("babb")).assign(least=0.3, **flags)
    found = review_figures(scored, CLASSES)
    assert (found["coverage"], found["share"], found["unfamiliar"]) == (0.75, 0.5, 0.25)
    assert (found["accuracy_flagged"], found["accuracy_unflagged"]) == (0, 1)
    assert [found["accuracy_by_share"][n] for n in ("0", "0.3", "0.5")] == [0.5, 2 / 3, 1]
