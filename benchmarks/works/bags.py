"""Whole slides and feature files, beside TIAToolbox and a plain PyTorch gated-attention model."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import tfbach
from benchmarks import inputs
from benchmarks.bench import PRECISIONS, Bench
from benchmarks.contest import Contestant, measure, race, report, show

SLIDES, PATCHES, WIDTH = 200, 10_000, 1024


def slide_features(bench: Bench) -> None:
    """A slide to features, with tissue detection. Each round has new tissue in a third of it."""
    folder, slides = bench.folder("slides"), []
    for turn in range(3):
        photos = [*bench.photos[turn::50], *[None] * 16]
        slides.append(
            str(inputs.slide_of(photos, 4, folder / f"{turn}.svs", "jpeg", outline=False))
        )
    contestants = {
        "tfbach": Contestant(
            "ours.features", {"rounds": [[s] for s in slides], "options": {"scale": 0.42}}
        ),
        "TIAToolbox": bench.peer("tiatoolbox_slide", slides=slides),
    }
    show("Slide to features, 384 patches of tissue a round", race(contestants, len(slides)), sum)


def bag_epoch(bench: Bench) -> None:
    """An epoch on 200 files of 10,000 × 1,024 features, chunked as TRIDENT writes them."""
    table = _random_files(bench.folder("bags"), SLIDES, PATCHES)
    contestants = {"tfbach": Contestant("ours.bag_epochs", {"table": str(table)})}
    for precision in PRECISIONS:
        contestants[f"PyTorch {precision}"] = bench.peer(
            "bag_epochs", table=str(table), precision=precision
        )
    show(f"An epoch on {SLIDES} slides (median)", race(contestants, 3))
    _train(table)


def many_bags(bench: Bench) -> None:
    """Memory at ten times the slides. Their features are zeros that take no room on the disk."""
    _train(_random_files(bench.folder("many"), 10 * SLIDES, PATCHES, filled=10))


def _train(table: Path) -> None:
    out = table.parent / ".run"
    cost = measure(sys.executable, "-m", "tfbach", "train", table, "--out", out, "--epochs", 1)
    report(f"train --epochs 1 on {len(pd.read_csv(table)):,} feature files", *cost)


def _random_files(folder: Path, count: int, patches: int, filled: int | None = None) -> Path:
    features = np.random.default_rng(0).standard_normal((filled or patches, WIDTH), np.float32)
    coords = 256 * np.column_stack(np.divmod(np.arange(patches), 100))
    for number in range(count):
        features[0] = number
        with h5py.File(folder / f"{number}.h5", "w") as file:
            chunks = (1 if filled is None else 500, WIDTH)
            file.create_dataset("features", (patches, WIDTH), "f", chunks=chunks)[:filled] = (
                features
            )
            file.create_dataset("coords", data=coords, chunks=(1, 2) if filled is None else None)
    table = pd.DataFrame({"path": [f"{number}.h5" for number in range(count)]})
    table.assign(label=table.index % 2, patient=table.index).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def composed_slides(bench: Bench) -> None:
    """Accuracy on bags composed of BACH's photos, whose test bags have other patients' photos.

    A bag has the patches of 8 normal photos. In an invasive bag, some are replaced by neighbouring
    patches of one invasive photo.
    """
    encoder = {"encoder": "dino-small", "downsamples": 2}
    features = tfbach.features(bench.manifest, **encoder)
    photos = pd.read_csv(bench.manifest).groupby(["split", "label"])["path"].apply(list)
    for lesion in (1, 4, 12):
        scores: dict[str, list] = {"tfbach": [], "PyTorch": []}
        for seed in range(3):
            folder, rng = bench.folder(f"composed-{lesion}-{seed}"), np.random.default_rng(seed)
            rows = []
            for number in range(200):
                part, label = "train" if number < 120 else "test", number % 2
                normal = rng.choice(photos[part, "Normal"], 8, replace=False)
                bag = np.concatenate([features[name] for name in normal]).reshape(96, -1)
                invasive = features[rng.choice(photos[part, "Invasive"])].reshape(12, -1)
                bag[: lesion * label] = invasive[rng.integers(13 - lesion) :][: lesion * label]
                with h5py.File(folder / f"{number}.h5", "w") as file:
                    file["features"] = bag
                rows.append(
                    {"path": f"{number}.h5", "label": label, "patient": number, "split": part}
                )
            pd.DataFrame(rows).to_csv(table := folder / "table.csv", index=False)
            for name, figures in _both(table, seed, bench).items():
                scores[name].append(figures)
        means = {name: np.mean(each, axis=0).round(2).tolist() for name, each in scores.items()}
        print(f"{lesion} of 96 patches invasive, balanced accuracy and AUC: {means}", flush=True)


def _both(table: Path, seed: int, bench: Bench) -> dict[str, tuple[float, float]]:
    """Trains tfbach, and then the peer on the same parts."""
    run = tfbach.train(table, table.parent / ".run", seed=seed)
    code = "import sys, benchmarks.contestants.torch_peers as p; p.bag_answers(*sys.argv[1:])"
    arguments = [table, run.folder / "splits.csv", str(seed)]
    labels, scores = json.loads(subprocess.check_output([bench.peers, "-c", code, *arguments]))
    theirs = balanced_accuracy_score(labels, np.greater(scores, 0.5)), roc_auc_score(labels, scores)
    return {"tfbach": (run.metrics["balanced_accuracy"], run.metrics["auc"]), "PyTorch": theirs}


WORKS = (slide_features, bag_epoch, many_bags, composed_slides)
