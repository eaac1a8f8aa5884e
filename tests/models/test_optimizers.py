import keras
import numpy as np
import pytest

from tfbach.models.optimizers import SGDM, Adam, RMSprop

RATE, L2 = 0.01, 0.1


def descend(optimizer, start, gradients, l2=0.0):
    variables = [keras.Variable(value, dtype="float32") for value in start]
    for step in gradients:
        decays = [l2 * variables[0].numpy(), 0]
        optimizer.apply([np.float32(g + d) for g, d in zip(step, decays, strict=True)], variables)
    return [variable.numpy() for variable in variables]


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (SGDM, lambda: keras.optimizers.SGD(RATE, momentum=0.9)),
        (RMSprop, lambda: keras.optimizers.RMSprop(RATE, rho=0.99, epsilon=1e-16)),
        (Adam, lambda: keras.optimizers.Adam(RATE, 0.9, 0.99, epsilon=1e-8)),
    ],
)
def test_equals_keras_with_l2_added_to_weights_and_not_biases(ours, stock):
    rng = np.random.default_rng(0)
    start, *gradients = ([rng.normal(size=(3, 2)), rng.normal(size=2)] for _ in range(7))
    got = descend(ours(RATE, L2), start, gradients)
    for one, other in zip(got, descend(stock(), start, gradients, L2), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5)


def test_rmsprop_has_epsilon_outside_the_root():
    zeros = [np.zeros((1, 1)), np.zeros(1)]
    weight, _ = descend(RMSprop(1.0, 0), zeros, [[each + 1e-7 for each in zeros]])
    assert weight.item() == pytest.approx(-1e-7 / (0.1 * 1e-7 + 1e-8), rel=1e-4)
