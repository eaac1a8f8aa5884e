import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import tfbach
from tests import tiny
from tests.imaging.crops import read_patches
from tfbach.cohort.kinds import image
from tfbach.cohort.reading.reader import read_inputs
from tfbach.config import Settings
from tfbach.extraction.encoding import Encoding
from tfbach.extraction.engines.engine import Engine
from tfbach.extraction.extract import extract
from tfbach.extraction.views import View
from tfbach.imaging.grids import Tiling
from tfbach.imaging.slides import open_slide
from tfbach.models.encoders.encoder import build_encoder


class MeanColour:
    def __init__(self, key="mean", scale=None):
        self.patches = 0
        self.views = [View(Engine(lambda: self.encode, 3, key), Tiling(scale))]

    def encode(self, patches):
        self.patches += len(patches)
        return patches.mean(axis=(1, 2))


def samples_of(*paths, **options):
    return read_inputs(paths, Settings(**options)).samples


def test_features_lie_where_their_patches_do(tmp_path):
    colours = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
    pixels = colours.repeat(256, 0).repeat(256, 1)
    tifffile.imwrite(tmp_path / "deep.tif", pixels.astype(np.uint16) * 257)
    Image.fromarray(pixels[:256, :9]).save(tmp_path / "sliver.png")
    samples = samples_of(tmp_path / "sliver.png", tmp_path / "deep.tif")
    (_, sliver), (_, deep) = extract(samples, MeanColour().views, tmp_path)[0]
    np.testing.assert_array_equal(deep.read().reshape(5, 7, 3), colours)
    np.testing.assert_array_equal(sliver.read(), colours[0, :1])


def test_regions_stream_the_patches_of_their_grids(slides, tmp_path):
    samples = samples_of(slides)[:5]
    grids, problems = extract(samples, MeanColour(scale=0.25).views, tmp_path)
    assert not problems
    for sample, grid in grids:
        with open_slide(sample.path) as slide:
            patches = read_patches(slide, sample.region, sample.zoom(0.25), 0, 10**6)
        np.testing.assert_allclose(grid.read(), patches.mean(axis=(1, 2)), rtol=1e-6)


def test_only_what_is_new_or_damaged_is_encoded_again(tmp_path):
    path = tmp_path / "a.png"
    tiny.picture("red", 0).save(path)

    def encoded(scale=0.5, key="mean"):
        counter = MeanColour(key, scale)
        ((_, grid),), _ = extract(samples_of(path, mpp=0.5), counter.views, tmp_path)
        return counter.patches, grid.parts[0][1]

    count, grid = encoded()
    features = grid.read()
    assert (count, encoded()[0], encoded(scale=0.52)[0]) == (6, 0, 0)
    assert (encoded(scale=1.0)[0], encoded(key="other")[0]) == (2, 6)
    whole = Path(grid.pieces[0]).read_bytes()
    for damaged in (whole[:-5], bytes([whole[0] ^ 1]) + whole[1:]):
        Path(grid.pieces[0]).write_bytes(damaged)
        assert encoded()[0] == 6
        np.testing.assert_array_equal(grid.read(), features)
    tiny.picture("blue", 0).save(path)
    assert encoded()[0] == 6


@pytest.mark.parametrize("moment", ["before it is read", "while it is read", "and restored"])
def test_an_overwritten_file_is_never_cached_under_its_old_hash(moment, tmp_path, monkeypatch):
    path, copy, views = tmp_path / "a.png", tmp_path / "copy.png", MeanColour().views
    for each in (path, copy):
        Image.new("RGB", (256, 256), (200, 0, 0)).save(each)
    time.sleep(0.03)  # Longer than a tick of the file system's clock.
    samples, read = samples_of(path), image.read_image

    def overwritten(path):
        Image.new("RGB", (256, 256), (0, 0, 200)).save(path)
        pixels = read(path)
        if moment == "and restored":
            path.write_bytes(copy.read_bytes())
        return pixels

    with monkeypatch.context() as patch:
        if moment == "before it is read":
            overwritten(path)
        else:
            patch.setattr(image, "read_image", overwritten)
        grids, (problem,) = extract(samples, views, tmp_path)
    assert (grids, "was changed" in problem.message) == ([], True)
    ((_, grid),), _ = extract(samples_of(copy), views, tmp_path)
    assert grid.read().tolist() == [[200, 0, 0]]


def test_a_file_that_was_only_touched_is_still_read(tmp_path):
    tiny.picture("red", 0).save(tmp_path / "a.png")
    samples = samples_of(tmp_path / "a.png")
    (tmp_path / "a.png").touch()
    assert not extract(samples, MeanColour().views, tmp_path).problems


def test_the_key_covers_all_that_decides_features(quick):
    def key(encoder=None, **changes):
        return Encoding(Settings(**quick | changes), encoder).views(copies=True)[-1].key

    changed = build_encoder(Settings(**quick))
    changed.set_weights([weight + 1 for weight in changed.get_weights()])
    others = [
        *({"precision": "bfloat16"}, {"resize": "bilinear"}, {"engine": "openvino"}),
        *({"stain": "macenko"}, {"orientations": 2}, {"stain_copies": 1}),
    ]
    assert len({key(), key(changed), *(key(**each) for each in others)}) == 8
    assert key() == key(units=3)


def test_a_failure_spoils_no_neighbour(tmp_path):
    paths = [tmp_path / f"{n}.jpg" for n in range(3)]
    for n, path in enumerate(paths):
        tiny.picture("red", n).save(path)
    paths[1].write_bytes(paths[1].read_bytes()[:2000])
    samples = list(samples_of(*paths))
    samples.append(replace(samples[0], id="huge", mpp=20.0))
    grids, problems = extract(samples, MeanColour(scale=0.5).views, tmp_path / "cache")
    assert [
        sample.path for sample, grid in grids if grid.parts[0][1].pieces[0].is_intact()
    ] == paths[::2]
    assert [problem.path for problem in problems] == [str(paths[1]), "huge"]
    assert len([path for path in (tmp_path / "cache").rglob("*") if path.is_file()]) == 2


def test_the_feature_file_has_a_grid_and_an_id_for_each_sample(manifest, quick, tmp_path):
    features = tfbach.features(manifest, tmp_path / "f.h5", **tiny.FEATURES)
    with h5py.File(tmp_path / "f.h5") as file:
        saved = {data.attrs["id"]: data[()] for data in file.values()}
    assert saved.keys() == features.keys()
    assert saved["red/00.png"].shape == (2, 3, 12)
    np.testing.assert_array_equal(saved["red/02.png"], features["red/02.png"])
    with pytest.raises(tfbach.TfbachError, match="overwrites nothing"):
        tfbach.features(manifest, tmp_path / "f.h5", **tiny.FEATURES)
