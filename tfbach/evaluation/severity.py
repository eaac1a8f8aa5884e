"""The order of classes by severity, and one answer for each patient, where the worst counts."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from tfbach.cohort.labels import label_key
from tfbach.errors import wrong_call
from tfbach.evaluation.predictions import probability_column
from tfbach.phrases import some

# From least to most severe. The short names are those of BRACS.
_SCALE = [
    names.split()
    for names in (
        "normal healthy negative n",
        "benign pb",
        "udh",
        "fea",
        "adh atypical",
        "insitu dcis",
        "invasive ic idc carcinoma malignant cancer tumor tumour positive",
    )
]
_RANKS = {name: rank for rank, names in enumerate(_SCALE) for name in names}
_GRADES = {"low": 1, "intermediate": 2, "medium": 2, "high": 3, "i": 1, "ii": 2, "iii": 3}


def named_classes(names: Sequence[str], classes: Sequence[str], option: str) -> list[str]:
    """Returns the classes that a user named, in their own spelling, or refuses an unknown name."""
    spelling = {label_key(name): name for name in classes}
    if unknown := [repr(name) for name in names if label_key(name) not in spelling]:
        raise wrong_call(f"{option} names {some(unknown)}. The classes are {some(classes, 30)}.")
    return list(dict.fromkeys(spelling[label_key(name)] for name in names))


def severities(
    classes: Sequence[str], stated: Sequence[str] = (), positive: Sequence[str] = ()
) -> dict[str, int]:
    """Returns a rank for each class, which is higher for a worse finding.

    The order is the `stated` one, or else that of well-known names or of numbers. Failing those,
    normal is below benign, the `positive` classes are on top, and all others rank the same.
    """
    if stated:
        order = named_classes(stated, classes, "--class-order")
        if missing := [name for name in classes if name not in order]:
            raise wrong_call(f"--class-order lacks {some(missing, 30)}. List every class.")
        return {name: order.index(name) for name in classes}
    keys = {name: label_key(name).replace("_", "").replace("-", "") for name in classes}
    grades = {name: re.sub(r"^(grade|g)|grade$", "", key) for name, key in keys.items()}
    for ranks in (
        {name: _RANKS.get(re.sub(r"^(type|\d)", "", key)) for name, key in keys.items()},
        {name: int(g) if g.isdecimal() else _GRADES.get(g) for name, g in grades.items()},
    ):
        if len(known := {n: rank for n, rank in ranks.items() if rank is not None}) == len(ranks):
            return known
    return {n: 3 if n in positive else min(_RANKS.get(key, 2), 2) for n, key in keys.items()}


def is_ordered(ranks: Mapping[str, int]) -> bool:
    """Tells whether no two classes have the same rank."""
    return len(set(ranks.values())) == len(ranks)


def by_patient(table: pd.DataFrame, ranks: Mapping[str, int]) -> pd.DataFrame:
    """Returns a row for each patient: that of their sample with the most severe predicted class.

    Among equally severe answers, the surest decides. A patient's label is their worst, and they
    are positive if any sample is. They are for review if the deciding sample is, or if another is
    and a worse class exists, since that sample could be the worse finding.

    Args:
        table: Answers with a `patient` column. A sample with no patient stands for one.
        ranks: From `severities`.
    """
    table = table.assign(
        sample=table["id"], id=table["patient"].mask(table["patient"] == "", table["id"])
    )
    severity = table["prediction"].map(ranks).to_numpy()
    surest = table[list(map(probability_column, ranks))].max(axis=1).to_numpy()
    keys = [table["id"], table["patient"] == "", *([table["repeat"]] if "repeat" in table else [])]
    numbers = table.groupby(keys, sort=False).ngroup().to_numpy()
    patients = table.assign(number=numbers).iloc[np.lexsort((-surest, -severity, numbers))]
    groups, first = (
        patients.groupby("number"),
        patients.drop_duplicates("number").set_index("number"),
    )
    first["samples"] = groups.size()
    if "label" in table:
        worst = patients["label"].map(ranks).fillna(-1).to_numpy().argsort(kind="stable")
        first["label"] = patients.iloc[worst].groupby("number")["label"].last()
    if "reason" in table:
        doubts = patients[patients["reason"] != ""].groupby("number")["reason"].first()
        is_open = first["prediction"].map(ranks) < max(ranks.values())
        reasons = doubts.reindex(first.index, fill_value="")
        first["reason"] = reasons.where(is_open, first["reason"])
        first["review"] = first["reason"] != ""
    if "positive" in table:
        del first["positive"]
        first["positive"] = groups["positive"].any()
    return first.reset_index(drop=True)
