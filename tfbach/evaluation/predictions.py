"""The table of predictions that every command writes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def probability_column(label: str) -> str:
    """Returns the name of the column that holds a class's probability."""
    return f"p_{label}"


def prediction_table(
    ids: Sequence[str],
    probabilities: ArrayLike,
    classes: Sequence[str],
    labels: Sequence[str | None] | None = None,
) -> pd.DataFrame:
    """Returns the table `id,[label,]prediction,p_<class>...`.

    Args:
        ids: The samples' ids.
        probabilities: One row a sample and one column a class.
        classes: The classes in the model's order. The first wins a tie.
        labels: The true labels, if there are any.
    """
    matrix = np.asarray(probabilities)
    if not len(ids):
        matrix = matrix.reshape(0, len(classes))
    table = pd.DataFrame(matrix, columns=[probability_column(name) for name in classes])
    table.insert(0, "prediction", [classes[best] for best in matrix.argmax(axis=1)])
    if labels is not None:
        table.insert(0, "label", list(labels))
    table.insert(0, "id", list(ids))
    return table
