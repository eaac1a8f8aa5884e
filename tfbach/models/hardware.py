"""The devices and precisions of this machine, and flags that keep exports independent of them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import tensorflow as tf

from tfbach.context_flags import ContextFlag

# Layers traced inside `with portable():` use stock TensorFlow ops alone: no XLA and no cuDNN.
portable = ContextFlag("portable")
# Layers traced inside `with converting():` use the textbook ops, such as a plain matrix product,
# which the converters of OpenVINO and LiteRT recognise and optimise themselves.
converting = ContextFlag("converting")

_FIRST_GPU_WITH_BFLOAT16 = (8, 0)


def on_gpu() -> bool:
    """Tells whether the code being traced should be written for a GPU."""
    return not portable.is_on and bool(tf.config.get_visible_devices("GPU"))


def grow_gpu_memory() -> None:
    """Has TensorFlow take GPU memory as it is needed, and not all at once.

    Call it before the first tensor is made: afterwards it has no effect.
    """
    for gpu in tf.config.get_visible_devices("GPU"):
        with suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Turns off TF32, with which recent GPUs round the factors of float32 products to 10 bits."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def encoding_devices() -> list[str]:
    """Returns the GPUs or, if there is none, the CPU as TensorFlow has been told to divide it."""
    grow_gpu_memory()  # Listing logical devices starts the runtime.
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in devices]


def resolve_precision(precision: str) -> str:
    """Turns "auto" into bfloat16 where the GPUs, or else the processor, have it; or float32."""
    if precision != "auto":
        return precision
    native = _gpus_have_bfloat16() if on_gpu() else _cpu_has_bfloat16()
    return "bfloat16" if native else "float32"


def _gpus_have_bfloat16() -> bool:
    gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return all(gpu.get("compute_capability", (0, 0)) >= _FIRST_GPU_WITH_BFLOAT16 for gpu in gpus)


@cache
def _cpu_has_bfloat16() -> bool:
    # TensorFlow turns its oneDNN kernels on by default on Linux alone, so no other system counts.
    info = Path("/proc/cpuinfo")
    return info.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(info.read_text().split())
