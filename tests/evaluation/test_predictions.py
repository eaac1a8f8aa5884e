import pytest

from tfbach.evaluation.predictions import prediction_table


def test_columns_follow_the_models_order_and_text_stays_text():
    table = prediction_table(["007", "NA"], [[0.2, 0.8], [0.5, 0.5]], ["2", "01"], ["2", "2"])
    assert list(table.to_dict("list").items()) == [
        ("id", ["007", "NA"]),
        ("label", ["2", "2"]),
        ("prediction", ["01", "2"]),
        ("p_2", [0.2, 0.5]),
        ("p_01", [0.8, 0.5]),
    ]


def test_no_sample_still_gives_the_columns():
    assert list(prediction_table([], [], ["a", "b"])) == ["id", "prediction", "p_a", "p_b"]


def test_probabilities_of_the_wrong_shape_are_not_rearranged():
    with pytest.raises(ValueError, match="Shape"):
        prediction_table(["x", "y", "z"], [[0.1, 0.2, 0.3], [0.9, 0.8, 0.7]], ["a", "b"])
