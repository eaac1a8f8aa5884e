"""The functions that a SavedModel serves, from files' bytes to class names."""

from collections.abc import Callable

import tensorflow as tf

from tfbach.deployment.source import Outputs, Source
from tfbach.imaging.grids import Downsample, covering
from tfbach.imaging.shapes import MPP_RANGE, SCALE_TOLERANCE
from tfbach.models.assertions import require
from tfbach.models.graph import head_of
from tfbach.models.preprocessing.image_decoding import decode_image, within_limit
from tfbach.models.preprocessing.scan import Scan
from tfbach.models.preprocessing.tiling import patches_spec, tile
from tfbach.models.review import REASONS, reason_numbers
from tfbach.models.time_distributed import in_chunks

MAX_SERVED_PIXELS = 64_000_000


class Signatures:
    """The signatures of one model. The encoder and the head are each traced once, and shared."""

    def __init__(self, source: Source) -> None:
        head, settings = head_of(source.model), source.settings
        self.source, self.scale, self.scan = source, settings.scale, Scan.of(settings)
        self.width, self.side = source.joined_width, settings.patch_size
        self.encode_pixels = tf.function(source.encode, [patches_spec(self.side)], autograph=False)
        self._head = tf.function(
            lambda values, lengths: head(
                tf.RaggedTensor.from_row_lengths(values, lengths, validate=False), training=False
            ),
            input_signature=[tf.TensorSpec(head.input.shape[1:]), tf.TensorSpec([None], tf.int64)],
            autograph=False,
        )

    def endpoints(self) -> dict[str, tuple[Callable[..., Outputs], list[tf.TensorSpec]]]:
        """Returns each signature's function and inputs."""
        images = tf.TensorSpec([None], tf.string, "image_bytes")
        features = tf.TensorSpec([None, self.width], tf.float32, "features")
        classify = (self.classify, [features, tf.TensorSpec([None, 2], tf.int32, "grid_shape")])
        if self.source.settings.feature_width:  # There is no encoder.
            return {"classify": classify, "serving_default": classify}
        return {
            "serving_default": (self.serving_default, [images]),
            "scaled": (self.scaled, [images, tf.TensorSpec([None], tf.float32, "mpp")]),
            "encode": (self.encode, [tf.TensorSpec([None], tf.string, "patch_bytes")]),
            "classify": classify,
        }

    def serving_default(self, image_bytes: tf.Tensor) -> Outputs:
        """Classifies PNG or JPEG files that are at the model's scale."""
        return self._from_files(image_bytes, tf.ones_like(image_bytes, tf.float64))

    def scaled(self, image_bytes: tf.Tensor, mpp: tf.Tensor) -> Outputs:
        """Classifies files with these pixel sizes. It resamples as `shapes.zoom` does."""
        low, high = MPP_RANGE
        usable = (mpp >= low) & (mpp <= high) & tf.equal(tf.size(mpp), tf.size(image_bytes))
        mpp = require(usable, f"Expected an mpp from {low} to {high} µm for each image.", mpp)
        typed = tf.round(tf.cast(mpp, tf.float64) * 1e6) / 1e6  # Undoes float32's rounding.
        ratio = typed / self.scale if self.scale else tf.ones_like(typed)
        close = tf.abs(ratio - 1) <= SCALE_TOLERANCE + 1e-9
        return self._from_files(image_bytes, tf.where(close, tf.ones_like(ratio), ratio))

    def encode(self, patch_bytes: tf.Tensor) -> Outputs:
        """Gives the features of patches that have the model's patch size."""
        side = self.side

        def decode(file: tf.Tensor) -> tf.Tensor:
            patch = decode_image(file, side**2)
            square = tf.equal(tf.shape(patch)[:2], side)
            return require(square, f"Expected patches of {side} × {side} pixels.", patch)

        def encode(files: tf.Tensor) -> tf.Tensor:
            patches = tf.map_fn(decode, files, fn_output_signature=tf.uint8)
            return self.encode_pixels(tf.reshape(patches, [-1, side, side, 3]))

        return {"features": in_chunks(encode, _not_empty(patch_bytes))}

    def classify(self, features: tf.Tensor, grid_shape: tf.Tensor) -> Outputs:
        """Classifies grids whose features are given row by row, one grid after another."""
        lengths = tf.reduce_prod(tf.cast(_not_empty(grid_shape), tf.int64), axis=1)
        total = tf.shape(features, tf.int64)[0]
        fits = tf.reduce_all(grid_shape > 0) & tf.equal(tf.reduce_sum(lengths), total)
        message = "Expected a row of features for each cell of each grid in grid_shape."
        grid_shape = require(fits & tf.reduce_all(lengths <= total), message, grid_shape)
        starts = tf.cast(tf.cumsum(lengths, exclusive=True), tf.int32)

        def classify(values: tf.Tensor, orientation: int) -> tf.Tensor:
            (order,) = _joined(
                lambda n: (starts[n] + self.scan(grid_shape[n], orientation=orientation),),
                tf.size(lengths),
                [tf.int32],
            )
            return self._head(
                tf.gather(values, tf.reshape(order, [-1])), lengths * self.scan.passes
            )

        def mean(values: tf.Tensor) -> tf.Tensor:
            # Taken from the checked shape, so that a wrong shape gets its own message.
            checked = tf.reduce_prod(grid_shape, axis=1)
            return tf.math.segment_mean(values, tf.repeat(tf.range(tf.size(checked)), checked))

        outputs = self.source.answer(features, classify, mean)
        names = tf.constant(self.source.classes)
        reasons = reason_numbers(
            outputs["review"], outputs["unfamiliar"], self.source.reviewer.validated
        )
        return outputs | {
            "reason": tf.gather(REASONS, reasons),
            "label": tf.gather(names, tf.argmax(outputs["probabilities"], axis=1)),
            # One row for each sample, because TF Serving's row format needs that of every output.
            "classes": tf.tile(names[None], [tf.size(lengths), 1]),
        }

    def _from_files(self, files: tf.Tensor, zooms: tf.Tensor) -> Outputs:
        side, factors = self.side, self.source.settings.factors

        def view(image: tf.Tensor, zoom: tf.Tensor, factor: Downsample) -> tuple:
            size = tf.constant([side, side])
            if factor != "whole":  # As `Tiling.view_size` has it.
                exact = tf.cast(tf.shape(image)[:2], tf.float64) * (zoom / factor)
                size = tf.maximum(tf.round(exact), 1)
                size = tf.cast(within_limit(size, MAX_SERVED_PIXELS, size), tf.int32)
            patches = tile(image, size, side)
            flat = tf.reshape(patches, [-1, side, side, 3])
            return in_chunks(self.encode_pixels, flat), tf.shape(patches)[:2]

        def grid(n: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            image = decode_image(files[n], MAX_SERVED_PIXELS)
            views = [view(image, zooms[n], factor) for factor in factors]
            shape = views[0][1]
            cells = tf.range(shape[0] * shape[1])
            repeated = [
                tf.gather(features, covering(cells, shape, own, factors[0], factor))
                for (features, own), factor in zip(views, factors, strict=True)
            ]
            return tf.concat(repeated, 1), shape

        features, shapes = _joined(grid, tf.size(_not_empty(files)), [tf.float32, tf.int32])
        return self.classify(tf.reshape(features, [-1, self.width]), tf.reshape(shapes, [-1, 2]))


def _not_empty(batch: tf.Tensor) -> tf.Tensor:
    return require(tf.size(batch) > 0, "Expected at least one input.", batch)


def _joined(
    function: Callable[[tf.Tensor], tuple], count: tf.Tensor, dtypes: list[tf.DType]
) -> list[tf.Tensor]:
    """Calls a function on 0, 1, 2 and so on, one call at a time, and concatenates each result."""

    def step(n: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple:
        return n + 1, [a.write(n, value) for a, value in zip(arrays, function(n), strict=True)]

    arrays = [tf.TensorArray(dtype, count, infer_shape=False) for dtype in dtypes]
    _, arrays = tf.while_loop(lambda n, _: n < count, step, (0, arrays), parallel_iterations=1)
    return [array.concat() for array in arrays]
