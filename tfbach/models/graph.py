"""The whole model as one Keras graph, and its two halves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from tfbach.config import Settings, resolve
from tfbach.errors import wrong_call
from tfbach.models.encoders.catalogue import POOLING, Weights, build_encoder
from tfbach.models.hardware import resolve_precision
from tfbach.models.heads import head_layers
from tfbach.models.initializers import weights_will_be_loaded
from tfbach.models.recurrent import PackedBidirectional, PackedLSTM
from tfbach.models.time_distributed import RaggedTimeDistributed


def build_model(
    num_classes: int = 4, *, weights: Weights = "pretrained", **options: Any
) -> keras.Model:
    """Returns the paper's Table 1: TimeDistributed, Bidirectional, Dropout, Dense, Softmax.

    It takes ragged or dense batches of RGB patches, with values from 0 to 255, in scan order.

    Args:
        num_classes: Width of the output.
        weights: "random" leaves the encoder without its published weights.
        **options: Settings, such as `units`, `join`, `dropout`, `encoder` or `precision`.

    Example:
        >>> model = build_model(3, weights="random", units=8)
        >>> [layer.name for layer in model.layers[1:]]
        ['encoder', 'bilstm', 'dropout', 'dense', 'softmax']
    """
    if num_classes < 2:
        raise wrong_call(f"Expected num_classes of 2 or more, got {num_classes}.")
    settings = resolve(**options)
    encoder = build_encoder(settings, weights)
    set_encoder_precision(encoder, settings.precision)
    return assemble(encoder, [build_head(encoder.output.shape[-1], num_classes, settings)])


def load_model(path: str | Path) -> keras.Model:
    """Loads a `.keras` file in safe mode, with tfbach's layers known to Keras."""
    with weights_will_be_loaded():
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def build_head(width: int, num_classes: int, settings: Settings) -> keras.Model:
    """Returns a new head, which takes ragged batches of features in scan order."""
    return chain(width, head_layers(num_classes, settings))


def chain(width: int, layers: Sequence[keras.Layer], name: str = "head") -> keras.Model:
    """Returns the head that applies these layers in turn."""
    features = _features_input(width)
    return keras.Model(features, _apply(layers, features), name=name)


def assemble(encoder: keras.Model, heads: Sequence[keras.Model]) -> keras.Model:
    """Returns the whole graph, which shares the layers of its parts. Several heads are averaged."""
    patches = keras.Input((None, None, None, 3), ragged=True, name="patches")
    features = RaggedTimeDistributed(encoder, dtype="float32", name="encoder")(patches)
    if len(heads) == 1:
        layers = heads[0].layers[1:]
    else:
        width = features.shape[-1]
        layers = [chain(width, h.layers[1:], f"fold_{n}") for n, h in enumerate(heads, start=1)]
        layers.append(keras.layers.Average(dtype="float32", name="average"))
    return keras.Model(patches, _apply(layers, features), name="tfbach")


def encoder_of(model: keras.Model) -> keras.Model:
    """Returns the model from patches to features that is inside a whole graph."""
    return model.get_layer("encoder").layer


def head_of(model: keras.Model) -> keras.Model:
    """Returns what follows the encoder, as a model that shares its layers with the whole graph."""
    return chain(encoder_of(model).output.shape[-1], model.layers[2:])


def set_precision(model: keras.Model, precision: str) -> None:
    """Sets the type of a whole graph's large matrix products. Weights and state stay float32."""
    set_encoder_precision(encoder_of(model), precision)
    for layer in model._flatten_layers():
        if isinstance(layer, PackedLSTM | PackedBidirectional):
            layer.precision = precision


def set_encoder_precision(encoder: keras.Model, precision: str) -> None:
    """Sets the policy of each layer, since Keras's global one would reach the head too."""
    policy = "float32" if resolve_precision(precision) == "float32" else "mixed_bfloat16"
    for layer in encoder._flatten_layers():
        if layer.name != POOLING and not isinstance(layer, keras.Model | keras.layers.InputLayer):
            layer.dtype_policy = policy


def _features_input(width: int) -> keras.KerasTensor:
    return keras.Input((None, width), dtype="float32", ragged=True, name="features")


def _apply(layers: Sequence[keras.Layer], x: keras.KerasTensor) -> keras.KerasTensor:
    if isinstance(layers[-1], keras.layers.Average):
        return layers[-1]([head(x) for head in layers[:-1]])
    for layer in layers:
        x = layer(x)
    return x
