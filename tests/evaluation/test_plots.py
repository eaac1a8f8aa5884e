from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve

from tfbach.evaluation.colours import class_colours
from tfbach.evaluation.inline import figure_svg
from tfbach.evaluation.plots import confusion_figure, history_figure, roc_figure

BACH = ["Benign", "InSitu", "Invasive", "Normal"]


def drawn_text(figure):
    svg = ElementTree.fromstring(figure_svg(figure))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_labels_run_down_the_confusion_matrix(make_scored):
    scored = make_scored()
    drawn = np.zeros((4, 4), int)
    for text in confusion_figure(scored, BACH).axes[0].texts:
        drawn[text.get_position()[::-1]] = int(text.get_text())
    np.testing.assert_array_equal(drawn, confusion_matrix(scored.label, scored.prediction))


def test_the_roc_curve_is_scikit_learns(make_scored):
    scored = make_scored()
    _, curve, dot, *_ = roc_figure(scored, BACH).axes[0].lines
    actual, called = scored.label == "Benign", scored.prediction == "Benign"
    expected = roc_curve(actual, scored.p_Benign, drop_intermediate=False)[:2]
    np.testing.assert_allclose(curve.get_data(), expected, atol=1e-12)
    rates = confusion_matrix(actual, called, normalize="true")[:, 1]
    np.testing.assert_allclose(dot.get_xydata(), [rates])


def test_a_missing_class_has_no_curve(make_scored):
    legend = roc_figure(make_scored(present=3), BACH).axes[0].get_legend()
    assert [text.get_text().split()[0] for text in legend.get_texts()] == [*BACH[:3], "Carcinoma"]


def test_two_classes_have_one_curve_with_its_auc(make_scored):
    scored = make_scored(["a", "b"])
    (text,) = roc_figure(scored, ["a", "b"]).axes[0].get_legend().get_texts()
    assert text.get_text() == f"b (AUC {roc_auc_score(scored.label, scored.p_b):.3f})"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [confusion_figure, roc_figure])
def test_labels_are_drawn_as_typed(make_scored, draw):
    classes = ["_other", "$5 to $9", r"$\grade$", "<1 & >2", "浸润癌", "two\x0blines"]
    drawn = drawn_text(draw(make_scored(classes), classes))
    assert {*classes[:-1], "two lines"} <= {text.partition(" (AUC")[0] for text in drawn}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [confusion_figure, roc_figure])
def test_the_widest_labels_leave_room_for_the_plot(make_scored, draw):
    classes = ["W" * 99, "癌" * 99]
    figure = draw(make_scored(classes), classes)
    figure_svg(figure)
    assert figure.axes[0].get_position().width * figure.get_figwidth() > 1


def test_long_labels_stay_distinct(make_scored):
    classes = [f"Invasive carcinoma, grade {grade}, with necrosis" for grade in (1, 2)]
    names = confusion_figure(make_scored(classes), classes).axes[0].get_yticklabels()
    first, second = (name.get_text() for name in names)
    assert first != second
    assert len(first) < 30


def test_each_fold_has_its_own_learning_curves(history):
    loss, accuracy = history_figure(pd.concat([history, history.assign(fold=2)[:3]])).axes
    assert [len(line.get_xdata()) for line in loss.lines] == [8, 3, 8, 3]
    np.testing.assert_array_equal(accuracy.lines[2].get_ydata(), history.val_accuracy)


@pytest.mark.filterwarnings("error")
def test_one_epoch_without_validation(history):
    text = drawn_text(history_figure(history[:1].assign(val_loss=np.nan, val_accuracy=np.nan)))
    assert "Training" in text
    assert "Validation" not in text


def test_a_class_keeps_its_colour_and_carcinoma_never_takes_benigns(make_scored):
    four = dict(zip(BACH, class_colours(BACH), strict=True))
    assert class_colours(["Normal", "benign"]) == [four["Normal"], four["Benign"]]
    assert class_colours(["Carcinoma", "Other"])[0] == four["Invasive"]
    assert not {*class_colours(["a", "b", "c"])} & {*four.values()}
    assert class_colours(["b", "a"]) == class_colours(["a", "b"])[::-1]
    assert roc_figure(make_scored(), BACH).axes[0].lines[1].get_color() == four["Benign"]
