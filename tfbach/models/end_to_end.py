"""An encoder and a head trained together, in memory that does not grow with a batch's patches."""

from collections.abc import Iterator
from math import inf
from typing import Any

import keras
import tensorflow as tf

from tfbach.models.encoders.regularisers import regularised
from tfbach.models.gradients import differentiating
from tfbach.models.hardware import on_gpu
from tfbach.models.sublayers import all_layers
from tfbach.models.time_distributed import in_chunks

# The most patches whose activations are held at once.
TRAINING_CHUNK = 16
# The learning rate falls by this factor with each twelfth of the depth: one block of a usual ViT.
RATE_DECAY = 0.8

# For each step of each sample, the row of each view's patch; and the patches.
Inputs = tuple[tf.RaggedTensor, tf.Tensor]


def unfreeze(encoder: keras.Model, share: float) -> dict[int, float]:
    """Makes the last `share` of an encoder's layers trainable, apart from batch normalisation.

    Returns the factor of the learning rate for each trained variable, by its `id`.
    """
    encoder.trainable = True
    for layer in all_layers(encoder):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False  # A few samples would give it poor statistics.

    layers = list(_weighted_layers(encoder))[::-1]
    factors: dict[int, float] = {}
    for number, layer in enumerate(layers):
        if number < max(1, round(share * len(layers))):
            factor = RATE_DECAY ** (12 * number / len(layers))
            factors |= dict.fromkeys(map(id, layer.trainable_variables), factor)
        else:
            layer.trainable = False
    return factors


def _weighted_layers(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from _weighted_layers(layer)
        elif layer.trainable_variables:
            yield layer


class EndToEnd(keras.Model):
    """Classifies batches of pixels, and trains on them by accumulating gradients.

    A batch of more than one chunk is first encoded with no tape. The head's gradient by those
    features is then carried back through the encoder a chunk at a time, which gives exactly the
    gradient of the whole batch for the price of a second forward pass.

    Args:
        most_patches: The most patches in a batch, if known. Where one chunk holds them, the passes
            over earlier chunks are not traced.
    """

    def __init__(
        self,
        encoder: keras.Model,
        head: keras.Model,
        seed: int,
        token_share: float = 1,
        most_patches: float = inf,
    ) -> None:
        super().__init__(name="end_to_end")
        self.encoder, self.head, self.most_patches = encoder, head, most_patches
        self.regularised = regularised(encoder, seed, token_share)
        self.supports_jit, self.built = False, True

    def call(self, inputs: Inputs, training: bool = False) -> tf.Tensor:
        rows, patches = inputs
        features = in_chunks(lambda some: self.encoder(some, training=False), patches)
        return self._classify(rows, features, training)

    def train_step(self, data: tuple[Inputs, tf.Tensor]) -> dict[str, tf.Tensor]:
        inputs, labels = data
        loss, probabilities, gradients = self.gradients(inputs, labels)
        self.optimizer.apply(gradients, self.trainable_variables)
        mean_loss = next(metric for metric in self.metrics if metric.name == "loss")
        mean_loss.update_state(loss, sample_weight=tf.size(labels))
        return self.compute_metrics(inputs, labels, probabilities)

    def gradients(self, inputs: Inputs, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, list]:
        """Returns a batch's loss, its probabilities, and the gradient by each trained variable."""
        rows, patches = inputs
        variables = [variable.value for variable in self.trainable_variables]
        seeds = [each for each in self.regularised.non_trainable_variables if "seed" in each.path]
        early = (tf.shape(patches)[0] - 1) // TRAINING_CHUNK  # The chunks before the last one.

        def chunk(tensor: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
            return tensor[n * TRAINING_CHUNK : (n + 1) * TRAINING_CHUNK]

        def forward(n: tf.Tensor, done: tf.TensorArray) -> tuple:
            return n + 1, done.write(n, self.encode_in_training(chunk(patches, n)))

        def backward(n: tf.Tensor, totals: list[tf.Tensor]) -> tuple:
            with tf.GradientTape() as tape:
                features = self.encode_in_training(chunk(patches, n))
            more = tape.gradient(features, variables, chunk(by_features, n))
            return n + 1, [t if m is None else t + m for t, m in zip(totals, more, strict=True)]

        def loop(body: Any, carried: Any) -> Any:
            if self.most_patches <= TRAINING_CHUNK:
                return carried
            return tf.while_loop(lambda n, _: n < early, body, (0, carried), parallel_iterations=1)[
                1
            ]

        before = [tf.identity(seed.value) for seed in seeds]
        shape = [TRAINING_CHUNK, self.encoder.output.shape[-1]]
        untaped = loop(forward, tf.TensorArray(tf.float32, early, element_shape=shape)).concat()
        with tf.GradientTape() as tape:
            tape.watch(untaped)
            last = self.encode_in_training(chunk(patches, early))
            probabilities = self._classify(rows, tf.concat([untaped, last], 0), True)
            loss = self.compute_loss(y=labels, y_pred=probabilities)
        found = tape.gradient(loss, [untaped, *variables], unconnected_gradients="zero")
        by_features, *totals = map(tf.convert_to_tensor, found)
        # The second pass must drop the same paths as the first, so the random state is rewound.
        after = [tf.identity(seed.value) for seed in seeds]
        _assign(seeds, before)
        totals = loop(backward, totals)
        _assign(seeds, after)
        return loss, probabilities, totals

    def encode_in_training(self, patches: tf.Tensor) -> tf.Tensor:
        """Returns a chunk's features. A CPU runs two halves at once, which keeps its cores busy."""
        count = tf.shape(patches)[0]
        with differentiating():
            if on_gpu():
                return self.regularised(patches, training=True)
            # With an odd count both halves hold the middle patch, so that neither is empty.
            halves = patches[: (count + 1) // 2], patches[count // 2 :]
            first, second = (self.regularised(half, training=True) for half in halves)
        return tf.concat([first, second[count % 2 :]], 0)

    def _classify(self, rows: tf.RaggedTensor, features: tf.Tensor, training: bool) -> tf.Tensor:
        joined = tf.reshape(tf.gather(features, rows.values), [-1, self.head.input.shape[-1]])
        return self.head(rows.with_values(joined), training=training)


def _assign(variables: list[keras.Variable], values: list[tf.Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
