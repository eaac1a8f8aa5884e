import numpy as np

from tfbach.evaluation.size_baseline import patch_count_predictions


def test_a_class_of_very_small_and_very_large_regions_is_found():
    patches, labels = [1, 2, 40, 50, 9000, 30000], ["01", "01", "1", "1", "01", "01"]
    assert patch_count_predictions(patches, labels, [3, 60, 2000]) == ["01", "1", "01"]


def test_equal_sizes_give_the_commonest_class():
    assert patch_count_predictions([48] * 3, ["a", "b", "b"], [1, 48]) == ["b", "b"]


def test_noise_is_not_memorised():
    labels = np.random.default_rng(0).choice(["a", "b"], 400)
    patches = range(1, 401)
    assert np.mean(labels == patch_count_predictions(patches, labels, patches)) < 0.65


def test_one_class_and_no_test_sample():
    assert patch_count_predictions([5], ["a"], [9]) == ["a"]
    assert patch_count_predictions([5], ["a"], []) == []
