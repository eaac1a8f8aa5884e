"""Long work tells its progress here. Nothing is shown unless the caller asks to see it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: float) -> AbstractContextManager[Advance]:
    """Opens a task of `total` steps, and yields a function to call with each amount done."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda amount: None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Sends the tasks opened inside the block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
