"""The layers of each head in the catalogue. Their seeds all come from `settings.seed`."""

from collections.abc import Sequence

import keras
import numpy as np

from tfbach.config import Settings
from tfbach.models.heads.adapters import Temperature
from tfbach.models.heads.four_way import FourWay
from tfbach.models.heads.lstm_layers import PackedBidirectional, PackedLSTM
from tfbach.models.heads.pooling import GatedAttention, MajorityVote, PatchMean
from tfbach.models.initializers import Glorot, OrthogonalRows

DENSE = "dense"
VOTE = "vote"
_MERGE_MODES = {"concat": "concat", "sum": "sum", "mean": "ave", "product": "mul"}

Layers = list[keras.Layer]


def classifier(pooling: keras.Layer, num_classes: int, settings: Settings) -> Layers:
    """Returns a layer that turns a sequence into one vector, then Dropout, Dense and Softmax."""
    seeds = _seeds(settings)
    start = _initializer(Glorot, seeds[5], settings)
    return [
        pooling,
        keras.layers.Dropout(settings.dropout, seed=seeds[4], dtype="float32", name="dropout"),
        keras.layers.Dense(num_classes, kernel_initializer=start, dtype="float32", name=DENSE),
        keras.layers.Softmax(dtype="float32", name="softmax"),
    ]


def bilstm(num_classes: int, settings: Settings) -> Layers:
    """The paper's Table 1."""
    return classifier(_bilstm(_seeds(settings), settings, "bilstm"), num_classes, settings)


def lstm(num_classes: int, settings: Settings) -> Layers:
    """The paper's one-way ablation."""
    layer = PackedLSTM(
        **_lstm(_seeds(settings), settings), precision=settings.precision, name="lstm"
    )
    return classifier(layer, num_classes, settings)


def fourway(num_classes: int, settings: Settings) -> Layers:
    """One BiLSTM along the rows and another along the columns."""
    seeds = _seeds(settings)
    both = _bilstm(seeds, settings, "rows"), _bilstm(seeds[6:], settings, "columns")
    return classifier(FourWay(*both, dtype="float32", name="fourway"), num_classes, settings)


def attention(num_classes: int, settings: Settings) -> Layers:
    """Gated attention pooling."""
    units, seed = settings.attention_units, _seeds(settings)[0]
    layer = GatedAttention(
        units, seed, settings.on_bags, settings.precision, dtype="float32", name="attention"
    )
    return classifier(layer, num_classes, settings)


def mean(num_classes: int, settings: Settings) -> Layers:
    """The mean of the patches: a control with no recurrence."""
    return classifier(PatchMean(dtype="float32", name="mean"), num_classes, settings)


def linear(num_classes: int, settings: Settings) -> Layers:
    """Logistic regression on the mean of the patches."""
    return mean(num_classes, settings.replace(dropout=0))


def vote(num_classes: int, settings: Settings) -> Layers:
    """The majority vote of a patch classifier."""
    return [MajorityVote(num_classes, _seeds(settings)[5], dtype="float32", name=VOTE)]


def apply_temperature(head: keras.Model, temperature: float) -> None:
    """Divides a head's logits by a temperature, in its own weights, so that no layer is added."""
    for layer in head.layers:
        if isinstance(layer, MajorityVote | Temperature):
            layer.temperature *= temperature
        elif layer.name == DENSE:
            layer.set_weights([weight / temperature for weight in layer.get_weights()])


def _seeds(settings: Settings) -> list[int]:
    return np.random.default_rng(settings.seed).integers(2**31 - 1, size=10).tolist()


def _initializer(usual: type, seed: int, settings: Settings) -> keras.Initializer:
    if settings.initializer == "narrow":
        return keras.initializers.RandomNormal(stddev=0.01, seed=seed)
    return usual(seed)


def _lstm(seeds: Sequence[int], settings: Settings) -> dict:
    return {
        "units": settings.units,
        "kernel_initializer": _initializer(Glorot, seeds[0], settings),
        "recurrent_initializer": _initializer(OrthogonalRows, seeds[1], settings),
        "dtype": "float32",
    }


def _bilstm(seeds: Sequence[int], settings: Settings, name: str) -> PackedBidirectional:
    return PackedBidirectional(
        keras.layers.LSTM(**_lstm(seeds, settings), name="lstm"),
        backward_layer=keras.layers.LSTM(
            **_lstm(seeds[2:], settings), go_backwards=True, name="backward_lstm"
        ),
        merge_mode=_MERGE_MODES[settings.join],
        precision=settings.precision,
        backward=settings.backward,
        dtype="float32",
        name=name,
    )
