import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import tfbach
from tests import tiny


@pytest.mark.parametrize(("quantize", "tolerance"), [(False, 1e-4), (True, 0.05)])
def test_the_plain_interpreter_takes_any_length(run, predictor, tmp_path, quantize, tolerance):
    export = tfbach.export(run, tmp_path, format="litert", quantize=quantize)
    encoder, head = (
        Interpreter(str(export.folder / name)).get_signature_runner()
        for name in ("encoder.tflite", "head.tflite")
    )
    for rows, cols in ((1, 1), (3, 5), (23, 24)):
        image = np.asarray(tiny.picture("green", rows, (256 * rows, 256 * cols)))
        patches = image.reshape(rows, 256, cols, 256, 3).swapaxes(1, 2).reshape(-1, 1, 256, 256, 3)
        features = np.concatenate([encoder(patch=patch)["features"] for patch in patches])
        got = head(features=features, grid_shape=np.int32([rows, cols]))["probabilities"]
        np.testing.assert_allclose(got, predictor.probabilities([image]), atol=tolerance)
    assert tfbach.load(tmp_path).predict(image[:300]).table["prediction"].tolist() == ["green"]
    with pytest.raises(tfbach.TfbachError, match="other format"):
        tfbach.export(run, tmp_path)
