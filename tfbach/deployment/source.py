"""What an export is made from, and the parts of its graph that both formats share."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import tensorflow as tf

from tfbach.config import Settings
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.inference.predictor import Predictor, model_predictor
from tfbach.models.graph import encoder_of, head_of
from tfbach.models.preprocessing.orientation import turn
from tfbach.models.review import Reviewer

Outputs = dict[str, tf.Tensor]


@dataclass(frozen=True)
class Source:
    """A run's model and reviewer, with the export's precision in the settings."""

    model: keras.Model
    classes: list[str]
    settings: Settings
    reviewer: Reviewer
    point: OperatingPoint | None = None

    @property
    def encoded_width(self) -> int:
        """The features that `encode` gives a patch."""
        return self.joined_width // len(self.settings.factors)

    @property
    def joined_width(self) -> int:
        """The features that `answer` takes for a patch: those of `encode` at each scale."""
        return head_of(self.model).input.shape[-1] * self.settings.orientations

    def predictor(self) -> Predictor:
        """Returns the run's own predictor, with which the export has to agree."""
        settings = self.settings.replace(engine="keras")
        return model_predictor(self.model, self.classes, settings, self.reviewer)

    def encode(self, patches: tf.Tensor) -> tf.Tensor:
        """Gives each patch its features in each orientation, joined by width."""
        count = self.settings.orientations
        turned = tf.concat([turn(patches, n, axis=1) for n in range(count)], 0)
        return tf.concat(tf.split(encoder_of(self.model)(turned, training=False), count), 1)

    def answer(
        self,
        features: tf.Tensor,
        classify: Callable[[tf.Tensor, int], tf.Tensor],
        mean: Callable[[tf.Tensor], tf.Tensor],
    ) -> Outputs:
        """Averages the probabilities over the orientations, and flags the doubtful ones.

        Args:
            features: Row by row, `joined_width` wide.
            classify: Maps the features of one orientation, and its number, to probabilities.
            mean: Maps features to each sample's mean.
        """
        count = self.settings.orientations
        pieces = tf.split(features, count * len(self.settings.factors), axis=1)
        turned = [tf.concat(pieces[n::count], 1) for n in range(count)]
        probabilities = tf.add_n([classify(each, n) for n, each in enumerate(turned)]) / count
        review, unfamiliar = self.reviewer(probabilities, mean(turned[0]))
        outputs = {"probabilities": probabilities, "review": review, "unfamiliar": unfamiliar}
        if self.point:
            score = tf.reduce_sum(probabilities * self.point.mask(self.classes), axis=1)
            outputs["positive"] = score >= self.point.threshold
        return outputs
