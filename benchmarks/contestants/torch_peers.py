"""PyTorch and TIAToolbox. These run in the peers' environment."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import nn


def steps(
    batches: list[list[int]], repeat: int, units: int, precision: str
) -> Callable[[int], None]:
    """Training steps of `nn.LSTM` with fused Adam; packed where the lengths differ."""
    lstm = nn.LSTM(1024, units, bidirectional=True, batch_first=True)
    top = nn.Sequential(nn.Dropout(0.6), nn.Linear(2 * units, 4))
    weights = [*lstm.parameters(), *top.parameters()]
    optimizer = torch.optim.Adam(weights, 1e-4, (0.9, 0.99), weight_decay=1e-4, fused=True)

    def batch(lengths: list[int]) -> tuple:
        rows = [torch.rand(length, 1024) for length in lengths]
        even = len(set(lengths)) == 1
        inputs = torch.stack(rows) if even else nn.utils.rnn.pack_sequence(rows, False)
        return inputs, torch.randint(4, (len(lengths),))

    def step(inputs: torch.Tensor, labels: torch.Tensor) -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=precision == "bfloat16"):
            _, (hidden, _) = lstm(inputs)
            loss = nn.functional.cross_entropy(top(torch.cat(tuple(hidden), 1)), labels)
        loss.backward()
        optimizer.step()

    data = [batch(lengths) for lengths in batches]
    for _ in range(3):
        step(*batch([min(48, length) for length in batches[0]]))

    def work(turn: int) -> None:
        for _ in range(repeat):
            step(*data[turn % len(data)])

    return work


def _patches(path: str) -> list[np.ndarray]:
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    return [
        cv2.resize(image[y : y + 256, x : x + 256], (224, 224), interpolation=cv2.INTER_CUBIC)
        for y in range(0, image.shape[0], 256)
        for x in range(0, image.shape[1], 256)
    ]


def torch_features(rounds: list[list[str]], name: str) -> Callable[[int], None]:
    """A plain loop in bfloat16, channels last, over torchvision's GoogLeNet or one of timm's."""
    import timm
    import torchvision

    # The weights are random, which takes the same time.
    if name == "googlenet":
        model = torchvision.models.googlenet(aux_logits=False, init_weights=False)
        model.fc = nn.Identity()
    else:
        model = timm.create_model(name.split("/")[1].split(".")[0], num_classes=0)
    model = model.eval().to(torch.bfloat16, memory_format=torch.channels_last)

    @torch.inference_mode()
    def encode(paths: list[str]) -> None:
        for path in paths:
            for batch in torch.from_numpy(np.stack(_patches(path))).permute(0, 3, 1, 2).split(8):
                model((batch.to(torch.bfloat16) - 128) / 64).float().numpy()

    encode(rounds[0][:1])
    return lambda turn: encode(rounds[turn])


def tiatoolbox_features(rounds: list[list[str]], batch_size: int) -> Callable[[int], None]:
    """`DeepFeatureExtractor` on GoogLeNet, from files cut into 224-pixel patches by OpenCV."""
    from tiatoolbox.models.architecture.vanilla import CNNBackbone
    from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor

    # Its weights are random, which takes the same time.
    extractor = DeepFeatureExtractor(CNNBackbone("googlenet"), batch_size, verbose=False)

    baseline = {"input_resolutions": [{"units": "baseline", "resolution": 1.0}]}

    def encode(paths: list[str]) -> None:
        patches = [patch for path in paths for patch in _patches(path)]
        output = extractor.run(np.stack(patches), patch_input_shape=(224, 224), **baseline)
        if np.asarray(output["features"]).size != len(patches) * 1024:
            raise RuntimeError("TIAToolbox left patches out.")

    encode(rounds[0][:1])
    return lambda turn: encode(rounds[turn])
