"""Batches of samples as pixels, for training an encoder and for `tfbach.dataset`."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import wrong_call
from tfbach.extraction.patches import PatchRequest, readable_patches
from tfbach.extraction.sequences import ragged
from tfbach.imaging.grids import Tiling, tilings_of
from tfbach.models.preprocessing.augmentation import Augmentation
from tfbach.models.preprocessing.scan import Scan


class PixelBatch(NamedTuple):
    """The sequences of some samples, in which each distinct patch is stored once.

    Attributes:
        rows: `(samples, None, views)`. For each step of a sample's sequence, the row in `patches`
            of each view's patch. A coarse patch serves several steps.
        patches: `(patches, side, side, 3)` bytes of RGB.
    """

    rows: tf.RaggedTensor
    patches: tf.Tensor

    def of_view(self, view: int) -> tf.RaggedTensor:
        """Returns the patches of one view in scan order, as a whole graph takes them."""
        return self.rows.with_values(tf.gather(self.patches, self.rows.values[:, view]))


class PixelReader:
    """Reads batches of samples, and keeps decoded patches in memory for later epochs.

    Args:
        settings: They give the views and the scan.
        memory: The most bytes to keep. Samples that do not fit are decoded in every epoch.
    """

    def __init__(self, settings: Settings, memory: int = 0) -> None:
        self.tilings, self._scan, self._memory = tilings_of(settings), Scan.of(settings), memory
        self._kept: dict[tuple[str, Tiling], np.ndarray] = {}
        side, augment = settings.patch_size, Augmentation(0)
        self.spec = PixelBatch(
            tf.RaggedTensorSpec([None, None, len(self.tilings)], tf.int32, ragged_rank=1),
            tf.TensorSpec([None, side, side, 3], tf.uint8),
        )
        self.patches_spec = tf.RaggedTensorSpec([None, None, side, side, 3], tf.uint8, 1)
        self._augment = tf.function(
            lambda patches, seed: augment(patches, seed=seed),
            [self.patches_spec, tf.TensorSpec([2], tf.int64)],
            autograph=False,
        )

    def batch(
        self,
        samples: Sequence[Sample],
        windows: Sequence[range] | None = None,
        augment: np.random.Generator | None = None,
    ) -> PixelBatch:
        """Returns whole sequences or a window of each, augmented if a generator is given."""
        if joined := [sample.id for sample in samples if sample.members != (sample,)]:
            raise wrong_call(f"{joined[0]}: joins several slides. Drop per_patient for pixels.")
        steps = [
            self._steps(sample, windows[n] if windows else None) for n, sample in enumerate(samples)
        ]
        requests = [
            PatchRequest(sample, tiling, range(used.min(), used.max() + 1))
            for sample, views in zip(samples, steps, strict=True)
            for tiling, used in zip(self.tilings, views, strict=True)
        ]
        pixels, stored = iter(self.read(requests)), 0
        rows, patches = [], []
        for views in steps:
            own, columns = [], []
            for used in views:
                distinct, position = np.unique(used, return_inverse=True)
                own.append(next(pixels)[distinct - distinct[0]])
                columns.append(stored + position)
                stored += len(distinct)
            rows.append(np.column_stack(columns).astype(np.int32))
            patches.append(np.concatenate(own))
        by_sample = ragged(patches)
        if augment:
            by_sample = self._augment(by_sample, augment.integers(2**31, size=2))
        return PixelBatch(ragged(rows), by_sample.values)

    def read(self, requests: Sequence[PatchRequest]) -> list[np.ndarray]:
        """Returns the patches of each request."""
        found = [self._recall(request) for request in requests]
        lacking = [n for n, pixels in enumerate(found) if pixels is None]
        for position, items in groupby(
            readable_patches(requests[n] for n in lacking), itemgetter(0)
        ):
            sample, tiling, _ = requests[number := lacking[position]]
            found[number] = pixels = np.stack([patch for _, patch in items])
            if len(pixels) == len(sample.grid(tiling)) and pixels.nbytes <= self._memory:
                self._kept[sample.id, tiling] = pixels
                self._memory -= pixels.nbytes
        return [pixels for pixels in found if pixels is not None]

    def _recall(self, request: PatchRequest) -> np.ndarray | None:
        pixels, span = self._kept.get((request.sample.id, request.tiling)), request.span
        return pixels if pixels is None or span is None else pixels[span.start : span.stop]

    def _steps(self, sample: Sample, window: range | None) -> list[np.ndarray]:
        """Returns, for each view, the patch at each step of a sample's sequence."""
        fine = sample.grid(self.tilings[0])
        window = window or range(len(fine))
        order = self._scan.sequence(fine)[:, window.start : window.stop].ravel()
        return [sample.grid(tiling).patches_over(fine, order) for tiling in self.tilings]
