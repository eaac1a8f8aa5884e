import pytest

from tfbach.evaluation.cautions import cautions

SOUND = {
    "n": 80,
    "patients": 40,
    "folds": 1,
    "split_kind": "patients",
    "balanced_accuracy": 0.6,
    "intervals": {"balanced_accuracy": [0.4, 0.8]},
    "per_class": {"a": {"n": 30}, "b": {"n": 30}, "c": {"n": 20}},
    "by_colour": {"balanced_accuracy": 0.5},
    "operating_point": {"aim": "sensitivity", "stated": 0.9, "sensitivity": 0.9},
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"per_class": SOUND["per_class"] | {"c": {"n": 0}}}, ["chance"]),
        ({"by_colour": {"balanced_accuracy": 0.56}}, ["colour"]),
        ({"operating_point": SOUND["operating_point"] | {"sensitivity": 0.86}}, ["point"]),
        ({"patients": 5}, ["noisy"]),
        ({"patients": 5, "folds": 5}, []),
    ],
)
def test_each_caution_has_its_own_cause(change, expected):
    assert list(cautions(SOUND | change)) == expected
