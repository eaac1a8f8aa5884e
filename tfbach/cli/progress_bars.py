"""Progress bars with the time left, on standard error or in a notebook's cell."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tqdm import tqdm

from tfbach import progress

_KNOWN = "{desc}: {percentage:3.0f}%|{bar:12}| {elapsed} gone, {remaining} left{postfix}"
_UNKNOWN = "{desc}: {elapsed} gone"

_open_bars: list[tqdm] = []


def show_progress(show: bool = True) -> None:
    """Turns progress bars on or off for tfbach's calls. They start off.

    In a notebook, and before TensorFlow is imported, it also hides most of that library's log.

    Example:
        >>> tfbach.show_progress(False)
    """
    in_notebook = "ipykernel" in sys.modules
    if show and in_notebook:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    progress.set_display(partial(_bar, in_notebook) if show else None, _show_status)


class _CellLine:
    """A file for tqdm that redraws one line of a notebook's cell, so that each bar has its own."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._shown: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        if not text.strip():
            return
        line = {"text/plain": text.strip()}
        if self._shown:
            self._shown.update(line, raw=True)
        else:
            self._shown = display(line, raw=True, display_id=True)


class _LogLines:
    """A file for tqdm that gives each update a line, since a log or a pipe cannot be redrawn."""

    encoding = "utf-8"

    def write(self, text: str) -> None:
        if text.strip():
            sys.stderr.write(f"{text.strip()}\n")
            sys.stderr.flush()


@contextmanager
def _bar(in_notebook: bool, description: str, total: float) -> Iterator[progress.Advance]:
    line = _CellLine if in_notebook else None if sys.stderr.isatty() else _LogLines
    with tqdm(
        desc=description,
        total=total or None,
        bar_format=_KNOWN if total else _UNKNOWN,
        delay=0.5,
        mininterval=10 if line is _LogLines else 0.2,
        miniters=0,
        smoothing=0.05,
        leave=None,
        **({"file": line(), "position": 0} if line else {}),
    ) as bar:
        if total:
            _open_bars.append(bar)
            try:
                yield bar.update
            finally:
                _open_bars.pop()
            return
        # A task with no steps to count shows its elapsed time, which a thread refreshes.
        done = threading.Event()
        ticking = threading.Thread(target=lambda: _tick(bar, done), daemon=True)
        ticking.start()
        try:
            yield lambda amount: None
        finally:
            done.set()
            ticking.join()


def _show_status(text: str) -> None:
    if _open_bars:
        _open_bars[-1].set_postfix_str(text, refresh=False)


def _tick(bar: tqdm, done: threading.Event) -> None:
    while not done.wait(1):
        bar.update(1)
