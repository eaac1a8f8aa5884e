"""The whole model as one Keras graph, and its two halves."""

from collections.abc import Sequence
from pathlib import Path

import keras

from tfbach.config import Settings
from tfbach.models.encoders.encoder import keeps_float32
from tfbach.models.hardware import grow_gpu_memory, resolve_precision
from tfbach.models.heads.adapters import OwnFeatures, Temperature
from tfbach.models.heads.architectures import DENSE
from tfbach.models.heads.catalogue import head_named
from tfbach.models.heads.lstm_layers import PackedBidirectional, PackedLSTM
from tfbach.models.heads.pooling import GatedAttention
from tfbach.models.initializers import weights_will_be_loaded
from tfbach.models.sublayers import all_layers
from tfbach.models.time_distributed import JoinScales, RaggedTimeDistributed

# The names of a whole graph's parts. Stored models have them, so they never change.
ENCODER = "encoder"
SCALES = "scales"
FOLD = "fold_"
AVERAGE = "average"


def load_model(path: str | Path) -> keras.Model:
    """Loads a `.keras` file in safe mode, with tfbach's layers known to Keras.

    Example:
        >>> model = tfbach.load_model("runs/bach/model.keras")
        >>> model.name
        'tfbach'
    """
    grow_gpu_memory()
    with weights_will_be_loaded():
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def build_head(width: int, num_classes: int, settings: Settings) -> keras.Model:
    """Returns a new head, which takes ragged batches of features in scan order."""
    grow_gpu_memory()
    return _chain(width, head_named(settings.head).layers(num_classes, settings))


def assemble(encoder: keras.Model, heads: Sequence[keras.Model]) -> keras.Model:
    """Returns the whole graph, which shares the layers of its parts. Several heads are averaged.

    One head's layers stand directly in the graph, so that its summary is the paper's Table 1. A
    model of feature files has None for its encoder, and takes ragged features.
    """
    if encoder is None:
        return _averaged(heads)
    each_patch = RaggedTimeDistributed(encoder, dtype="float32", name=ENCODER)
    scales = heads[0].input.shape[-1] // encoder.output.shape[-1]
    if scales == 1:
        patches = _patches_input("patches")
        features = each_patch(patches)
    else:
        patches = [_patches_input(f"patches_{number}") for number in range(1, scales + 1)]
        features = JoinScales(dtype="float32", name=SCALES)([each_patch(each) for each in patches])
    return keras.Model(patches, _classified(features, heads), name="tfbach")


def encoder_of(model: keras.Model) -> keras.Model:
    """Returns the model from patches to features that is inside a whole graph.

    Example:
        >>> tfbach.encoder_of(tfbach.load_model("runs/bach/model.keras")).input.shape
        (None, None, None, 3)
    """
    return model.get_layer(ENCODER).layer


def head_of(model: keras.Model) -> keras.Model:
    """Returns what follows the encoder, as a model that shares its layers with the whole graph.

    Example:
        >>> head = tfbach.head_of(tfbach.load_model("runs/bach/model.keras"))
        >>> [layer.name for layer in head.layers]
        ['features', 'bilstm', 'dropout', 'dense', 'softmax']
    """
    return _averaged(heads_of(model))


def heads_of(model: keras.Model) -> list[keras.Model]:
    """Returns the head of each fold in a whole graph or an ensemble, or else its only head."""
    if folds := [layer for layer in model.layers if layer.name.startswith(FOLD)]:
        return sorted(folds, key=lambda fold: int(fold.name.removeprefix(FOLD)))
    if not is_whole_graph(model):
        return [model]
    return [_chain(encoder_of(model).output.shape[-1] * len(model.inputs), _head_layers(model))]


def on_own_features(heads: Sequence[keras.Model], scales: int) -> list[keras.Model]:
    """Returns heads that take the joined features of all folds' encoders, and each use its own."""
    width = heads[0].input.shape[-1] * len(heads)
    return [
        _chain(width, [OwnFeatures(n, len(heads), scales, name="own"), *_head_layers(head)])
        for n, head in enumerate(heads)
    ]


