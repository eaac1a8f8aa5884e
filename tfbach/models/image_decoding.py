"""PNG and JPEG files to RGB inside a graph, with the pixels that `imaging` reads from them."""

import tensorflow as tf

_PNG = b"\x89PNG\r\n\x1a\n"
_JPEG = b"\xff\xd8\xff"


def require(condition: tf.Tensor, message: str, value: tf.Tensor) -> tf.Tensor:
    """Returns `value`, in such a way that nothing which uses it runs if the condition fails."""
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(condition), [message])]):
        return tf.identity(value)


def decode_image(file: tf.Tensor, max_pixels: int) -> tf.Tensor:
    """Returns uint8 RGB. A file that states more than `max_pixels` is refused undecoded."""
    is_png = _starts_with(file, _PNG) & (tf.strings.length(file) > 32)
    known = is_png | _starts_with(file, _JPEG)
    file = require(known, "Expected a PNG or JPEG file. Send others to `encode` as patches.", file)
    size = tf.cond(
        is_png, lambda: _png_size(file), lambda: tf.io.extract_jpeg_shape(file, tf.int64)[:2]
    )
    file = within_limit(size, max_pixels, file)
    image = tf.cond(
        is_png,
        lambda: _decode_png(file),
        lambda: tf.io.decode_jpeg(file, channels=3, dct_method="INTEGER_ACCURATE"),
    )
    return tf.ensure_shape(image, [None, None, 3])


def within_limit(size: tf.Tensor, max_pixels: int, value: tf.Tensor) -> tf.Tensor:
    """Returns `value`, unless an image of this height and width is too large."""
    message = f"Expected at most {max_pixels:,} pixels. Send larger images to `encode` as patches."
    return require(tf.reduce_prod(tf.cast(size, tf.float64)) <= max_pixels, message, value)


def _starts_with(file: tf.Tensor, magic: bytes) -> tf.Tensor:
    return tf.equal(tf.strings.substr(file, 0, len(magic)), magic)


def _png_size(file: tf.Tensor) -> tf.Tensor:
    digits = tf.cast(tf.io.decode_raw(tf.strings.substr(file, 16, 8), tf.uint8), tf.int64)
    return tf.reduce_sum(tf.reshape(digits, [2, 4]) * [2**24, 2**16, 2**8, 1], axis=1)


def _decode_png(file: tf.Tensor) -> tf.Tensor:
    """TensorFlow's decoder would truncate 16-bit values, and drop alpha without whitening."""

    def rounded() -> tf.Tensor:
        deep = tf.cast(tf.io.decode_png(file, channels=4, dtype=tf.uint16), tf.float32)
        return tf.cast(tf.round(deep / 257), tf.uint8)

    def over_white() -> tf.Tensor:
        exact = tf.cast(rgba, tf.float32)
        return tf.cast(255 - tf.round((255 - exact[..., :3]) * exact[..., 3:] / 255), tf.uint8)

    is_deep = tf.equal(tf.strings.substr(file, 24, 1), b"\x10")
    rgba = tf.cond(is_deep, rounded, lambda: tf.io.decode_png(file, channels=4))
    opaque = tf.reduce_all(tf.equal(rgba[..., 3], 255))
    return tf.cond(opaque, lambda: rgba[..., :3], over_white)
