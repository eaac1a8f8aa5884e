"""An average of a model's weights over the epochs, which is steadier than those of any one."""

import keras
import numpy as np

from tfbach.training.fit import Weights

# An epoch's share of the average grows as this power of its number, so early epochs hardly count.
POWER = 3


class WeightAverage(keras.callbacks.Callback):
    """Adds each epoch's weights to an average, and has validation score that average.

    Attributes:
        weights: The average so far.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights: Weights = []
        self._epoch, self._is_added = 0, False
        self._own: Weights = []

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self._epoch, self._is_added = epoch + 1, False

    def on_test_begin(self, logs: dict | None = None) -> None:
        self._own = self._add()
        self.model.set_weights(self.weights)

    def on_test_end(self, logs: dict | None = None) -> None:
        self.model.set_weights(self._own)
        self._own = []

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        if not self._is_added:  # There is no validation data.
            self._add()

    def _add(self) -> Weights:
        """Returns the model's weights. The average is replaced, as a stopping rule may hold it."""
        own, share = self.model.get_weights(), np.float32((POWER + 1) / (self._epoch + POWER))
        average = [] if self.weights else own
        for old, new in zip(self.weights, own, strict=False):
            change = new - old
            change *= share  # In place, since each copy of the paper's head takes 194 MB.
            change += old
            average.append(change)
        self.weights, self._is_added = average, True
        return own
