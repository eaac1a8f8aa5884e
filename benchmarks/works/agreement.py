"""How far other engines, exports and maps agree with the run and with BACH. Nothing is timed."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import tfbach
from benchmarks.bench import PRECISIONS, Bench
from tfbach.cohort.labels import label_key
from tfbach.imaging.annotations.reader import read_annotations


def _compare(title: str, table: pd.DataFrame, expected: pd.DataFrame) -> None:
    same = table["prediction"].to_numpy() == expected["prediction"].to_numpy()
    gap = np.abs(table.filter(like="p_").to_numpy() - expected.filter(like="p_").to_numpy()).max()
    print(
        f"{title}: the same prediction on {same.sum()} of {len(same)}, within {gap:.1g}", flush=True
    )


def engines(bench: Bench) -> None:
    """The features and test predictions that `train` gives on each engine."""
    run, default = tfbach.Run.open(bench.trained()), tfbach.features(bench.manifest)
    tested = [bench.manifest.parent / name for name in run.predictions["id"]]
    _compare(
        "The run on openvino", tfbach.predict(run, tested, engine="openvino").table, run.predictions
    )
    rounded = tfbach.train(bench.manifest, bench.scratch / "int8", engine="openvino-int8")
    _compare(
        "A run on int8, on keras",
        tfbach.predict(rounded, tested, engine="keras").table,
        rounded.predictions,
    )
    for each in (run, rounded):
        figures = {name: round(each.metrics[name], 3) for name in ("accuracy", "balanced_accuracy")}
        print(f"Trained on {each.settings.engine}: {figures}")
    for engine in ("openvino", "openvino-int8"):
        data = bench.manifest if engine.endswith("int8") else _manifest(tested, bench)
        found = tfbach.features(data, engine=engine)
        pairs = zip(run.predictions["id"], tested, strict=True)
        a, b = np.stack([(default[n], found[n if n in found else str(p)]) for n, p in pairs], 1)
        cosines = (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
        print(f"{engine}: feature cosine {cosines.mean():.5f}, least {cosines.min():.5f}")


def _manifest(paths: list[Path], bench: Bench) -> Path:
    pd.DataFrame({"path": paths}).to_csv(path := bench.scratch / "tested.csv", index=False)
    return path


def exports(bench: Bench) -> None:
    """The SavedModels on 20 photos, and the quantised LiteRT files on all 400."""
    import tensorflow as tf

    some, run = bench.photos[::20], bench.trained()
    expected = {
        p: tfbach.predict(run, some, precision=p).table.filter(like="p_") for p in PRECISIONS
    }
    for own in PRECISIONS:
        served = tf.saved_model.load(bench.export(own, "--precision", own)).signatures
        got = served["serving_default"](image_bytes=tf.stack(list(map(tf.io.read_file, some))))
        gaps = {p: f"{np.abs(got['probabilities'] - expected[p]).max():.1g}" for p in PRECISIONS}
        print(f"SavedModel in {own}, against predict in each precision: {gaps}", flush=True)
    mobile = bench.export("litert", "--format", "litert", "--quantize")
    size = sum(path.stat().st_size for path in Path(mobile).glob("*.tflite"))
    tables = (tfbach.predict(model, bench.photos).table for model in (mobile, run))
    _compare(f"LiteRT, {size / 1e6:.1f} MB", *tables)


def outlines(bench: Bench) -> None:
    """The map of A03 against BACH's outlines, by area. Tissue outside them counts as normal."""
    found = tfbach.map(bench.trained(), bench.slide, bench.scratch / "A03")
    ours, theirs = (
        _by_class(f) for f in (found.folder / "regions.geojson", bench.slide.with_suffix(".xml"))
    )
    tissue = shapely.union_all(list(ours.values()))
    theirs[label_key("Normal")] = tissue - shapely.union_all(list(theirs.values()))
    areas = pd.DataFrame({a: {b: (ours[a] & theirs[b]).area for b in theirs} for a in ours})
    shares = areas[areas.sum(axis=1) > 0] / tissue.area
    print(
        f"\nFamiliar tissue of A03, by outline (down) and map (across)\n{shares.round(3)}\n{found}"
    )


def _by_class(path: Path) -> dict[str, shapely.Geometry]:
    regions = read_annotations(path).regions
    keys = [label_key(region.label) for region in regions]
    return {
        key: shapely.union_all(
            [r.outline for r, own in zip(regions, keys, strict=True) if own == key]
        )
        for key in sorted(set(keys))
    }


WORKS = (engines, exports, outlines)
