import random
from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cohort.making import photo, region
from tfbach.cohort.splits.cross_validation import cross_validation
from tfbach.cohort.splits.holdout import holdout
from tfbach.config import Settings
from tfbach.errors import TfbachError

DEFAULT = Settings()

# Benign, in situ and invasive regions on each of BACH's slides A02 to A10.
BACH_SLIDES = [
    (6, 8, 3), (0, 8, 2), (0, 0, 1), (10, 2, 3), (5, 0, 1), (6, 0, 1), (1, 7, 84), (1, 23, 5),
    (0, 8, 1),
]  # fmt: skip


def parts(fold):
    return fold.train, fold.validation, fold.test


def labels(samples):
    return {sample.label for sample in samples}


def ids(samples):
    return sorted(sample.id for sample in samples)


def assert_apart(split, key):
    for fold in split.folds:
        for one, other in combinations(parts(fold), 2):
            assert {key(s) for s in one} & {key(s) for s in other} <= {None}


def numbered(per_class, classes="ABCD", **known):
    return [photo(f"{c}/{i}.png", c, **known) for c in classes for i in range(per_class)]


def by_patient(patients=20, each=3, classes="AB"):
    return [
        photo(f"{c}{p}_{i}.png", c, patient=f"{c}{p}", site=f"site{p % 3}")
        for c in classes
        for p in range(patients)
        for i in range(each)
    ]


def bach_regions():
    return [
        region(f"A{slide:02}.svs", 100 * kind + i, "BSI"[kind], patient=str(slide))
        for slide, counts in enumerate(BACH_SLIDES, 2)
        for kind, count in enumerate(counts)
        for i in range(count)
    ]


@st.composite
def tangled(draw):
    """Cohorts with copies, slides, patients in several classes and sites, and unknown patients."""
    rng = random.Random(draw(st.integers(0, 10**6)))
    unknown = draw(st.sampled_from([0, 0.5, 1]))
    samples = []
    for i in range(draw(st.integers(40, 90))):
        number = rng.randrange(40)
        known = {
            "patient": None if rng.random() < unknown else rng.choice("pP") + str(number),
            "site": f"s{rng.randrange(3) if rng.random() < 0.1 else number % 3}",
        }
        if rng.random() < 0.2:
            samples += [region(f"{i}.svs", n, rng.choice("ABC"), **known) for n in range(3)]
        else:
            copied = f"{rng.randrange(90)}.png" if rng.random() < 0.1 else None
            samples.append(photo(f"{i}.png", rng.choice("ABC"), copied, **known))
    return samples


@given(tangled(), st.integers(0, 99), st.sampled_from(["auto", "random"]))
def test_no_split_leaks_or_depends_on_row_order(samples, seed, mode):
    chosen = Settings(seed=seed, split=mode, folds=3, repeats=2)
    for make, used in [
        (holdout, chosen),
        (cross_validation, chosen),
        (cross_validation, chosen.replace(group="site")),
    ]:
        split = make(samples, used)
        assert split == make(samples[::-1], used)
        assert_apart(split, lambda s: s.content)
        if mode == "auto":
            assert_apart(split, lambda s: s.digest)
            assert_apart(split, lambda s: s.patient and s.patient.lower())
        for fold in split.folds:
            assert labels(fold.train) >= labels(fold.validation) != set()
            if used.group != "site":
                assert ids(sum(parts(fold), ())) == ids(samples)
        if make is cross_validation:
            tested = ids(s for fold in split.folds for s in fold.test)
            only_known = "only trained on" in split.method
            expected = [s for s in samples if not only_known or s.patient or s.id in tested]
            assert tested == ids(expected * 2)
        assert set(split.units) == set(ids(samples))


@settings(max_examples=60)
@given(st.lists(st.sets(st.sampled_from("ABCD"), min_size=1), min_size=3, max_size=7))
def test_a_holdout_is_refused_only_if_exhaustive_search_finds_none(patients):
    samples = [photo(f"{p}{c}", c, patient=str(p)) for p, held in enumerate(patients) for c in held]
    classes = labels(samples)
    possible = len(classes) > 1 and any(
        len({(side, c) for side, held in zip(sides, patients, strict=True) for c in held})
        == 3 * len(classes)
        for sides in product(range(3), repeat=len(patients))
    )
    if possible:
        assert all(labels(part) == classes for part in parts(holdout(samples, DEFAULT).folds[0]))
    else:
        with pytest.raises(TfbachError, match="cannot be split"):
            holdout(samples, DEFAULT)


