import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

from tfbach.errors import TfbachError
from tfbach.evaluation.metrics import accuracy_scores, compute_metrics

BACH = ["Benign", "InSitu", "Invasive", "Normal"]


def binary_reference(scored, positive, weights=None):
    actual, called = scored.label.isin(positive), scored.prediction.isin(positive)
    score = sum(scored[f"p_{name}"] for name in positive)
    return {
        "n": actual.sum(),
        "sensitivity": sk.recall_score(actual, called, sample_weight=weights),
        "specificity": sk.recall_score(~actual, ~called, sample_weight=weights),
        "auc": sk.roc_auc_score(actual, score, sample_weight=weights),
    }


def assert_as_scikit_learn(block, scored, classes, weights=None):
    pair = scored.label, scored.prediction
    expected = {name: binary_reference(scored, [name], weights) for name in classes}
    assert block["n"] == len(scored)
    assert block["accuracy"] == approx(sk.accuracy_score(*pair, sample_weight=weights))
    assert block["balanced_accuracy"] == approx(
        sk.balanced_accuracy_score(*pair, sample_weight=weights)
    )
    assert block["auc"] == approx(np.mean([each["auc"] for each in expected.values()]))
    for name, figures in expected.items():
        assert {key: block["per_class"][name][key] for key in figures} == approx(figures)


@pytest.mark.parametrize(
    "classes", [BACH, ["overall", "carcinoma"], [f"{i:02}" for i in range(20, 0, -1)]]
)
def test_figures_match_scikit_learn(make_scored, classes):
    scored = make_scored(classes, folds=5)
    metrics = compute_metrics(scored, classes)
    assert_as_scikit_learn(metrics, scored, classes)
    confusion = sk.confusion_matrix(scored.label, scored.prediction, labels=classes)
    assert metrics["confusion"] == confusion.tolist()
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_auc_is_the_macro_mean_of_one_against_the_rest(make_scored):
    scored = make_scored(n=101)
    expected = sk.roc_auc_score(scored.label, scored.filter(like="p_"), multi_class="ovr")
    assert compute_metrics(scored, BACH)["auc"] == approx(expected)


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        (BACH, ["InSitu", "Invasive"]),
        (BACH[:3], ["InSitu", "Invasive"]),
        (["benign", "invasive", "normal"], ["invasive"]),
    ],
)
def test_carcinoma_against_the_rest(make_scored, classes, positive):
    scored = make_scored(classes)
    carcinoma = compute_metrics(scored, classes)["carcinoma"]
    expected = binary_reference(scored, positive)
    expected["accuracy"] = sk.accuracy_score(
        scored.label.isin(positive), scored.prediction.isin(positive)
    )
    assert {key: carcinoma[key] for key in expected} == approx(expected)
    assert carcinoma["classes"] == positive


@pytest.mark.parametrize("classes", [["Benign", "Invasive"], [*BACH, "Stroma"], ["a", "b", "c"]])
def test_other_classes_have_no_carcinoma_figures(make_scored, classes):
    assert compute_metrics(make_scored(classes), classes)["carcinoma"] is None


def test_sites_are_scored_apart(make_scored):
    scored = make_scored(site=["01"] * 50 + ["1"] * 40 + [""] * 30)
    by_site = compute_metrics(scored, BACH)["by_site"]
    assert set(by_site) == {"01", "1", ""}
    for site, rows in scored.groupby("site"):
        assert_as_scikit_learn(by_site[site], rows, BACH)


def test_patients_can_weigh_the_same(make_scored):
    scored = make_scored()
    weights = 1 / scored.patient.map(scored.patient.value_counts())
    assert_as_scikit_learn(compute_metrics(scored, BACH)["by_patient"], scored, BACH, weights)


def test_breakdowns_are_absent_without_their_columns(make_scored):
    metrics = compute_metrics(make_scored(patient="", unit=lambda table: table.id), BACH)
    assert (metrics["by_patient"], metrics["by_site"], metrics["by_patch_count"]) == (
        None,
        {},
        None,
    )
    assert (metrics["patients"], metrics["without_patient"], metrics["units"]) == (0, 120, 120)


def test_the_patch_count_is_scored(make_scored):
    scored = make_scored(n=10, by_patch_count="Benign")
    expected = {"n": 10, "accuracy": 0.3, "balanced_accuracy": 0.25}
    assert compute_metrics(scored, BACH)["by_patch_count"] == approx(expected)


def test_a_missing_class_is_undefined_and_left_out_of_means(make_scored):
    scored = make_scored(present=3, folds=3)
    metrics = compute_metrics(scored, BACH)
    normal = metrics["per_class"]["Normal"]
    assert normal["n"] == 0
    for block in (normal, normal["intervals"], normal["standard_errors"]):
        assert (block["sensitivity"], block["auc"]) == (None, None)
    assert normal["specificity"] == approx((scored.prediction != "Normal").mean())
    with pytest.warns(UserWarning, match="classes not in y_true"):
        assert_as_scikit_learn(metrics, scored, BACH[:3])


@pytest.mark.filterwarnings("error")
def test_one_sample(make_scored):
    metrics = compute_metrics(make_scored(n=1, skill=9), BACH)
    assert (metrics["accuracy"], metrics["balanced_accuracy"], metrics["auc"]) == (1, 1, None)
    assert metrics["per_class"]["Benign"]["specificity"] is None
    assert set(metrics["intervals"].values()) == set(metrics["standard_errors"].values()) == {None}


@pytest.mark.filterwarnings("error")
def test_no_sample_gives_the_same_keys_and_no_figure(make_scored):
    metrics = json.loads(json.dumps(compute_metrics(pd.DataFrame(), BACH), allow_nan=False))
    assert metrics.keys() == compute_metrics(make_scored(), BACH).keys()
    assert (metrics["n"], metrics["accuracy"], metrics["balanced_accuracy"]) == (0, None, None)
    assert metrics["per_class"]["Benign"]["sensitivity"] is None


def test_an_unknown_label_is_refused(make_scored):
    with pytest.raises(TfbachError, match="Stroma"):
        compute_metrics(make_scored(label="Stroma"), BACH)


def test_accuracy_scores_pair_by_position():
    labels = pd.Series(["1", "1", "1", "01"], index=[3, 2, 1, 0])
    scores = accuracy_scores(labels, pd.Series(["1", "1", "x", "01"]))
    assert scores == approx({"accuracy": 3 / 4, "balanced_accuracy": (2 / 3 + 1) / 2})
    assert accuracy_scores([], []) == {"accuracy": None, "balanced_accuracy": None}
