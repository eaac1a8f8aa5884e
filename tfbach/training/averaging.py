"""An average of a model's weights over the epochs, which is steadier than those of any one."""

import keras
import tensorflow as tf

# An epoch's share of the average grows as this power of its number, so early epochs hardly count.
POWER = 3


class WeightAverage(keras.callbacks.Callback):
    """Adds each epoch's weights to an average, and has validation score that average.

    The weights stay tensors, which variables share without a copy. The paper's head takes 194 MB.

    Attributes:
        weights: The average so far.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[tf.Tensor] = []
        self._epoch, self._is_added = 0, False
        self._own: list[tf.Tensor] = []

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

    def _add(self) -> list[tf.Tensor]:
        """Returns the model's weights. The average is replaced, as a stopping rule may hold it."""
        own = [weight.value.read_value() for weight in self.model.weights]
        share = (POWER + 1) / (self._epoch + POWER)
        pairs = zip(self.weights, own, strict=False)
        self.weights = [(new - old) * share + old for old, new in pairs] or own
        self._is_added = True
        return own