def test_a_random_holdout_is_70_15_15_in_every_class():
    split = holdout(numbered(100), Settings(split="random"))
    counts = [Counter(s.label for s in part) for part in parts(split.folds[0])]
    assert counts == [dict.fromkeys("ABCD", n) for n in (70, 15, 15)]
    assert split.kind == "random"
    assert "overstates" in split.description()


def test_folds_are_even_and_numbered_across_repeats():
    split = cross_validation(by_patient(), Settings(folds=5, repeats=2))
    assert [(f.index, f.repeat) for f in split.folds] == [(i + 1, 1 + i // 5) for i in range(10)]
    assert all(Counter(s.label for s in f.test) == {"A": 12, "B": 12} for f in split.folds)
    assert len({fold.test for fold in split.folds}) == 10
    assert split.kind == "patients"
    assert split.units["A3_1.png"] == "A3"
    table = split.table()
    assert list(table.columns) == ["id", "patient", "fold", "part"]
    assert len(table) == 10 * 120
    assert set(table.part) == {"train", "validation", "test"}


def test_seeds_give_different_splits():
    assert len({holdout(by_patient(), Settings(seed=n)).folds[0].test for n in range(5)}) == 5


def test_a_final_fit_keeps_back_validation_only():
    (fold,) = holdout(by_patient(), DEFAULT, final=True).folds
    assert [len(part) for part in parts(fold)] == [102, 18, 0]


def test_unknown_patients_go_in_runs_of_neighbours():
    split = cross_validation(numbered(100), DEFAULT)
    for fold, label in product(split.folds, "ABCD"):
        numbers = sorted(int(s.path.stem) for s in fold.test if s.label == label)
        assert numbers == list(range(numbers[0], numbers[0] + 10))
    assert split.kind == "neighbours"
    assert "Patients were unknown" in split.description()


def test_a_run_gives_several_units_to_resample_and_none_spans_two_parts():
    split = holdout(numbered(100), DEFAULT)
    assert len({split.units[sample.id] for sample in split.folds[0].test}) >= 12
    assert_apart(split, lambda sample: split.units[sample.id])


@pytest.mark.parametrize("name", ["{c}/case{p}_{i}.png", "{c}/{p}/{i}.png"])
def test_runs_end_where_the_names_change_most(name):
    cases = {name.format(c=c, p=p, i=i): (c, p) for c in "AB" for p in range(17) for i in range(5)}
    samples = [photo(path, label) for path, (label, _) in cases.items()]
    for split in (holdout(samples, DEFAULT), cross_validation(samples, DEFAULT)):
        assert_apart(split, lambda sample: cases[sample.id])


def test_with_few_known_patients_they_are_kept_whole_and_the_rest_go_in_runs():
    split = holdout(numbered(70, "AB") + by_patient(4), DEFAULT)
    assert_apart(split, lambda sample: sample.patient)
    side = dict(split.table()[["id", "part"]].to_numpy())
    assert sum(side[f"A/{a}.png"] != side[f"A/{b}.png"] for a, b in pairwise(range(70))) <= 5
    assert "unknown for 140 of 164" in split.description()


def test_with_enough_known_patients_the_others_are_only_trained_on():
    samples = numbered(70, "AB") + by_patient(14)
    folds = cross_validation(samples, DEFAULT)
    for split in (folds, holdout(samples, DEFAULT, calibration=True)):
        assert_apart(split, lambda sample: sample.patient)
        table = split.table()
        assert set(table.query("patient == ''")["part"]) == {"train"}
        assert len(table) == len(samples) * len(split.folds)
    assert table.query("part == 'calibration'")["patient"].nunique() == 9
    assert sum(len(fold.test) for fold in folds.folds) == len(samples) - 140


def test_calibration_patients_come_from_given_validation_rows_or_not_at_all():
    def given(validation):
        parts = ["test"] * 4 + ["validation"] * validation + ["train"] * 40
        samples = [photo(f"{n}", "AB"[n % 2], patient=f"p{n}", part=p) for n, p in enumerate(parts)]
        (fold,) = holdout(samples, DEFAULT, calibration=True).folds
        return [len(part) for part in fold.parts.values()]

    assert given(20) == [40, 11, 9, 4]
    assert given(10) == [40, 10, 0, 4]
    assert given(0) == [25, 6, 9, 4]


@pytest.mark.parametrize("count", range(10, 60, 7))
def test_runs_are_shortened_until_each_fold_has_one(count):
    samples = [photo(f"{i}.png", "AB"[i % 2]) for i in range(count)]
    assert all(fold.test for fold in cross_validation(samples, DEFAULT).folds)


def test_slides_stay_whole():
    samples = [region(f"{s}.svs", n, "AB"[n % 2]) for s in range(6) for n in range(4)]
    split = holdout(samples, DEFAULT)
    assert split.kind == "slides"
    assert_apart(split, lambda sample: sample.file_id)


@pytest.mark.parametrize("seed", range(8))
def test_the_slide_with_most_of_a_class_is_trained_on(seed):
    (fold,) = holdout(bach_regions(), Settings(seed=seed)).folds
    assert all(labels(part) == set("BSI") for part in parts(fold))
    assert "8" in {sample.patient for sample in fold.train}


def test_more_folds_than_patients_names_the_most_that_work():
    with pytest.raises(TfbachError, match="--folds 9"):
        cross_validation(bach_regions(), DEFAULT)
    for fold in cross_validation(bach_regions(), Settings(folds=9)).folds:
        assert labels(fold.train) == labels(fold.validation) == set("BSI")
        assert len({sample.patient for sample in fold.test}) == 1


def test_a_class_of_two_patients_is_always_trained_on_but_cannot_be_held_out():
    samples = by_patient() + by_patient(2, classes="C")
    split = cross_validation(samples, Settings(folds=5))
    assert all("C" in labels(fold.train) for fold in split.folds)
    assert "In 2 folds the validation part lacks C" in split.description()
    assert "C" in labels(holdout(samples, DEFAULT, final=True).folds[0].validation)
    with pytest.raises(TfbachError, match="class C is too small to split: it has 2 patients"):
        holdout(samples, DEFAULT)


def given_split(**marked):
    return [replace(s, part=marked.get(s.site, "train")) for s in by_patient()]


def test_a_split_column_is_obeyed():
    samples = given_split(site0="test", site1="validation")
    split = holdout(samples, DEFAULT)
    assert split.kind == "given"
    assert dict(split.table()[["id", "part"]].to_numpy()) == {s.id: s.part for s in samples}


def test_validation_and_folds_come_from_the_training_side_of_a_given_split():
    samples = given_split(site0="test")
    split = holdout(samples, DEFAULT)
    assert ids(split.folds[0].test) == ids(s for s in samples if s.part == "test")
    assert labels(split.folds[0].validation) == {"A", "B"}
    assert_apart(split, lambda sample: sample.patient)
    folded = cross_validation(samples, DEFAULT)
    assert set(folded.table().id) == {s.id for s in samples if s.part == "train"}


def test_a_final_fit_uses_the_rows_marked_test_and_says_so():
    split = holdout(given_split(site0="test"), DEFAULT, final=True)
    assert not split.folds[0].test
    assert len(split.table()) == 120
    assert "marked test" in split.description()


def test_a_given_split_without_test_rows_suits_only_a_final_fit():
    samples = given_split(site0="validation")
    assert len(holdout(samples, DEFAULT, final=True).folds[0].validation) == 42
    with pytest.raises(TfbachError, match="no sample as test"):
        holdout(samples, DEFAULT)


def test_random_overrides_a_leaky_column_that_is_otherwise_refused():
    samples = given_split(site0="test")
    samples[0] = replace(samples[0], part="train")
    with pytest.raises(TfbachError, match="patient A0 is in different parts"):
        holdout(samples, DEFAULT)
    (fold,) = holdout(samples, Settings(split="random")).folds
    assert {sample.part for sample in fold.test} == {"train", "test"}
    assert {s.patient for s in fold.test} & {s.patient for s in fold.train}


def test_each_site_is_held_out_and_a_patient_who_moved_is_not_trained_on():
    samples = [*by_patient(), photo("moved.png", "A", patient="A0", site="site1")]
    split = cross_validation(samples, Settings(group="site"))
    assert split.kind == "sites"
    assert [{s.site for s in f.test} for f in split.folds] == [{"site0"}, {"site1"}, {"site2"}]
    assert_apart(split, lambda sample: sample.patient)
    assert "left out of that fold's training" in split.description()


@pytest.mark.parametrize(("site", "message"), [(None, "every sample's site"), ("x", "two sites")])
def test_holding_out_sites_needs_sites(site, message):
    with pytest.raises(TfbachError, match=message):
        cross_validation(numbered(9, site=site), Settings(group="site"))


def test_a_fold_with_nothing_to_validate_on_is_refused():
    samples = [photo(f"{c}{p}", c, patient=str(p)) for c in "AB" for p in range(2)]
    with pytest.raises(TfbachError, match="spared for validation"):
        cross_validation(samples, Settings(folds=2))
