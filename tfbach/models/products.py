"""Matrix products in the forms that a CPU runs quickest in bfloat16."""

import tensorflow as tf


def large_product(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Returns `left @ right` with stock ops, for matrices that both have many rows."""
    if right.dtype == tf.float32:
        return tf.matmul(left, right)
    # In bfloat16, a 1 × 1 convolution is about a tenth quicker than the same product.
    return tf.nn.conv2d(left[None, None], right[None, None], 1, "VALID")[0, 0]


def wide_product(left: tf.Tensor, right: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    """Returns a float32 product inside a compiled function. A bfloat16 one would be far slower."""
    return tf.matmul(left, right, transpose_b=transpose_b, output_type=tf.float32)
