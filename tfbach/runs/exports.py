"""An export's folder: numbered versions, as TF Serving expects them."""

from pathlib import Path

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


def read_card(version: Path) -> ModelCard:
    """Returns the model card of one version."""
    return ModelCard.read(version / CARD)
