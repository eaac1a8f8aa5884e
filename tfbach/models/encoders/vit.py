"""Builds a vision transformer from a checkpoint."""

from collections.abc import Callable
from functools import partial
from math import isqrt

import cv2
import keras
import numpy as np
import tensorflow as tf

from tfbach.models.encoders.checkpoint import Checkpoint
from tfbach.models.encoders.transformer import ACTIVATIONS, TokenPooling, Tokens, TransformerBlock
from tfbach.models.encoders.vit_formats import describe, tensor_names

Arrays = list[np.ndarray]

_PLAIN = "Choose a plain ViT or DINOv2, with a class token."


def vision_transformer(
    checkpoint: Checkpoint, tokens: str, images: keras.KerasTensor, pretrained: bool
) -> keras.KerasTensor:
    """Maps normalised images to their pooled tokens.

    Args:
        checkpoint: It gives the shape of the network, even if its weights are not wanted.
        tokens: "class", "mean", "both", or "declared" for the checkpoint's own choice.
        images: Of a fixed size.
        pretrained: Whether to load the weights.
    """
    tensors = _Tensors(checkpoint)
    width, _, cell, _ = tensors.shape("patch_embed.proj.weight")
    about = describe(checkpoint, width)
    extra = 1 + (tensors.shape("reg_token")[1] if "reg_token" in tensors.names else 0)
    if not (side := images.shape[1] // cell):
        raise checkpoint.fault(f"has cells of {cell} pixels", "Choose a larger --encoder-size.")
    steps: list[tuple[keras.Layer, Callable[[], Arrays]]] = [
        (Tokens(width, cell, extra, name="tokens"), partial(tensors.tokens, side, about.antialias))
    ]
    pooled = about.tokens if tokens == "declared" else tokens
    while f"{(block := f'blocks.{len(steps) - 1}')}.norm1.weight" in tensors.names:
        hidden = tensors.shape(f"{block}.mlp.fc2.weight")[1]
        gated = tensors.shape(f"{block}.mlp.fc1.weight")[0] == 2 * hidden
        activation = "swiglu" if gated else about.activation
        if activation not in ACTIVATIONS or width % about.heads:
            raise checkpoint.fault(f"has {about.heads} heads and {activation}", _PLAIN)
        class_only = pooled == "class" and f"blocks.{len(steps)}.norm1.weight" not in tensors.names
        layer = TransformerBlock(
            about.heads, hidden, activation, about.epsilon, class_only, name=block
        )
        steps.append((layer, partial(tensors.block, block)))
    norm = "fc_norm" if "fc_norm.weight" in tensors.names else "norm"
    pooling = TokenPooling(pooled, extra, about.epsilon, norm == "fc_norm", name="pooling")
    steps.append((pooling, partial(tensors.norm, norm)))

    x = images
    for layer, read in steps:
        x = layer(x)
        if pretrained:
            layer.set_weights(read())
    if pretrained and tensors.names:
        raise checkpoint.fault(
            f"has layers that tfbach lacks, such as {min(tensors.names)}", _PLAIN
        )
    return x


class _Tensors:
    """Converts a checkpoint's tensors to the layers' weights. `names` holds those not yet read."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.names = tensor_names(checkpoint)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self.names:
            raise self.checkpoint.fault(f"has no tensor like {name}", _PLAIN)
        return self.checkpoint.shapes[self.names[name]]

    def take(self, name: str, default: np.ndarray | None = None) -> np.ndarray:
        if default is not None and name not in self.names:
            return default
        self.shape(name)
        return self.checkpoint.tensor(self.names.pop(name))

    def norm(self, name: str) -> Arrays:
        return [self.take(f"{name}.weight"), self.take(f"{name}.bias")]

    def linear(self, name: str, scale: str = "") -> Arrays:
        """Returns a kernel and a bias, with any layer scale multiplied into them."""
        weight = self.take(f"{name}.weight")
        if weight.ndim == 4:
            weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
        gamma = self.take(f"{scale}.gamma", np.ones(1, np.float32))
        return [weight.T * gamma, self.take(f"{name}.bias", np.zeros(len(weight))) * gamma]

    def block(self, name: str) -> Arrays:
        is_fused = f"{name}.attn.qkv.weight" in self.names
        parts = ["qkv"] if is_fused else ["query", "key", "value"]
        qkv = zip(*(self.linear(f"{name}.attn.{part}") for part in parts), strict=True)
        return [
            *self.norm(f"{name}.norm1"),
            *(np.concatenate(arrays, axis=-1) for arrays in qkv),
            *self.linear(f"{name}.attn.proj", f"{name}.ls1"),
            *self.norm(f"{name}.norm2"),
            *self.linear(f"{name}.mlp.fc1"),
            *self.linear(f"{name}.mlp.fc2", f"{name}.ls2"),
        ]

    def tokens(self, side: int, antialias: bool) -> Arrays:
        """Returns the embedding, and what is added to each token: learnt ones and positions."""
        positions, first = self.take("pos_embed")[0], self.take("cls_token")[0]
        learnt = np.concatenate([first, self.take("reg_token", first[None, :0])[0]])
        # Positions may cover none of the learnt tokens, the class token alone, or all of them.
        counts = (0, 1, len(learnt))
        covered = next((n for n in counts if isqrt(m := len(positions) - n) ** 2 == m), None)
        if covered is None:
            raise self.checkpoint.fault("has positions for a grid that is not square", _PLAIN)
        learnt[:covered] += positions[:covered]
        cells = _resized(positions[covered:], side, antialias)
        return [*self.linear("patch_embed.proj"), np.concatenate([learnt, cells])]


def _resized(positions: np.ndarray, side: int, antialias: bool) -> np.ndarray:
    """Resizes as PyTorch does: its plain bicubic is OpenCV's, and its antialiased TensorFlow's."""
    eye = np.eye(isqrt(len(positions)), dtype=np.float32)
    if antialias:
        kernel = tf.image.resize(eye[..., None], [side, len(eye)], "bicubic", antialias=True)[
            ..., 0
        ]
    else:
        kernel = cv2.resize(eye, (len(eye), side), interpolation=cv2.INTER_CUBIC)
    return np.kron(kernel, kernel) @ positions
