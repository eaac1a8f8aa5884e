"""The encoders that can be asked for by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import keras

from tfbach.errors import wrong_call
from tfbach.models.encoders import inception_v1, published
from tfbach.models.patch_input import PatchInput

Weights = Literal["pretrained", "random"]
Triple = tuple[float, float, float]

POOLING = "features"

_CAFFE = ((123.68, 116.779, 103.939), (1, 1, 1))
_TORCH = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
_SYMMETRIC = ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5))


@dataclass(frozen=True)
class Entry:
    """An encoder's input, and the function that applies its network to a normalised batch."""

    size: int
    mean: Triple
    std: Triple
    network: Callable[[keras.KerasTensor, bool], keras.KerasTensor]


ENCODERS = {
    "googlenet": Entry(224, *_CAFFE, inception_v1.inception_v1),
    "resnet50": Entry(224, *_TORCH, partial(published.from_hub, "timm/resnet50.a1_in1k")),
    "resnet101": Entry(224, *_TORCH, partial(published.from_hub, "timm/resnet101.tv_in1k")),
    "densenet201": Entry(224, *_TORCH, partial(published.from_hub, "timm/densenet201.tv_in1k")),
    "inception_v3": Entry(299, *_SYMMETRIC, partial(published.from_applications, "InceptionV3")),
}


def entry(name: str) -> Entry:
    """Returns the named encoder's entry."""
    if name not in ENCODERS:
        raise wrong_call(f"Unknown encoder {name!r}. Choose from: {', '.join(ENCODERS)}.")
    return ENCODERS[name]


def build_encoder(name: str = "googlenet", weights: Weights = "pretrained") -> keras.Model:
    """Returns a frozen float32 model from RGB patches of any size, 0 to 255, to their features."""
    if weights not in ("pretrained", "random"):
        raise wrong_call(f'Expected weights="pretrained" or "random", got {weights!r}.')
    known = entry(name)
    patches = keras.Input((None, None, 3), name="patch")
    normalised = PatchInput(known.size, known.mean, known.std, name="resize")(patches)
    activations = known.network(normalised, weights == "pretrained")
    features = keras.layers.GlobalAveragePooling2D(dtype="float32", name=POOLING)(activations)
    encoder = keras.Model(patches, features, name=name)
    encoder.trainable = False
    return encoder
