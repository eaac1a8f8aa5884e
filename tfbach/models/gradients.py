"""Gradients that are written by hand, or that recompute what a tape would have stored."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

import tensorflow as tf

from tfbach.context_flags import ContextFlag
from tfbach.models.hardware import portable

# Encoders traced inside `with differentiating():` take gradients that are quicker than the tape's.
differentiating = ContextFlag("differentiating")


def fused(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Compiles a function's many small ops into one with XLA, except inside `portable`.

    Inside `differentiating`, the gradient runs the function again. A tape would write each of its
    intermediate values to memory, which takes longer. Tensors must be the first arguments.
    """
    compiled = tf.function(function, jit_compile=True, autograph=False)

    @tf.function(jit_compile=True, autograph=False)
    def backward(upstream: tf.Tensor, tensors: tuple, constants: tuple) -> tuple:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            result = function(*tensors, *constants)
        return tape.gradient(result, tensors, upstream)

    @wraps(function)
    def run(*arguments: Any) -> tf.Tensor:
        if portable.is_on or not differentiating.is_on:
            return (function if portable.is_on else compiled)(*arguments)
        count = sum(map(tf.is_tensor, arguments))
        constants = arguments[count:]
        return with_gradient(
            lambda *tensors: compiled(*tensors, *constants),
            lambda upstream, *tensors: backward(upstream, tensors, constants),
            *arguments[:count],
        )

    return run


def with_gradient(forward: Callable, backward: Callable, *tensors: tf.Tensor) -> tf.Tensor:
    """Returns `forward(*tensors)`, whose gradients are `backward(upstream, *tensors)`."""

    @tf.custom_gradient
    def run(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        result = forward(*map(tf.stop_gradient, inputs))

        def gradient(upstream: tf.Tensor) -> tuple:
            return backward(tf.convert_to_tensor(upstream), *inputs)

        return result, freed_with_graph(gradient, result)

    return run(*tensors)


def freed_with_graph(gradient: Callable, result: tf.Tensor) -> Callable:
    """Returns a weak reference to a custom gradient, which the graph of `result` keeps alive.

    TensorFlow never forgets a custom gradient that it has traced. A strong reference would keep
    the graph and its weights too, so that a search would grow by one model with each trial.
    """
    if tf.executing_eagerly():
        return gradient
    result.op.tfbach_gradient = gradient
    weak = weakref.proxy(gradient)
    return lambda upstream: weak(upstream)
