"""`tfbach cache`, which measures the cache, or clears it."""

from dataclasses import dataclass
from pathlib import Path

from tfbach.cache_lock import refuse_if_in_use
from tfbach.commands.text_result import ShownAsText
from tfbach.files import cache_folder, remove, writing

# Only these are ever removed, since `TFBACH_CACHE` may name a folder that holds other things.
_DIGEST = "[0-9a-f]" * 64
_REMADE = {
    "features": "features/??/*.f32",
    "tissue masks": f"tissue/{_DIGEST}.png",
    "encoders": f"encoders/{_DIGEST}.zip",
    "encoder hashes": f"encoders/{_DIGEST}.json",
    "file hashes": "probes-*.sqlite*",
    "pixel hashes": "pixels-*.sqlite*",
    "colours": "colours-*.sqlite*",
    "unfinished writes": "**/.partial-*",
}
_KEPT = {
    "downloaded weights": "weights/*",
    "downloaded archives": "downloads/*",
    "logs": "logs/tfbach-*.log",
    "your Keras models": f"encoders/{_DIGEST}.keras",  # Runs name these in their config.toml.
}


@dataclass(frozen=True)
class Cache(ShownAsText):
    """What the cache holds.

    Attributes:
        sizes: Bytes of each kind.
        freed: Bytes that have just been removed, if it was cleared.
    """

    folder: Path
    sizes: dict[str, int]
    freed: int | None = None

    def __str__(self) -> str:
        lines = [f"{size / 1e6:10,.1f} MB  {kind}" for kind, size in self.sizes.items()]
        cleared = [] if self.freed is None else [f"Cleared {self.freed / 1e6:,.1f} MB."]
        return "\n".join([*cleared, f"Cache: {self.folder}", *lines])


def cache(*, clear: bool = False) -> Cache:
    """Measures the cache.

    Args:
        clear: First remove all that can be made again with no download. This is refused while
            another command is using the cache.

    Example:
        >>> "features" in tfbach.cache().sizes
        True
    """
    folder, freed = cache_folder(), None
    if clear:
        refuse_if_in_use()
        paths = {path for pattern in _REMADE.values() for path in folder.glob(pattern)}
        freed = sum(map(_size, paths))
        with writing(folder):
            for path in paths:
                remove(path)
    sizes = {kind: sum(map(_size, folder.glob(at))) for kind, at in (_REMADE | _KEPT).items()}
    return Cache(folder, sizes, freed)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # A running command has just renamed the file.
        return 0
