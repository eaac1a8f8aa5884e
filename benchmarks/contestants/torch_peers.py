"""PyTorch and TIAToolbox. These run in the peers' environment."""

import csv
import json
import tempfile
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import cv2
import h5py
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


def fine_tuning_epochs(manifest: str) -> Callable[[int], None]:
    """The accurate preset's recipe in timm under bfloat16, on photos that are decoded once."""
    import timm
    from torchvision.transforms import v2

    with Path(manifest).open() as file:
        photos = [cv2.imread(row["path"], cv2.IMREAD_COLOR_RGB) for row in csv.DictReader(file)]
    small = np.stack([cv2.resize(p, (448, 448), interpolation=cv2.INTER_AREA) for p in photos])
    images, labels = torch.from_numpy(small).permute(0, 3, 1, 2), torch.arange(len(small)) % 4
    augment = v2.Compose(
        [
            v2.RandomResizedCrop(320, (0.45, 0.9)),
            v2.RandomHorizontalFlip(),
            v2.RandomVerticalFlip(),
            v2.ColorJitter(0.3, 0.3, 0.4, 0.06),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )
    drops = {"patch_drop_rate": 0.5, "drop_path_rate": 0.1}
    model = timm.create_model("vit_small_patch16_224", img_size=320, num_classes=4, **drops)
    model.requires_grad_(False)
    trained = nn.ModuleList([*model.blocks[4:], model.norm, model.head]).requires_grad_(True)
    optimizer = torch.optim.AdamW(trained.parameters(), 4e-5, weight_decay=0.05, fused=True)

    def epoch(turn: int) -> None:
        for batch in torch.randperm(len(images)).split(16):
            optimizer.zero_grad()
            inputs = torch.stack([augment(image) for image in images[batch]])
            with torch.autocast("cpu"):
                loss = nn.functional.cross_entropy(
                    model(inputs), labels[batch], label_smoothing=0.1
                )
            loss.backward()
            optimizer.step()

    epoch(0)
    return epoch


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


def tiatoolbox_slide(slides: list[str]) -> Callable[[int], None]:
    """`DeepFeatureExtractor` on a whole slide, with its own tissue mask."""
    from tiatoolbox.models.architecture.vanilla import CNNBackbone
    from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor

    extractor = DeepFeatureExtractor(CNNBackbone("googlenet"), 8, verbose=False)
    # Patches of 224 pixels that cover as much of the slide as tfbach's of 256.
    scale = [{"units": "mpp", "resolution": 0.42 * 256 / 224}]
    shapes = {"patch_input_shape": (224, 224), "stride_shape": (224, 224)}

    def encode(turn: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            options = {"save_dir": Path(folder, "out"), "output_type": "zarr", **shapes}
            extractor.run(
                [Path(slides[turn])], patch_mode=False, input_resolutions=scale, **options
            )

    return encode


class GatedAttention(nn.Module):
    """The model of Ilse and others, at the width of tfbach's."""

    def __init__(self, width: int, units: int = 128) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(width, units), nn.ReLU())
        self.content = nn.Sequential(nn.Linear(units, units), nn.Tanh())
        self.gate = nn.Sequential(nn.Linear(units, units), nn.Sigmoid())
        self.score = nn.Linear(units, 1)
        self.top = nn.Sequential(nn.Dropout(0.25), nn.Linear(units, 2))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        embedded = self.embed(patches)
        scores = self.score(self.content(embedded) * self.gate(embedded))
        return self.top(scores.softmax(0).T @ embedded)


def _bags(table: str) -> dict[str, tuple[Path, int]]:
    with Path(table).open() as file:
        rows = list(csv.DictReader(file))
    return {row["path"]: (Path(table).parent / row["path"], int(row["label"])) for row in rows}


def _read(path: Path) -> torch.Tensor:
    with h5py.File(path) as file:
        return torch.from_numpy(file["features"][:])


def _trainer(bags: list[tuple[Path, int]], precision: str) -> tuple[nn.Module, Callable]:
    """Returns a model, and the function that trains it for an epoch, as CLAM's loop does."""
    model = GatedAttention(_read(bags[0][0]).shape[1])
    optimizer = torch.optim.Adam(model.parameters(), 2e-4, weight_decay=1e-5, fused=True)

    def epoch(turn: int) -> None:
        model.train()
        for number in torch.randperm(len(bags)):
            path, label = bags[number]
            optimizer.zero_grad()
            with torch.autocast("cpu", enabled=precision == "bfloat16"):
                loss = nn.functional.cross_entropy(model(_read(path)), torch.tensor([label]))
            loss.backward()
            optimizer.step()

    return model, epoch


def bag_epochs(table: str, precision: str) -> Callable[[int], None]:
    """Training epochs on feature files, one slide to a step."""
    bags = list(_bags(table).values())
    _trainer(bags[:2], precision)[1](0)
    return _trainer(bags, precision)[1]


def bag_answers(table: str, splits: str, seed: str) -> None:
    """Trains for 40 epochs on a run's parts, and prints the best epoch's test labels and scores."""
    torch.manual_seed(int(seed))
    bags, parts = _bags(table), {}
    with Path(splits).open() as file:
        for row in csv.DictReader(file):
            parts.setdefault(row["part"], []).append(bags[row["id"]])

    @torch.inference_mode()
    def answers(model: nn.Module, part: str) -> tuple[torch.Tensor, torch.Tensor]:
        logits = torch.cat([model.eval()(_read(path)) for path, _ in parts[part]])
        return logits, torch.tensor([label for _, label in parts[part]])

    (model, epoch), kept = _trainer(parts["train"], "float32"), []
    for turn in range(40):
        epoch(turn)
        kept.append((nn.functional.cross_entropy(*answers(model, "validation")), deepcopy(model)))
    logits, labels = answers(min(kept, key=lambda pair: pair[0])[1], "test")
    print(json.dumps([labels.tolist(), logits.softmax(1)[:, 1].tolist()]))
