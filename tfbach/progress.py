"""Progress reports from long tasks. Nothing is shown until `tfbach.show_progress` is called."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

_display: Display | None = None
_status: Callable[[str], None] | None = None


def task(description: str, total: float) -> AbstractContextManager[Advance]:
    """Opens a task of `total` steps, and yields a function to call with each amount done."""
    return _display(description, total) if _display else nullcontext(lambda amount: None)


def status(text: str) -> None:
    """Shows a few words, such as the current loss, beside the innermost open task."""
    if _status:
        _status(text)


def set_display(display: Display | None, status: Callable[[str], None] | None = None) -> None:
    """Sends all later tasks to `display`, and their status to `status`."""
    global _display, _status
    _display, _status = display, status