def as_head(model: keras.Model) -> keras.Model:
    """Returns a user's head, or the head of their whole graph, in a form that can be calibrated."""
    head = head_of(model) if is_whole_graph(model) else model
    last = [type(layer) for layer in head.layers[-2:]], head.layers[-2].name
    if model is not head and last == ([keras.layers.Dense, keras.layers.Softmax], DENSE):
        return head
    inner = keras.Model(head.inputs[0], head.outputs[0], name="own_head")
    return _chain(head.inputs[0].shape[-1], [inner, Temperature(name="temperature")])


def is_whole_graph(model: keras.Model) -> bool:
    """Tells a model from patches to classes from one that takes features."""
    return any(isinstance(layer, RaggedTimeDistributed) for layer in model.layers)


def attention_of(head: keras.Model) -> list[GatedAttention]:
    """Returns a head's attention layers: one, one for each fold of an ensemble, or none."""
    return [layer for layer in all_layers(head) if isinstance(layer, GatedAttention)]


def without_dropout(head: keras.Model) -> keras.Model:
    """Returns a head that shares its other layers, and can run as in training for its gradient."""

    def kept(one: keras.Model) -> list[keras.Layer]:
        return [each for each in _head_layers(one) if not isinstance(each, keras.layers.Dropout)]

    return _averaged([_chain(head.input.shape[-1], kept(one)) for one in heads_of(head)])


def set_precision(model: keras.Model, precision: str) -> None:
    """Sets the type of a whole graph's large matrix products. Weights and state stay float32."""
    if is_whole_graph(model):
        set_encoder_precision(encoder_of(model), precision)
    for layer in all_layers(model):
        if isinstance(layer, PackedLSTM | PackedBidirectional | GatedAttention):
            layer.precision = precision


def set_encoder_precision(encoder: keras.Model, precision: str) -> None:
    """Sets the policy of each layer, since Keras's global one would reach the head too."""
    policy = "float32" if resolve_precision(precision) == "float32" else "mixed_bfloat16"
    for layer in all_layers(encoder):
        if not keeps_float32(layer):
            layer.dtype_policy = policy


def _patches_input(name: str) -> keras.KerasTensor:
    return keras.Input((None, None, None, 3), ragged=True, name=name)


def _features_input(width: int) -> keras.KerasTensor:
    return keras.Input((None, width), dtype="float32", ragged=True, name="features")


def _head_layers(model: keras.Model) -> list[keras.Layer]:
    """Returns the layers after the features, in a head or in a whole graph with one head."""
    layers = (each for each in model.layers if not isinstance(each, keras.layers.InputLayer))
    return [layer for layer in layers if layer.name not in (ENCODER, SCALES)]


def _chain(width: int, layers: Sequence[keras.Layer], name: str = "head") -> keras.Model:
    features = _features_input(width)
    return keras.Model(features, _in_turn(layers, features), name=name)


def _averaged(heads: Sequence[keras.Model]) -> keras.Model:
    features = _features_input(heads[0].input.shape[-1])
    return keras.Model(features, _classified(features, heads), name="head")


def _classified(features: keras.KerasTensor, heads: Sequence[keras.Model]) -> keras.KerasTensor:
    """Applies one head's layers, or averages several heads, each under the name of its fold."""
    if len(heads) == 1:
        return _in_turn(_head_layers(heads[0]), features)
    folds = [
        _chain(features.shape[-1], _head_layers(head), f"{FOLD}{number}")
        for number, head in enumerate(heads, start=1)
    ]
    return keras.layers.Average(dtype="float32", name=AVERAGE)([fold(features) for fold in folds])


def _in_turn(layers: Sequence[keras.Layer], x: keras.KerasTensor) -> keras.KerasTensor:
    for layer in layers:
        x = layer(x)
    return x
