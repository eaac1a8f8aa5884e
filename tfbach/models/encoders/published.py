"""Networks that others maintain: timm's checkpoints through keras-hub, and keras.applications."""

import os
from pathlib import Path
from typing import Any

import keras

from tfbach.downloads import UnavailableError


def from_hub(repository: str, x: keras.KerasTensor, pretrained: bool) -> keras.KerasTensor:
    """Applies a convolutional network from the Hugging Face hub."""
    import keras_hub

    backbone = keras_hub.models.Backbone.from_preset(
        str(snapshot(repository)), load_weights=pretrained, image_shape=x.shape[1:]
    )
    same_layers = {"clone_function": lambda layer: layer, "call_function": _padded_as_pytorch_does}
    return keras.models.clone_model(backbone, **same_layers)(x)


def _padded_as_pytorch_does(layer: keras.Layer, *args: Any, **kwargs: Any) -> keras.KerasTensor:
    """keras-hub's DenseNet has "same" padding at stride 2, which is a pixel off from timm's."""
    if getattr(layer, "padding", None) != "same" or layer.strides == (1, 1):
        return layer(*args, **kwargs)
    size = getattr(layer, "kernel_size", None) or layer.pool_size
    layer.padding = "valid"
    return layer(keras.layers.ZeroPadding2D(size[0] // 2)(*args), **kwargs)


def from_applications(name: str, x: keras.KerasTensor, pretrained: bool) -> keras.KerasTensor:
    """Applies a network from keras.applications."""
    build = getattr(keras.applications, name)
    try:
        network = build(False, "imagenet" if pretrained else None, input_shape=x.shape[1:])
    except Exception as error:  # Keras raises a bare Exception when a download fails.
        raise UnavailableError(
            f"The weights of {name} cannot be downloaded ({error}). Connect to the internet once, "
            "or copy the file into ~/.keras/models from a machine that has it."
        ) from error
    return network(x)


def applications_folder(name: str) -> Path:
    """Has Keras download a network's weights, and returns the folder that it keeps them in."""
    from_applications(name, keras.Input((None, None, 3)), pretrained=True)
    return Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "models"


def snapshot(repository: str) -> Path:
    """Returns the folder of a checkpoint. Once it is on the disk, the hub is not contacted."""
    import huggingface_hub as hub

    names = ("config.json", "model.safetensors")
    cached = [hub.try_to_load_from_cache(repository, name) for name in names]
    try:
        paths = [
            path if isinstance(path, str) else hub.hf_hub_download(repository, name)
            for name, path in zip(names, cached, strict=True)
        ]
    except (OSError, hub.errors.HfHubHTTPError) as error:
        raise UnavailableError(
            f"huggingface.co/{repository}: cannot be downloaded ({type(error).__name__}). Connect "
            "to the internet once, or set HF_HOME to a hub cache that holds it."
        ) from error
    return Path(paths[0]).parent
