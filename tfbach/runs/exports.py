"""An export's folder: numbered versions, as TF Serving expects them."""

from pathlib import Path

from tfbach.errors import TfbachError
from tfbach.files import sha256
from tfbach.runs.record import ModelCard

CARD = Path("assets.extra") / "model_card.json"
LITERT_ENCODER = "encoder.tflite"
LITERT_HEAD = "head.tflite"


def versions(folder: Path) -> list[int]:
    """Returns the numbers that are taken in an export's folder, in rising order."""
    names = (path.name for path in folder.iterdir()) if folder.is_dir() else ()
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def find_export(folder: Path) -> Path | None:
    """Returns `folder` if it is a version, else its newest version, else None."""
    for candidate in (folder, *(folder / str(number) for number in versions(folder)[-1:])):
        if (candidate / CARD).exists():
            return candidate
    return None


def file_hashes(version: Path) -> dict[str, str]:
    """Returns the hashes of the graphs. A SavedModel's variables have checksums of their own."""
    paths = (version / name for name in ("saved_model.pb", LITERT_ENCODER, LITERT_HEAD))
    return {path.name: sha256(path) for path in paths if path.is_file()}


def check_files(version: Path, card: ModelCard) -> None:
    """Refuses a version whose graphs are not the ones that its card names."""
    if card.files and file_hashes(version) != card.files:
        raise TfbachError(f"{version}: is damaged or has been altered. Export the run again.")


def read_card(version: Path) -> ModelCard:
    """Returns the model card of one version."""
    return ModelCard.read(version / CARD)
