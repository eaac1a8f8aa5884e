import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import accuracy_score, recall_score

from tfbach.evaluation import uncertainty
from tfbach.evaluation.metrics import compute_metrics

BACH = ["Benign", "InSitu", "Invasive", "Normal"]


def spread(metrics):
    """Every interval's ends and every standard error, overall and for one class."""
    blocks = (metrics, metrics["per_class"]["InSitu"], metrics["by_patient"])
    ends = [end for block in blocks for pair in block["intervals"].values() for end in pair]
    return ends + [error for block in blocks for error in block["standard_errors"].values()]


def test_intervals_match_scipys_bootstrap_of_patients(make_scored):
    scored = make_scored(n=200)
    # Whole patients are right or wrong, so resampling samples would give half the width.
    right = scored.patient < "P30"
    scored["prediction"] = scored.label.where(right, np.roll(scored.label, 1))
    patients = right.groupby(scored.patient).agg(["sum", "size"])
    expected = stats.bootstrap(
        (patients["sum"], patients["size"]),
        lambda correct, size, axis: correct.sum(axis) / size.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    assert compute_metrics(scored, BACH)["intervals"]["accuracy"] == approx(expected, abs=0.02)


def test_the_interval_of_an_auc_matches_scipys_bootstrap(make_scored):
    scored = make_scored(["a", "b"], unit=lambda table: table.id)

    def auc(actual, score, axis):
        ranks, positive = stats.rankdata(score, axis=axis), actual.sum(axis)
        won = (ranks * actual).sum(axis) - positive * (positive + 1) / 2
        return won / (positive * (len(scored) - positive))

    expected = stats.bootstrap(
        (scored.label == "b", scored.p_b), auc, paired=True, method="percentile", random_state=0
    ).confidence_interval
    intervals = compute_metrics(scored, ["a", "b"])["per_class"]["b"]["intervals"]
    assert intervals["auc"] == approx(expected, abs=0.01)


def test_repeats_narrow_nothing(make_scored):
    once = make_scored(folds=5)
    thrice = pd.concat([once.assign(repeat=r + 1, fold=once.fold + 5 * r) for r in range(3)])
    single, repeated = compute_metrics(once, BACH), compute_metrics(thrice, BACH)
    assert (repeated["n"], repeated["folds"], repeated["repeats"]) == (120, 15, 3)
    assert spread(repeated) == approx(spread(single))


def test_repeats_that_disagree_narrow_nothing_either(make_scored):
    repeats = [make_scored(seed=r, repeat=r, fold=r, unit=lambda t: t.id) for r in range(1, 5)]
    widths = [np.ptp(compute_metrics(rows, BACH)["intervals"]["accuracy"]) for rows in repeats]
    assert np.ptp(compute_metrics(pd.concat(repeats), BACH)["intervals"]["accuracy"]) > min(widths)


def test_the_result_depends_on_the_seed_but_not_on_row_order_or_chunks(make_scored, monkeypatch):
    scored = make_scored(folds=5)
    expected = spread(compute_metrics(scored, BACH))
    assert spread(compute_metrics(scored, BACH, seed=1)) != approx(expected)
    monkeypatch.setattr(uncertainty, "_WEIGHTS_AT_ONCE", 4 * len(scored))
    assert spread(compute_metrics(scored[::-1], BACH)) == approx(expected)


@pytest.mark.parametrize(("skill", "correct"), [(20, 8), (-20, 0)])
def test_a_uniform_score_gets_the_exact_binomial_interval(make_scored, skill, correct):
    scored = make_scored(n=32, skill=skill, unit=np.repeat(list("abcdefgh"), 4))
    expected = stats.binomtest(correct, 8).proportion_ci(method="exact")
    assert compute_metrics(scored, BACH)["intervals"]["accuracy"] == approx(expected)


def test_a_class_from_one_patient_has_no_interval(make_scored):
    scored = make_scored(unit=lambda table: table.patient.mask(table.label == "InSitu", "one"))
    intervals = compute_metrics(scored, BACH)["per_class"]["InSitu"]["intervals"]
    assert (intervals["sensitivity"], intervals["auc"]) == (None, None)
    assert intervals["specificity"][0] < intervals["specificity"][1]


def test_standard_errors_leave_out_folds_that_lack_the_class(make_scored):
    scored = make_scored(folds=5).query("fold != 2 or label != 'Normal'")
    folds = [rows for _, rows in scored.groupby("fold")]
    accuracies = [accuracy_score(rows.label, rows.prediction) for rows in folds]
    recalls = [
        recall_score(rows.label == "Normal", rows.prediction == "Normal")
        for rows in folds[:1] + folds[2:]
    ]
    metrics = compute_metrics(scored, BACH)
    normal = metrics["per_class"]["Normal"]
    assert [fold["accuracy"] for fold in metrics["by_fold"]] == approx(accuracies)
    assert metrics["standard_errors"]["accuracy"] == approx(stats.sem(accuracies))
    assert normal["standard_errors"]["sensitivity"] == approx(stats.sem(recalls))
