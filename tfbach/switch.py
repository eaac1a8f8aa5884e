"""A mode that holds for one block of code."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Switch:
    """Is on inside `with switch():`, in that thread alone."""

    def __init__(self, name: str) -> None:
        self._on = ContextVar(name, default=False)

    @property
    def is_on(self) -> bool:
        """Whether the caller is inside the block."""
        return self._on.get()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        token = self._on.set(True)
        try:
            yield
        finally:
            self._on.reset(token)
