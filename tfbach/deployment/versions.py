"""Numbered versions that appear whole or not at all."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfbach.errors import wrong_call
from tfbach.files import scratch, writing
from tfbach.runs.exports import CARD, LITERT_HEAD, file_hashes, find_export, versions
from tfbach.runs.record import ModelCard


@dataclass(frozen=True)
class Export:
    """One version of an export.

    Attributes:
        folder: The numbered folder.
        difference: The largest difference from the run's probabilities in the export's own check.
        registered: Its address in MLflow's registry, if it was logged there.
    """

    folder: Path
    card: ModelCard
    difference: float
    registered: str | None = None

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        size = sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())
        text = f"Exported {self.folder} ({size / 1e6:.1f} MB). "
        text += f"Its probabilities are within {self.difference:.1g} of the run's."
        if self.registered:
            text += f"\nRegistered as {self.registered}. To serve it over HTTP:\n"
            text += f"mlflow models serve -m {self.registered} --env-manager local --port 5000"
        return text

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(limit)}</li>" for limit in self.card.limits)
        return f"<p>{html.escape(str(self))}</p><ul>{items}</ul>"


def check_destination(out: Path, litert: bool) -> None:
    """Refuses a file, and a folder whose newest version is of the other format."""
    if out.exists() and not out.is_dir():
        raise wrong_call(f"{out}: is a file, and an export is a folder. Choose another --out.")
    newest = find_export(out)
    if newest == out:
        raise wrong_call(f"{out}: is one version of an export. Give the folder above it as --out.")
    if newest and (newest / LITERT_HEAD).exists() != litert:
        raise wrong_call(f"{out}: holds exports of the other format. Choose another --out.")


def publish(out: Path, card: ModelCard, write: Callable[[Path], float]) -> Export:
    """Calls `write` on a new folder, then renames the folder to the next free version number."""
    with writing(out), scratch(out) as partial:
        difference = write(partial)
        card = card.model_copy(update={"files": file_hashes(partial)})
        card.write(partial / CARD)
        version = out / str(max(versions(out), default=0) + 1)
        partial.rename(version)  # Fails, and replaces nothing, if another export took the number.
    return Export(version, card, difference)
