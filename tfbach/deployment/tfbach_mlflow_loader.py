"""Serves an export as an MLflow model. It is copied into the model, and needs no tfbach."""

import pandas as pd
import tensorflow as tf


class ServedModel:
    """Maps `image_bytes`, and any `mpp`, to `prediction,p_<class>...,review,reason[,positive]`."""

    def __init__(self, folder: str) -> None:
        self.saved = tf.saved_model.load(folder)

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        """Classifies each row's PNG or JPEG file."""
        inputs = {"image_bytes": tf.constant(list(model_input["image_bytes"]))}
        if "mpp" in model_input:
            inputs["mpp"] = tf.constant(list(model_input["mpp"]), tf.float32)
        outputs = self.saved.signatures["scaled" if "mpp" in inputs else "serving_default"](
            **inputs
        )
        columns = [f"p_{name.decode()}" for name in outputs["classes"][0].numpy()]
        table = pd.DataFrame(outputs["probabilities"].numpy(), columns=columns)
        table.insert(0, "prediction", [name.decode() for name in outputs["label"].numpy()])
        reasons = [reason.decode() for reason in outputs["reason"].numpy()]
        table = table.assign(review=outputs["review"].numpy(), reason=reasons)
        return (
            table.assign(positive=outputs["positive"].numpy()) if "positive" in outputs else table
        )


def _load_pyfunc(folder: str) -> ServedModel:
    return ServedModel(folder)
