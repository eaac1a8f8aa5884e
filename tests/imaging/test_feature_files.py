import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import bags
from tfbach.cohort.kinds.features import grid_of
from tfbach.errors import TfbachError
from tfbach.imaging.feature_files import FeatureSource, read_features, read_header

FEATURES = np.arange(23 * 4, dtype="f").reshape(23, 4)


def written(path, attrs=(), **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attrs)
    return path


@pytest.mark.parametrize(
    ("tool", "extractor", "last"),
    [
        ("clam", None, [2024, 1324]),
        ("trident", "uni_v1 at 128 µm", [2024, 1324]),
        ("stamp", "uni_v1 at 256 µm", [1012, 662]),
    ],
)
def test_each_tools_layout_gives_the_same_features_and_grid(tool, extractor, last, tmp_path):
    path = bags.write_features(tmp_path / "a.h5", FEATURES, tool)
    header = read_header(path)
    np.testing.assert_array_equal(read_features(path), FEATURES, strict=True)
    assert (header.source, header.corners[-1].tolist()) == ((4, extractor), last)
    grid = grid_of(header)
    assert (grid.shape, grid.cells()[[0, 1, 10, 22]].tolist()) == ((10, 3), [0, 3, 1, 8])


@pytest.mark.parametrize(
    "storage",
    [{}, {"chunks": (1, 4)}, {"chunks": (5, 4)}, {"chunks": (5, 3)}, {"compression": "gzip"}],
)
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", "<f8", "<i2"])
def test_how_the_array_is_stored_changes_nothing(storage, dtype, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512 * (dtype == "<f8")) as file:
        file.create_dataset("features", data=FEATURES.astype(dtype), **storage)
    np.testing.assert_array_equal(read_features(tmp_path / "a.h5"), FEATURES, strict=True)


def test_rows_that_were_appended_in_batches_are_read_in_order(tmp_path):
    features = np.random.default_rng(0).random((500, 64), np.float32)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("features", (500, 64), "f", chunks=(1, 64))
        for start in (400, 0, 100, 300, 200):
            data[start : start + 100] = features[start : start + 100]
            file[f"between {start}"] = np.ones(99)
    np.testing.assert_array_equal(read_features(tmp_path / "a.h5"), features)


def test_a_batch_axis_one_embedding_and_missing_coordinates_are_read(tmp_path):
    batched = written(tmp_path / "a.h5", features=FEATURES[None], coords=np.zeros((1, 23, 2)))
    assert read_features(batched).shape == (23, 4)
    assert len(grid_of(read_header(batched))) == 23
    single = written(tmp_path / "b.h5", features=FEATURES[0], coords=np.zeros((23, 2)))
    assert (read_features(single).shape, read_header(single).corners) == ((1, 4), None)
    assert grid_of(read_header(written(tmp_path / "c.h5", feats=FEATURES))).shape == (5, 5)


def test_extractors_match_unless_what_both_state_differs(tmp_path):
    def source(**attrs):
        return read_header(written(tmp_path / "a.h5", attrs, feats=FEATURES)).source

    uni = source(extractor="UNI-0a1b2c3d", tile_size=256, unit="um")
    assert uni.extractor == "UNI at 256 µm"
    assert all(map(uni.matches, [source(), source(savetodir="/x/features_uni"), uni]))
    others = [source(extractor=np.bytes_(b"conch")), source(tile_size_um=128), FeatureSource(5)]
    assert not any(map(uni.matches, others))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"coords": np.zeros((3, 2))}, "only coordinates"),
        ({"x": FEATURES}, "no data set named features or feats"),
        ({"features": np.zeros((0, 4))}, "at least one patch"),
        ({"features": np.zeros((2, 3, 4))}, r"shape \(2, 3, 4\)"),
        ({"features": np.array([b"a"])}, "Save them as numbers"),
        ({"features": FEATURES, "coords": np.zeros((22, 2))}, "23 rows of features"),
        ({"features": FEATURES, "coords": np.full((23, 2), np.nan)}, "no places on a slide"),
        ({"features": h5py.ExternalLink("other.h5", "features")}, "does not itself hold"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(arrays, message, tmp_path):
    with pytest.raises(TfbachError, match=f"a.h5: .*{message}"):
        read_header(written(tmp_path / "a.h5", **arrays))


def test_a_huge_array_is_refused_from_its_header(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (10**9, 1024), "f", chunks=(1, 1024))
    with pytest.raises(TfbachError, match="may have 2,000,000 patches"):
        read_header(tmp_path / "a.h5")


@given(st.lists(st.tuples(st.integers(-(10**8), 10**8), st.integers(0, 10**8)), min_size=1))
def test_any_coordinates_give_a_bounded_grid_with_every_patch(tmp_path_factory, points):
    path = tmp_path_factory.getbasetemp() / "points.h5"
    grid = grid_of(
        read_header(bags.write_features(path, np.ones((len(points), 1)), coords=np.array(points)))
    )
    assert grid.rows * grid.cols <= 4_000_000
    assert np.nansum(grid.spread(np.ones(len(grid)))) == len(points)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    data = bags.write_features(tmp_path / "a.h5", FEATURES).read_bytes()
    for length in (0, 7, len(data) // 2, len(data) - 1):
        (tmp_path / "a.h5").write_bytes(data[:length])
        with pytest.raises(TfbachError, match="not a readable HDF5 file"):
            read_features(tmp_path / "a.h5")


def test_an_attribute_whose_type_is_damaged_is_passed_over(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["feats"] = np.ones((2, 3), "f")
        file.attrs["extractor"] = "uni"
    # HDF5's message for a string of variable length, changed to a kind that does not exist.
    sound, damaged = b"\x19\x01\x01\x00\x10", b"\x19\x07\x01\x00\x10"
    assert path.read_bytes().count(sound) == 1
    path.write_bytes(path.read_bytes().replace(sound, damaged))
    assert read_header(path).source == (3, None)
