"""What this machine is quick at, and the switch that keeps a trace free of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import tensorflow as tf

_portable: ContextVar[bool] = ContextVar("portable", default=False)


@contextmanager
def portable() -> Iterator[None]:
    """Layers traced in this block use stock TensorFlow ops alone: no XLA and no cuDNN."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def is_portable() -> bool:
    """Tells whether the caller is inside `portable`."""
    return _portable.get()


def on_gpu() -> bool:
    """Tells whether the code being traced should be written for a GPU."""
    return not is_portable() and bool(tf.config.get_visible_devices("GPU"))


@cache
def _cpu_has_bfloat16() -> bool:
    # TensorFlow turns its oneDNN kernels on by default on Linux alone, so no other system counts.
    info = Path("/proc/cpuinfo")
    return info.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(info.read_text().split())


def resolve_precision(precision: str) -> str:
    """Turns "auto" into bfloat16 where the processor has it, and float32 elsewhere."""
    if precision != "auto":
        return precision
    return "bfloat16" if _cpu_has_bfloat16() and not on_gpu() else "float32"
