"""Operating points, severity, one answer for each patient, and paired comparisons."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from tfbach.config import Settings
from tfbach.errors import TfbachError
from tfbach.evaluation import comparison, uncertainty
from tfbach.evaluation.metrics import compute_metrics
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.evaluation.predictions import prediction_table
from tfbach.evaluation.severity import by_patient, is_ordered, severities

BACH = ["Benign", "InSitu", "Invasive", "Normal"]
BY_SEVERITY = ["Normal", "Benign", "InSitu", "Invasive"]


@pytest.mark.parametrize("aim", ["sensitivity", "specificity"])
def test_new_samples_reach_the_stated_figure_on_average(aim):
    rng, labels, reached = np.random.default_rng(0), np.arange(2058) % 2, []
    asked = OperatingPoint.asked(Settings(**{aim: 0.9}), ["benign", "malignant"])
    for _ in range(300):
        scores = 1 / (1 + np.exp(-rng.normal(labels)))
        probabilities = np.column_stack([1 - scores, scores])
        point = asked.fitted(probabilities[:58], labels[:58], ["benign", "malignant"])
        calls = point.calls(probabilities[58:], ["benign", "malignant"])
        reached.append(reference.recall_score(labels[58:], calls, pos_label=aim == "sensitivity"))
    assert (point.classes, point.samples) == (["malignant"], 29)
    assert np.mean(reached) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"positive": "a"}, "needs one of"),
        ({"sensitivity": 0.9, "specificity": 0.9}, "needs one of"),
        ({"sensitivity": 0.9}, "Give --positive some"),
        ({"sensitivity": 0.9, "positive": ["A", "b"]}, "and not all"),
        ({"sensitivity": 0.9, "positive": "a,c"}, "names 'c'. The classes are a, b"),
    ],
)
def test_an_operating_point_that_is_not_defined_is_refused(settings, message):
    with pytest.raises(TfbachError, match=message):
        OperatingPoint.asked(Settings(**settings), ["a", "b"])


@pytest.mark.parametrize(
    "order",
    [
        BY_SEVERITY,
        ["0_N", "1_PB", "4_ADH", "6_IC"],
        ["G1", "G2", "G3"],
        ["2", "10"],
        ["normal", "x"],
        ["Low grade", "High grade"],
    ],
)
def test_known_names_have_an_order_of_severity(order):
    ranks = severities(sorted(order))
    assert (sorted(ranks, key=ranks.get), is_ordered(ranks)) == (order, True)
    assert not is_ordered(severities(["IDC", "ILC"]))
    assert severities(["a", "b"], ["B", "a"]) == {"a": 1, "b": 0}


def test_a_patients_worst_finding_counts_and_a_doubt_that_could_hide_one():
    probabilities = [
        [0, 0, 0, 1],
        [0, 0.6, 0, 0.4],
        [0, 0.7, 0.3, 0],
        [0, 0, 1, 0],
        [1, 0, 0, 0],
        [0, 0, 0, 1],
    ]
    labels = ["Invasive", "Normal", "InSitu", "Normal", "Benign", "Normal"]
    table = prediction_table(list("abcdef"), probabilities, BACH, labels).assign(
        patient=["1", "1", "1", "2", "2", ""],
        reason=["", "uncertain", "", "", "unfamiliar", ""],
        positive=[False, True, False, True, False, False],
    )
    columns = ["id", "sample", "samples", "prediction", "label", "reason", "positive"]
    assert by_patient(table, severities(BACH))[columns].values.tolist() == [
        ["1", "c", 3, "InSitu", "Invasive", "uncertain", True],
        ["2", "d", 2, "Invasive", "Benign", "", True],
        ["f", "f", 1, "Normal", "Normal", "", False],
    ]


def test_the_new_figures_are_scikit_learns(make_scored):
    scored = make_scored()
    scored["positive"] = scored["p_Invasive"] >= 0.2
    point = OperatingPoint(classes=["Invasive"], aim="sensitivity", stated=0.9, threshold=0.2)
    found, pair = compute_metrics(scored, BACH, point=point), (scored.label, scored.prediction)
    assert found["f1"] == pytest.approx(reference.f1_score(*pair, average="macro"))
    assert found["kappa"] == pytest.approx(reference.cohen_kappa_score(*pair))
    weighted = reference.cohen_kappa_score(*pair, labels=BY_SEVERITY, weights="quadratic")
    assert found["weighted_kappa"] == pytest.approx(weighted)
    contrasts = [(found["per_class"][n], scored.label == n, scored.prediction == n) for n in BACH]
    for block, actual, called in [
        *contrasts,
        (found["operating_point"], scored.label == "Invasive", scored.positive),
    ]:
        precisions, recalls, f1, _ = reference.precision_recall_fscore_support(actual, called)
        names = ("npv", "ppv", "specificity", "sensitivity", "f1")
        np.testing.assert_allclose([block[name] for name in names], [*precisions, *recalls, f1[1]])
    worst = scored[["label", "prediction"]].map(BY_SEVERITY.index).groupby(scored.patient).max()
    assert found["patient_answers"]["n"] == len(worst)
    expected = reference.accuracy_score(worst.label, worst.prediction)
    assert found["patient_answers"]["accuracy"] == pytest.approx(expected)


def test_a_shortfall_is_amber(make_scored, render):
    scored = make_scored(review=False, reason="", unfamiliar=False, least=0.3)
    scored["positive"] = scored["p_Invasive"] >= 0.5
    for stated, amber in ((0.99, True), (0.01, False)):
        point = OperatingPoint(classes=["Invasive"], aim="sensitivity", stated=stated)
        page = render(scored, point=point, settings={"coverage": stated})
        assert page.count('caution">On the test samples, the sensitivity') == amber
        assert page.count('caution">The coverage of') == amber


def equal_models(rng, patients):
    """Two models of the same skill, whose mistakes cluster by patient. Patients differ in size."""
    unit = np.repeat(np.arange(patients), rng.integers(1, 12, patients))
    truth, hardness = unit % 2, rng.normal(size=patients)
    for _ in range(2):
        margins = 1 + (hardness + rng.normal(size=patients))[unit] + rng.normal(size=len(unit))
        scores = 1 / (1 + np.exp(-margins * (2 * truth - 1)))
        labels = np.take(["a", "b"], truth)
        table = prediction_table(
            range(len(unit)), np.column_stack([1 - scores, scores]), "ab", labels
        )
        yield table.assign(unit=unit, repeat=1)


def test_the_interval_of_two_equal_models_holds_zero_as_often_as_it_claims(monkeypatch):
    monkeypatch.setattr(uncertainty, "RESAMPLES", 400)
    rng = np.random.default_rng(0)
    pairs = [comparison.differences([*equal_models(rng, 20)], ["a", "b"])[1][0] for _ in range(150)]
    low, high = pd.DataFrame([pair["interval"] for pair in pairs]).T.to_numpy()
    assert 0.91 <= np.mean((low <= 0) & (high >= 0)) <= 0.99
