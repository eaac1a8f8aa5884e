"""`baseline`: the paper's patch classifier with a majority vote."""

from pathlib import Path
from typing import Unpack

from tfbach.commands.planning import make_plan, read_for_training
from tfbach.commands.settings import checked_sources
from tfbach.commands.train import run_plan
from tfbach.config import lists_settings
from tfbach.runs.run import Run
from tfbach.setting_groups import BaselineSettings

_PAPER = {"encoder": "resnet50", "optimizer": "sgdm", "patience": 0, "keep": "last"}


@lists_settings
def baseline(data: str | Path, out: str | Path, **settings: Unpack[BaselineSettings]) -> Run:
    """Fine-tunes an encoder on single patches, and classifies a sample by their majority vote.

    The split is the one that `train` makes with the same seed. The defaults are the paper's:
    ResNet50, SGDM at 1e-4, 30 epochs and no patience. `batch_size` counts patches, and `window` is
    the most patches that one sample gives in an epoch.

    Args:
        data: A folder of class folders, a folder of annotated slides, or a manifest.
        out: The run's folder. An unfinished run in it goes on.

    Example:
        >>> run = tfbach.baseline("cohort.csv", "runs/vote", encoder="googlenet", epochs=1)
        >>> run.settings.head
        'vote'
    """
    sources = checked_sources("baseline", settings, ["vote"])
    sources = sources._replace(preset=_PAPER | sources.preset, file=sources.file | {"head": "vote"})
    return run_plan(make_plan("baseline", read_for_training(data, out, sources), out, sources))
