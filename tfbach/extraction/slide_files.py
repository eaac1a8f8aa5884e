"""Writes features as one file for each sample, in the layout that TRIDENT, CLAM or STAMP reads."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

import h5py
import numpy as np
import pandas as pd

from tfbach.cohort.sample import Sample
from tfbach.extraction.features import Features
from tfbach.files import aside
from tfbach.imaging.feature_files import MICRONS_AT_1X
from tfbach.imaging.grids import tilings_of
from tfbach.tables import write_csv

Layout = Literal["trident", "clam", "stamp"]


def write_slide_files(features: Features, out: Path, layout: Layout) -> None:
    """Writes a folder, whole or not at all, with the files and the tables that name them."""
    samples = [sample for sample in features.cohort.samples if sample.id in features]
    names = _file_stems(samples)
    with aside(out) as folder:
        files = folder / "h5_files" if layout == "clam" else folder
        files.mkdir(parents=True)
        for sample, name in zip(samples, names, strict=True):
            with (files / f"{name}.h5").open("w+b") as raw, h5py.File(raw, "w") as file:
                _fill(file, features, sample, name, layout)
        patients = [sample.patient or "" for sample in samples]
        labels = [sample.label or "" for sample in samples]
        if layout != "stamp":
            table = pd.DataFrame({"case_id": patients, "slide_id": names, "label": labels})
            write_csv(table, folder / "slides.csv")
            return
        # STAMP needs a patient for every slide.
        table = pd.DataFrame({"PATIENT": np.where(patients, patients, names), "label": labels})
        write_csv(table.drop_duplicates(), folder / "clini_table.csv")
        table = table[["PATIENT"]].assign(FILENAME=[f"{name}.h5" for name in names])
        write_csv(table, folder / "slide_table.csv")


def _fill(file: h5py.File, features: Features, sample: Sample, name: str, layout: Layout) -> None:
    settings, tiling = features.settings, tilings_of(features.settings)[0]
    values, corners = features.grids[sample.id].under().read(), features.coordinates(sample.id)
    scale, mpp = (settings.scale or 0) * tiling.finest, sample.mpp or settings.scale
    extractor = "-".join(
        ["tfbach", *(Path(encoder).name for encoder in settings.encoders)]
        + [settings.stain] * (settings.stain != "none")
    )
    if layout == "stamp":
        file["feats"], file["coords"] = values, np.float32(corners * mpp)
        file.attrs.update(extractor=extractor, unit="um", feat_type="tile")
        file.attrs.update(tile_size_um=tiling.patch * scale, tile_size_px=tiling.patch)
        return
    file["features"], file["coords"] = values, np.rint(corners).astype(np.int64)
    file["features"].attrs.update(name=name, encoder=extractor)
    side = round(tiling.patch * tiling.finest / sample.zoom(settings.scale))
    facts = {"name": name, "patch_size": tiling.patch, "patch_size_level0": side, "overlap": 0}
    if scale:
        facts["level0_magnification"] = MICRONS_AT_1X / mpp
        facts["target_magnification"] = MICRONS_AT_1X / scale
    file["coords"].attrs.update(facts)


def _file_stems(samples: Sequence[Sample]) -> list[str]:
    """Returns each slide's stem, by which those tools find it. Equal stems get a number."""

    def stem(sample: Sample) -> str:
        name = PurePosixPath(sample.file_id).stem + sample.id.removeprefix(sample.file_id)
        return re.sub(r"^[.-]|[^\w.-]", "_", name).encode()[:200].decode(errors="ignore")

    stems = list(map(stem, samples))
    counts = Counter(each.casefold() for each in stems)
    return [f"{s}~{n}" if counts[s.casefold()] > 1 else s for n, s in enumerate(stems, start=1)]
