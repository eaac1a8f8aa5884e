"""Holds the hub's encoders to timm, their source implementation, in float32.

python -m benchmarks.check_encoders PEERS_PYTHON [ENCODER...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from skimage import data

import tfbach
from tfbach.models.encoders.catalogue import build_encoder, fetch_weights

_TIMM = """
import sys, numpy as np, timm, torch
model = timm.create_model(f"local-dir:{sys.argv[1]}", pretrained=True, num_classes=0).eval()
mean, std = (np.float32(model.pretrained_cfg[name]) for name in ("mean", "std"))
pixels = (np.load(sys.argv[2]) / np.float32(255) - mean) / std
np.save(sys.argv[2], model(torch.from_numpy(pixels).permute(0, 3, 1, 2)).detach().numpy())
"""

python, *names = sys.argv[1:]
photos = np.stack([photo[:224, :224] for photo in (data.astronaut(), data.immunohistochemistry())])
for name in names or ("resnet50", "resnet101", "densenet201"):
    with tempfile.TemporaryDirectory() as folder:
        np.save(exchange := Path(folder, "arrays.npy"), photos)
        subprocess.run([python, "-c", _TIMM, fetch_weights(name), exchange], check=True)
        expected = np.load(exchange)
    features = build_encoder(tfbach.Settings(encoder=name))(photos).numpy()
    difference = np.abs(features - expected).max()
    print(f"{name}: largest difference {difference:.1e}, in features of up to {expected.max():.1f}")
