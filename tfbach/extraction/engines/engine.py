"""An encoder made ready to run on batches of patches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from tfbach.errors import TfbachError
from tfbach.imaging.feature_files import FeatureSource
from tfbach.models.time_distributed import CHUNK

Encode = Callable[[np.ndarray], np.ndarray]


class EngineRequest(NamedTuple):
    """What a runtime needs to make the engine of one encoder.

    Attributes:
        encoder: Returns the Keras model. Calling it may take seconds.
        width: Features for each patch.
        key: The key for the new engine.
        precision: "float32" or "bfloat16".
        side: The side of a patch in pixels.
        quantized: The file that the runtime's `quantize` wrote, if it has that step.
    """

    encoder: Callable[[], keras.Model]
    width: int
    key: str
    precision: str
    side: int
    quantized: Path | None


@dataclass(frozen=True, eq=False)
class Engine:
    """Something that turns uint8 patches into features.

    Attributes:
        start: Returns `encode`. It is not called as long as the cache has all that is asked for.
        width: Features for each patch.
        key: Equal only for engines that give the same features. None if that cannot be told.
        batch: The patches that it takes best at once.
        lanes: The threads that should call `encode` at once.
        source: For a model of feature files, what must have made them. It encodes nothing.
    """

    start: Callable[[], Encode]
    width: int
    key: str | None = None
    batch: int = CHUNK
    lanes: int = 1
    source: FeatureSource | None = None

    @cached_property
    def encode(self) -> Encode:
        """Maps `(n, side, side, 3)` to `(n, width)`."""
        return self.start()


NO_ENCODER = (
    "The model was trained on feature files, and has no encoder for pixels. Extract the features "
    "with the same tool and extractor, and give the .h5 file."
)


def file_engine(source: FeatureSource) -> Engine:
    """Returns what stands for the encoder in a model of feature files."""

    def start() -> Encode:
        raise TfbachError(NO_ENCODER)

    return Engine(start, source.width, str(source), source=source)
