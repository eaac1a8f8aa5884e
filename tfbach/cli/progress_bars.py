"""Progress bars with the time left, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from tfbach import progress

_KNOWN = "{desc}: {percentage:3.0f}%|{bar:24}| {elapsed} gone, {remaining} left"
_UNKNOWN = "{desc}: {n:.0f} done in {elapsed}"


def show_progress(show: bool = True) -> None:
    """Turns progress bars on or off for tfbach's calls. They start off."""
    progress.set_display(_bar if show else None)


@contextmanager
def _bar(description: str, total: float) -> Iterator[progress.Advance]:
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tqdm(
        desc=description,
        total=total or None,
        bar_format=_KNOWN if total else _UNKNOWN,
        delay=0.5,
        mininterval=0.2 if watched else 10,
        miniters=0,
        smoothing=0.05,
        leave=None,
    ) as bar:
        yield bar.update
