"""The encoders that can be asked for by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import keras

from tfbach.config import Settings
from tfbach.errors import wrong_call
from tfbach.models.encoders import inception_v1, published
from tfbach.models.patch_input import PatchInput

Weights = Literal["pretrained", "random"]
Triple = tuple[float, float, float]

RESIZE = "resize"
POOLING = "features"

_CAFFE = ((123.68, 116.779, 103.939), (1, 1, 1))
_TORCH = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
_SYMMETRIC = ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5))


@dataclass(frozen=True)
class Entry:
    """An encoder's input, its network, and the function that fetches its weights."""

    size: int
    mean: Triple
    std: Triple
    network: Callable[[keras.KerasTensor, bool], keras.KerasTensor]
    fetch: Callable[[], Path]


def _timm(name: str) -> Entry:
    source = f"timm/{name}"
    return Entry(
        224, *_TORCH, partial(published.from_hub, source), partial(published.snapshot, source)
    )


ENCODERS = {
    "googlenet": Entry(224, *_CAFFE, inception_v1.inception_v1, inception_v1.weights_file),
    "resnet50": _timm("resnet50.a1_in1k"),
    "resnet101": _timm("resnet101.tv_in1k"),
    "densenet201": _timm("densenet201.tv_in1k"),
    "inception_v3": Entry(
        299,
        *_SYMMETRIC,
        partial(published.from_applications, "InceptionV3"),
        partial(published.applications_folder, "InceptionV3"),
    ),
}


def fetch_weights(name: str) -> Path:
    """Downloads an encoder's weights, unless they are here already, and returns their place."""
    return _entry(name).fetch()


def _entry(name: str) -> Entry:
    """Returns the named encoder's entry."""
    if name not in ENCODERS:
        raise wrong_call(f"Unknown encoder {name!r}. Choose from: {', '.join(ENCODERS)}.")
    return ENCODERS[name]


def build_encoder(settings: Settings, weights: Weights = "pretrained") -> keras.Model:
    """Returns a frozen float32 model from RGB patches of any size, 0 to 255, to their features."""
    if weights not in ("pretrained", "random"):
        raise wrong_call(f'Expected weights="pretrained" or "random", got {weights!r}.')
    known = _entry(settings.encoder)
    patches = keras.Input((None, None, 3), name="patch")
    normalised = PatchInput(known.size, known.mean, known.std, settings.resize, name=RESIZE)(
        patches
    )
    activations = known.network(normalised, weights == "pretrained")
    features = keras.layers.GlobalAveragePooling2D(dtype="float32", name=POOLING)(activations)
    encoder = keras.Model(patches, features, name=settings.encoder)
    encoder.trainable = False
    return encoder
